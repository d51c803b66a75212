// Package script is the balancer's exec provider, which runs a user's command for each call. It
// runs inside portd balancer, on a user's machine.
package script

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/proctree"
	"github.com/portd/portd/internal/textfile"
)

const (
	maxAnswerBytes = 1 << 20
	// stderrBytes is how much of the end of standard error goes into an error.
	stderrBytes = 2 << 10
	// outputDelay ends the wait for output that a process left in the background keeps open.
	outputDelay = time.Second
)

// Provider runs a command with the call's name as its last argument, and the service on its standard input.
type Provider struct {
	Command []string
	// Timeout is when a call's process group is killed.
	Timeout time.Duration
}

// Ensure returns the ingress that the command prints. One that prints nothing has none.
func (p Provider) Ensure(ctx context.Context, service api.Service) ([]api.Ingress, error) {
	output, err := p.run(ctx, "ensure", service)
	if err != nil {
		return nil, err
	}
	if output.cut {
		return nil, fmt.Errorf("the command printed more than %d KiB", maxAnswerBytes>>10)
	}
	var answer struct {
		Ingress []api.Ingress `json:"ingress"`
	}
	text := bytes.TrimSpace(textfile.Decode(output.bytes))
	if len(text) > 0 && json.Unmarshal(text, &answer) != nil {
		return nil, fmt.Errorf(`the command must print JSON such as {"ingress":[{"ip":"192.0.2.1"}]}, not %.256q`, text)
	}
	return answer.Ingress, nil
}

// Update runs the command with "update".
func (p Provider) Update(ctx context.Context, service api.Service) error {
	_, err := p.run(ctx, "update", service)
	return err
}

// Delete runs the command with "delete".
func (p Provider) Delete(ctx context.Context, service api.Service) error {
	_, err := p.run(ctx, "delete", service)
	return err
}

func (p Provider) run(ctx context.Context, call string, service api.Service) (*tail, error) {
	input, err := json.Marshal(service)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.Timeout, fmt.Errorf("the command was killed after %v", p.Timeout))
	defer cancel()
	stdout, stderr := &tail{limit: maxAnswerBytes}, &tail{limit: stderrBytes}
	command := exec.CommandContext(ctx, p.Command[0], slices.Concat(p.Command[1:], []string{call})...)
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(append(input, '\n')), stdout, stderr
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = outputDelay

	// The command dies with the balancer. Otherwise an ensure could finish after the next
	// balancer's delete.
	command.SysProcAttr = proctree.DieWithParent()
	command.SysProcAttr.Setpgid = true
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	err = command.Run()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stdout, nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	if message := bytes.TrimSpace(stderr.bytes); len(message) > 0 {
		err = fmt.Errorf("%w: %s", err, message)
	}
	return nil, err
}

// tail keeps the end of what is written to it.
type tail struct {
	limit int
	bytes []byte
	cut   bool
}

func (t *tail) Write(data []byte) (int, error) {
	t.bytes = append(t.bytes, data...)
	if len(t.bytes) > t.limit {
		t.bytes, t.cut = t.bytes[len(t.bytes)-t.limit:], true
	}
	return len(data), nil
}
