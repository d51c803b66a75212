package portdtest

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers a test binary that times out, which runs no cleanups.
func dieWithParent(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
