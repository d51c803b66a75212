package agent

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/supervisor"
)

// supervise waits for the process to end, and stops it once it is not wanted.
// It returns the end to report, which is empty if the agent stops first.
func (s *server) supervise(ctx context.Context) api.ServerChange {
	var process *supervisor.Process
	if err := s.retry(ctx, "find a server's process", func() (err error) {
		process, err = s.state.supervisorDir(s.name).Open()
		return err
	}); err != nil {
		return api.ServerChange{}
	}
	stored, err := s.state.record(s.name)
	if err != nil {
		s.log.Warn("its record is lost, so a restored cluster would not get its lease back", "error", err)
	}
	// A process that ended while no agent ran was not asked to, whatever its lease says by now.
	e, err := s.state.supervisorDir(s.name).Exit()
	if err == nil {
		process.Close()
		s.deliverLastCalls(ctx, stored)
		return s.endOf(ctx, stored, exit{Exit: e})
	}

	s.records.put(s.name, stored)
	stopHelpers := s.startHelpers(ctx, process, stored)
	ended := s.awaitEnd(ctx, process)
	stopHelpers()
	stored = s.records.remove(s.name)
	if ctx.Err() != nil {
		return api.ServerChange{}
	}
	s.deliverLastCalls(ctx, stored)
	return s.endOf(ctx, stored, ended)
}

// startHelpers starts all that goes on beside a running process.
func (s *server) startHelpers(ctx context.Context, process *supervisor.Process, stored record) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	up, pings := make(chan struct{}), make(chan struct{}, 1)
	helpers.Go(func() { s.checkHealth(ctx, stored, up, pings) })
	helpers.Go(func() { s.relaySDK(ctx, stored, pings) })
	helpers.Go(func() { s.track(ctx, up) })
	helpers.Go(func() { s.writeRecords(ctx) })
	helpers.Go(func() { s.reportLimits(ctx, stored.LimitsNotEnforced) })
	helpers.Go(func() {
		if awaitOutOfMemory(ctx, stored.Cgroup) {
			s.stop(ctx, process, 0)
		}
	})
	helpers.Go(func() { s.crashBackoff.resetOnceStable(ctx, stored.Program, stored.StartedAt) })
	return func() {
		cancel()
		helpers.Wait()
	}
}

// exit is how a process has ended.
type exit struct {
	supervisor.Exit
	// missing says that it left no status.
	missing bool
}

// awaitEnd returns how the process ended, or nothing once ctx has.
func (s *server) awaitEnd(ctx context.Context, process *supervisor.Process) (e exit) {
	exits := make(chan exit, 1)
	go s.awaitExit(ctx, process, exits)
	select {
	case e = <-exits:
		return e
	case <-s.wanted.Done():
	}
	if ctx.Err() != nil {
		return e
	}
	grace := s.grace()
	s.log.Info("stopping the server", "reason", context.Cause(s.wanted), "grace", grace.Round(time.Millisecond))
	s.remember(func(r *record) { r.State = api.ServerShutdown })
	s.stop(ctx, process, grace)
	if !s.lost() {
		// The grace ends early if the lease does, as the ports may then be granted to someone else.
		defer context.AfterFunc(s.leased, func() { s.stop(ctx, process, 0) })()
	}
	select {
	case e = <-exits:
	case <-ctx.Done():
	}
	return e
}

func (s *server) stop(ctx context.Context, process *supervisor.Process, grace time.Duration) {
	_ = s.retry(ctx, "stop a server", func() error { return process.Stop(grace) })
}

// awaitExit cannot be interrupted, so the agent does not wait for it.
func (s *server) awaitExit(ctx context.Context, process *supervisor.Process, exits chan<- exit) {
	defer process.Close()
	_ = s.retry(ctx, "wait for a server", func() error {
		e, err := process.Wait()
		if missing := errors.Is(err, supervisor.ErrNoStatus); missing {
			e.At = time.Now()
			exits <- exit{e, true}
			return nil
		} else if err == nil {
			exits <- exit{e, false}
		}
		return err
	})
}
