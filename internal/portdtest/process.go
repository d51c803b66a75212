package portdtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Command is one way to run portd.
type Command struct {
	// Program is the path of something to run instead, such as a script around portd.
	Program string
	Args    []string
	// Env holds KEY=VALUE pairs. The test's own PORTD_* variables are never passed on.
	Env []string
	// Dir is the working directory. The default is an empty one.
	Dir string
}

// Exit is how a process ended.
type Exit struct {
	// Code is -1 after a fatal signal.
	Code           int
	Stdout, Stderr string
}

// Process is a portd that has been started.
type Process struct {
	t              testing.TB
	command        *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// Run runs portd to completion.
func Run(t testing.TB, args ...string) Exit {
	t.Helper()
	return Command{Args: args}.Start(t).Wait()
}

// Start starts the command. It is killed when the test ends.
func (c Command) Start(t testing.TB) *Process {
	t.Helper()
	if c.Program == "" {
		c.Program = Binary(t)
	}
	p := &Process{t: t, command: exec.Command(c.Program, c.Args...), exited: make(chan struct{})}
	if p.command.Dir = c.Dir; c.Dir == "" {
		p.command.Dir = t.TempDir()
	}
	inherited := slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "PORTD_") })
	// The race detector would otherwise sleep for a second at each exit.
	p.command.Env = slices.Concat([]string{"GORACE=atexit_sleep_ms=0"}, inherited, c.Env)
	p.command.Stdout, p.command.Stderr = &p.stdout, &p.stderr
	if err := spawn(p.command); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // ProcessState has the outcome
	}()
	t.Cleanup(p.finish)
	return p
}

var crashReport = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )|a request panicked`)

func (p *Process) finish() {
	p.Kill()
	if crashReport.MatchString(p.Log()) {
		p.t.Error("portd raced or panicked")
	}
	if p.t.Failed() {
		p.t.Logf("%s %s (%v) logged:\n%s", filepath.Base(p.command.Path), strings.Join(p.command.Args[1:], " "), p.command.ProcessState, p.Log())
	}
}

// Pid returns the id of the process.
func (p *Process) Pid() int { return p.command.Process.Pid }

// Log returns what the process has written to its standard error so far.
func (p *Process) Log() string { return p.stderr.String() }

// WaitLog waits until the log has each of the given texts.
func (p *Process) WaitLog(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		Eventually(p.t, func() error {
			if !strings.Contains(p.Log(), text) {
				return fmt.Errorf("the log does not say %q", text)
			}
			return nil
		})
	}
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.command.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Fatal(err)
	}
}

// Freeze sends SIGSTOP, and waits until the process stands still.
func (p *Process) Freeze() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
	var status syscall.WaitStatus
	if _, err := syscall.Wait4(p.Pid(), &status, syscall.WUNTRACED, nil); err != nil || !status.Stopped() {
		p.t.Fatalf("portd did not stop: status %#x, %v", status, err)
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Exit {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("portd is still running after %v", Patience)
	}
	return Exit{Code: p.command.ProcessState.ExitCode(), Stdout: p.stdout.String(), Stderr: p.Log()}
}

// Kill ends the process as kill -9 does.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// Stop sends SIGTERM, and fails the test unless the process exits with 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if exit := p.Wait(); exit.Code != 0 {
		p.t.Fatalf("portd exited with %d after SIGTERM, want 0", exit.Code)
	}
}

// output can be read while the process writes to it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
