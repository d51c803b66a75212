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
// It returns the state to report, if any.
func (s *server) supervise(ctx context.Context) api.ServerState {
	var process *supervisor.Process
	if err := s.retry(ctx, "find a server's process", func() (err error) {
		process, err = s.state.supervisorDir(s.name).Open()
		return err
	}); err != nil {
		return ""
	}
	stored, err := s.state.record(s.name)
	if err != nil {
		s.log.Warn("its record is lost, so a restored cluster would not get its lease back", "error", err)
	}
	s.records.put(s.name, stored)
	defer s.records.remove(s.name)
	running, stopHelpers := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { s.track(running, stored) })
	helpers.Go(func() { s.writeRecords(running) })
	defer helpers.Wait()
	defer stopHelpers()
	if untilStable := stableAfter - time.Since(stored.StartedAt); untilStable > 0 {
		defer time.AfterFunc(untilStable, s.crashBackoff.reset).Stop()
	}

	exits := make(chan exit, 1)
	go s.awaitExit(ctx, process, exits)
	select {
	case e := <-exits:
		return s.stateAfter(e, stored.StartedAt)
	case <-s.wanted.Done():
	}
	if ctx.Err() != nil {
		return ""
	}
	grace := s.grace()
	s.log.Info("stopping the server", "reason", context.Cause(s.wanted), "grace", grace.Round(time.Millisecond))
	stop := func(grace time.Duration) {
		_ = s.retry(ctx, "stop a server", func() error { return process.Stop(grace) })
	}
	stop(grace)
	if !s.lost() {
		// The grace ends early if the lease does, as the ports may then be granted to someone else.
		defer context.AfterFunc(s.leased, func() { stop(0) })()
	}
	select {
	case e := <-exits:
		if e.missing {
			s.checkUnbound()
		}
	case <-ctx.Done():
	}
	return ""
}

// exit is how a process has ended.
type exit struct {
	status  int
	missing bool
}

// awaitExit cannot be interrupted, so the agent does not wait for it.
func (s *server) awaitExit(ctx context.Context, process *supervisor.Process, exits chan<- exit) {
	defer process.Close()
	_ = s.retry(ctx, "wait for a server", func() error {
		status, err := process.Wait()
		if missing := errors.Is(err, supervisor.ErrNoStatus); err == nil || missing {
			exits <- exit{status, missing}
			return nil
		}
		return err
	})
}

// stateAfter logs how a process ended, and returns the state to report.
func (s *server) stateAfter(e exit, startedAt time.Time) api.ServerState {
	switch {
	case e.missing:
		s.log.Warn("its process is missing")
		s.checkUnbound()
	case e.status != 0:
		s.log.Warn("the server has failed", "status", e.status, "output", s.state.logPath(s.name))
	default:
		s.log.Info("the server has ended")
		return api.ServerShutdown
	}
	s.failed(startedAt)
	return api.ServerUnhealthy
}

func (s *server) failed(startedAt time.Time) {
	if delay := s.crashBackoff.failed(startedAt, time.Now()); delay > 0 {
		s.Log.Warn("delaying the next start", "delay", delay)
	}
}

func (s *server) grace() time.Duration {
	if s.lost() {
		return lostGrace
	}
	left := time.Duration(s.lease.Load().ExpiresIn)
	return left - min(left/4, killMargin)
}
