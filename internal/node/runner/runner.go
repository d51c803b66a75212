// Package runner implements portd run, which runs a command on ports that portd holds for it.
// It runs on a user's machine.
//
// The lease outlives the command: it is taken before the command starts, kept
// while it runs, and freed after it and all that it started have ended.
package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/node/launch"
	"github.com/portd/portd/internal/node/proctree"
)

const (
	// stopGrace is how long a command that must stop has from SIGTERM to SIGKILL.
	stopGrace = 10 * time.Second
	// noticeDelay is how long run waits for what the command has left behind before it says so.
	noticeDelay = time.Second
	// freeTimeout is long enough to get past one member that hangs. If the free fails, the
	// lease ends by its TTL.
	freeTimeout = 8 * time.Second
)

// Job is a command, and the lease that it needs.
type Job struct {
	Client *client.Client
	// Request is normalized, and has a TTL. If its ID is empty, Run makes one.
	Request api.AllocateRequest
	// Command is the program and its arguments, with {NAME} for a port.
	Command []string
	// Timeout bounds each request for a lease, beyond the request's Wait.
	Timeout time.Duration
	// Log is told what happens to the lease while the command runs.
	Log *log.Logger
}

// Run returns the command's exit status, which is 128+N after the signal N, or
// an error if the command could not start or had to be stopped. The command has
// this process's standard files, and is passed its signals.
func (j Job) Run(ctx context.Context) (status int, err error) {
	signals, stopCatching := catchSignals()
	defer stopCatching()

	lease, signal, err := j.acquireUnless(ctx, signals)
	if err == nil {
		defer func() { j.free(ctx, lease) }()
	}
	if signal != nil {
		return proctree.StatusAfter(signal.(syscall.Signal)), nil
	} else if err != nil {
		return 0, err
	}

	if warning := launch.CheckPlaceholders(j.Command, lease.Ports); warning != nil {
		j.Log.Printf("warning: %v", warning)
	}
	command, err := start(launch.Expand(j.Command, lease.Ports), launch.Environment(lease.Ports))
	if err != nil {
		return 0, fmt.Errorf("cannot start the command: %w", err)
	}
	holding, stopHolding := context.WithCancel(ctx)
	lost := make(chan error, 1)
	var holder sync.WaitGroup
	holder.Go(func() { lost <- j.hold(holding, &lease) })
	// The holder writes lease, so it must end before the free reads that.
	defer holder.Wait()
	defer stopHolding()

	return j.await(command, signals, lost)
}

// await returns once the command and all that it started have ended. What
// outlives the command may run on, unless the job has been cancelled.
func (j Job) await(command process, signals <-chan os.Signal, lost <-chan error) (status int, _ error) {
	var exited, cancelled bool
	var stopped error
	for {
		select {
		case signal := <-signals:
			command.pass(signal)
			cancelled = cancelled || cancels(signal)
		case err := <-lost:
			stopped = fmt.Errorf("stopped the command: %w", err)
			command.terminate()
		case e := <-command.events:
			if e.Kind == commandExited {
				exited, status = true, e.Status
			} else {
				j.Log.Print("the command has exited; the ports stay held until the processes that it started have ended")
			}
		case err := <-command.ended:
			return status, cmp.Or(stopped, err)
		}
		if exited && cancelled {
			command.terminate()
		}
	}
}

// acquireUnless gives up at a signal, which it returns. It may have a lease even then.
func (j Job) acquireUnless(ctx context.Context, signals <-chan os.Signal) (lease api.Lease, signal os.Signal, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		lease, err = j.acquire(ctx)
	}()
	select {
	case signal = <-signals:
		cancel()
		<-done
	case <-done:
	}
	return lease, signal, err
}

func (j Job) free(ctx context.Context, lease api.Lease) {
	if err := j.release(ctx, lease, false); err != nil {
		j.Log.Printf("could not free the lease %s, which ends after its TTL of %v: %v", lease.ID, lease.TTL, err)
	}
}

// release works after ctx has ended too.
func (j Job) release(ctx context.Context, lease api.Lease, busy bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), freeTimeout)
	defer cancel()
	_, err := j.Client.Free(ctx, api.FreeRequest{Node: lease.Node, ID: lease.ID, Serial: &lease.Serial, Busy: busy})
	return err
}

// NewID returns a lease id that nobody else has.
func NewID(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:16]) }

// Withdraw cleans up after an allocate that failed with err, and whose id is from [NewID]. If
// the request may have been granted or may still be waiting, it tries to free the id. It
// returns err, wrapped with the result.
func Withdraw(ctx context.Context, c *client.Client, request api.AllocateRequest, err error) error {
	if !errors.Is(err, api.ErrOutcomeUnknown) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if freed, _ := c.Free(ctx, api.FreeRequest{Node: request.Node, ID: request.ID}); freed {
		return fmt.Errorf("%w; the lease %s on %s was granted, and has been freed", err, request.ID, request.Node)
	}
	// A free that found nothing proves nothing: the allocate may still be on its way.
	return fmt.Errorf("%w; the lease %s on %s may exist, or appear later; if it does, end it with portd free", err, request.ID, request.Node)
}
