package agent

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/agent/keeper"
)

const (
	// lostGrace is how long a process without a lease has from SIGTERM to SIGKILL.
	// It is short, because its ports may go to another.
	lostGrace = 5 * time.Second
	// killMargin lets SIGKILL act before the set's stopGrace gives the ports away.
	killMargin = time.Second
)

// Why a server is no longer wanted.
var (
	errStopping = errors.New("its lease is stopping")
	errLost     = errors.New("its lease is gone")
)

// server is one of the set's servers on the node. Only its lease and whether it
// is wanted are shared with the roster.
type server struct {
	*agent
	name string
	log  *slog.Logger

	lease atomic.Pointer[api.Lease]
	// wanted ends with errStopping, errLost, or the agent.
	wanted  context.Context
	dismiss context.CancelCauseFunc
	// busy says that another process has one of the ports.
	busy bool
	// unwritten has an element when the record in memory is newer than that on disk.
	unwritten chan struct{}
}

func newServer(ctx context.Context, a *agent, name string) *server {
	s := &server{agent: a, name: name, log: a.Log.With("server", name), unwritten: make(chan struct{}, 1)}
	s.wanted, s.dismiss = context.WithCancelCause(ctx)
	return s
}

func (s *server) update(leases leasesByServer) {
	lease, held := leases[s.name]
	if !held {
		s.dismiss(errLost)
		return
	}
	if s.lease.Store(&lease); lease.Stopping {
		s.dismiss(errStopping)
	}
}

func (s *server) lost() bool { return errors.Is(context.Cause(s.wanted), errLost) }

// tend follows a server from its lease to the freeing of that lease.
func (s *server) tend(ctx context.Context) {
	defer s.dismiss(nil)
	var outcome api.ServerState
	if !s.state.has(s.name) {
		outcome = s.begin(s.wanted)
	}
	ran := s.state.has(s.name)
	if ran && outcome == "" {
		outcome = s.supervise(ctx)
	}
	// The server stays on show as Error or Unhealthy until its set stops it. One that
	// portd does not know has a lease that a sync adopted, which only the agent ends.
	if outcome == "" || !errors.Is(s.report(s.wanted, api.ServerChange{State: outcome}), api.ErrNotFound) {
		<-s.wanted.Done()
	}
	if ctx.Err() == nil && (ran || !s.lost()) {
		s.release(ctx)
	}
}

// supervise waits for the process to end, and stops it once it is not wanted.
// It returns the state to report, if any.
func (s *server) supervise(ctx context.Context) api.ServerState {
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
	if young := lasting - time.Since(stored.StartedAt); young > 0 {
		defer time.AfterFunc(young, s.pace.lasted).Stop()
	}

	process, exits := s.state.keeper(s.name), make(chan exit, 1)
	go s.awaitExit(ctx, process, exits)
	select {
	case e := <-exits:
		return s.judge(e, stored.StartedAt)
	case <-s.wanted.Done():
	}
	if ctx.Err() != nil {
		return ""
	}
	grace := s.grace()
	s.log.Info("stopping the server", "reason", context.Cause(s.wanted), "grace", grace.Round(time.Millisecond))
	_ = s.retry(ctx, "stop a server", func() error { return process.Stop(grace) })
	select {
	case <-exits:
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
func (s *server) awaitExit(ctx context.Context, process keeper.Dir, exits chan<- exit) {
	_ = s.retry(ctx, "wait for a server", func() error {
		status, err := process.Wait()
		if missing := errors.Is(err, keeper.ErrNoStatus); err == nil || missing {
			exits <- exit{status, missing}
			return nil
		}
		return err
	})
}

func (s *server) judge(e exit, startedAt time.Time) api.ServerState {
	switch {
	case e.missing:
		s.log.Warn("its process is missing")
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
	if delay := s.pace.failed(startedAt, time.Now()); delay > 0 {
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

// report repeats a change until portd has made or refused it.
func (s *server) report(ctx context.Context, change api.ServerChange) (refusal error) {
	err := s.retry(ctx, "report a server's state", func() error {
		_, err := s.Client.ChangeServer(ctx, s.Set, s.name, change)
		// After a conflict the server is further on than the report.
		if errors.Is(err, api.ErrNotFound) || errors.Is(err, api.ErrConflict) {
			refusal, err = err, nil
		}
		return err
	})
	return errors.Join(refusal, err)
}

// release frees the lease, and only then forgets the server. The free needs no
// serial, because a server's name is never used again.
func (s *server) release(ctx context.Context) {
	_ = s.retry(ctx, "free a lease", func() error {
		_, err := s.Client.Free(ctx, api.FreeRequest{Node: s.Node.Name, ID: api.ServerLeaseID(s.Set, s.name), Busy: s.busy})
		if err != nil {
			return err
		}
		return s.state.forget(s.name)
	})
}
