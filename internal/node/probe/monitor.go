package probe

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/portd/portd/internal/retry"
)

const (
	// tick is the step in which a check's time is counted.
	tick = 100 * time.Millisecond
	// standstill is how long a tick must take to show that this process was not running.
	standstill = 5 * tick
	// The bounds of the pause between checks of a server that does not listen yet.
	firstStartPause   = 25 * time.Millisecond
	longestStartPause = 500 * time.Millisecond
)

// errStoodStill is a failure that may be due to the agent, and not to the server.
var errStoodStill = errors.New("the agent stood still during the check")

// Monitor repeats a check, and says what follows from the results.
type Monitor struct {
	Check Check
	// Period is the time between checks, and the time that each has to succeed.
	Period time.Duration
	// Threshold is how many failures in a row make the server unhealthy.
	Threshold int

	// Serving reports whether the server is up. Failures count while it is, and after any success.
	Serving func() bool
	// InContact is asked after each failure whether portd answers. If not, the failure does not count.
	InContact func(context.Context) bool
	// Passed is called at the first success.
	Passed func()
	// Failed is called at the failure that reaches the threshold, and at each further one.
	Failed func(error)
}

// Run checks the server until ctx ends.
func (m Monitor) Run(ctx context.Context) {
	startPauses := retry.NewBackoff(firstStartPause, longestStartPause)
	var passed, contactLost bool
	var failures int
	for ctx.Err() == nil {
		begin, pause := time.Now(), m.Period
		switch err := m.try(ctx); {
		case err == nil:
			if !passed {
				m.Passed()
			}
			passed, contactLost, failures = true, false, 0
		case ctx.Err() != nil || errors.Is(err, errStoodStill):
		case !passed && !m.Serving():
			// These checks do not reach the server, and it is Ready sooner for them.
			if errors.Is(err, syscall.ECONNREFUSED) {
				pause = startPauses.Next()
			}
		case !m.InContact(ctx):
			contactLost = true
		case contactLost:
			// This check may have begun before portd was back.
			contactLost = false
		default:
			if failures++; failures >= m.Threshold {
				m.Failed(fmt.Errorf("%d health checks in a row failed, the last with: %w", failures, err))
			}
		}
		retry.Sleep(ctx, pause-time.Since(begin))
	}
}

// try gives a check its period. That is counted in ticks, since a deadline would also pass while
// this process is stopped or its machine is suspended.
func (m Monitor) try(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	result, last := make(chan error, 1), time.Now()
	go func() { result <- m.Check(ctx) }()

	var stoodStill bool
	for left := m.Period; err == nil; left -= tick {
		select {
		case err = <-result:
			if err == nil {
				return nil
			}
		case <-time.After(min(left, tick)):
			if left <= tick {
				err = fmt.Errorf("no answer within %v", m.Period)
			}
		}
		stoodStill = stoodStill || time.Since(last) > standstill
		last = time.Now()
	}
	if stoodStill {
		return errStoodStill
	}
	return err
}
