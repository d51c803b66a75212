package agent

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// onClaimTimeout bounds a run of the OnClaim program, so that runs that hang do not pile up.
const onClaimTimeout = time.Minute

// runOnClaim runs the operator's program for a claim. A run outlives the agent, as a server does.
func (s *server) runOnClaim(stored record) {
	ctx, cancel := context.WithTimeout(context.Background(), onClaimTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, s.OnClaim)
	command.Env, command.Stdout, command.Stderr = s.environment(stored), os.Stderr, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	if err := command.Run(); err != nil {
		s.log.Warn("the program of --on-claim has failed", "claim", stored.LastClaim.ID, "error", err)
	}
}
