package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout  = 2 * time.Minute
	stopTimeout   = time.Minute
	probeInterval = 20 * time.Millisecond
	// quotedOutput is how many bytes of a failed process's output an error shows.
	quotedOutput = 4 << 10
)

// A process is a server that this program started.
type process struct {
	name       string
	handle     *os.Process
	outputPath string
	terminate  context.CancelFunc
	exited     chan struct{}
	exitErr    error // set before exited is closed
}

func startProcess(name string, output *os.File, binary string, args []string) (*process, error) {
	ctx, terminate := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Stdout, cmd.Stderr = output, output
	// A PORTD_ variable would change what "default flags" means.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PORTD_") })
	cmd.SysProcAttr = childAttributes()
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout
	if err := cmd.Start(); err != nil {
		terminate()
		return nil, err
	}
	p := &process{name: name, handle: cmd.Process, outputPath: output.Name(), terminate: terminate, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		if p.exitErr = cmd.Wait(); p.exitErr == nil {
			p.exitErr = errors.New("exit status 0, unasked")
		}
	}()
	return p, nil
}

// await returns once probe succeeds.
func (p *process) await(ctx context.Context, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	retry := time.NewTicker(probeInterval)
	defer retry.Stop()
	for {
		err := probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-retry.C:
		case <-p.exited:
			return errors.New("exited before it was ready")
		case <-ctx.Done():
			return p.withOutput(fmt.Errorf("not ready: %w: %w", context.Cause(ctx), err))
		}
	}
}

// stop sends SIGTERM, then SIGKILL after stopTimeout. It fails unless the
// process lived until now and then exited cleanly.
func (p *process) stop() error {
	p.terminate()
	<-p.exited
	if errors.Is(p.exitErr, context.Canceled) {
		return nil
	}
	return p.withOutput(fmt.Errorf("%s ended: %w", p.name, p.exitErr))
}

func (p *process) withOutput(err error) error {
	output, readErr := os.ReadFile(p.outputPath)
	if readErr != nil {
		return errors.Join(err, readErr)
	}
	return fmt.Errorf("%w; its last output:\n%s", err, output[max(len(output)-quotedOutput, 0):])
}
