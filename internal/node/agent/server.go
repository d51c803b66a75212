package agent

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/portd/portd/api"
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
	// leased ends once the lease has gone, even after it was stopping.
	leased    context.Context
	loseLease context.CancelFunc
	// ran says that a process was started, or was about to be.
	ran bool
	// busy says that another process has one of the ports.
	busy bool
	// unwritten has an element when the record in memory is newer than that on disk.
	unwritten chan struct{}
}

func newServer(ctx context.Context, a *agent, name string) *server {
	s := &server{agent: a, name: name, log: a.Log.With("server", name), unwritten: make(chan struct{}, 1)}
	s.wanted, s.dismiss = context.WithCancelCause(ctx)
	s.leased, s.loseLease = context.WithCancel(context.Background())
	return s
}

func (s *server) update(leases leasesByServer) {
	lease, held := leases[s.name]
	if !held {
		s.dismiss(errLost)
		s.loseLease()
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
	if s.ran = s.state.has(s.name); !s.ran {
		outcome = s.begin(s.wanted)
	}
	if s.ran && outcome == "" {
		outcome = s.supervise(ctx)
	}
	// The server stays on show as Error or Unhealthy until its set stops it. One that
	// portd does not know has a lease that a sync adopted, which only the agent ends.
	if outcome == "" || !errors.Is(s.report(s.wanted, api.ServerChange{State: outcome}), api.ErrNotFound) {
		<-s.wanted.Done()
	}
	if ctx.Err() == nil && !s.ran {
		s.endStrays(ctx)
	}
	if ctx.Err() == nil && (s.ran || !s.lost()) {
		s.release(ctx)
	}
}

// endStrays ends what an earlier agent may have started, before the state directory was lost.
func (s *server) endStrays(ctx context.Context) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		s.state.keeper(s.name).EndStrays(min(s.grace(), lostGrace))
	}()
	select {
	case <-ended:
		s.checkUnbound()
	case <-ctx.Done():
	}
}

// checkUnbound follows an end that no keeper has vouched for. A port that is still bound is freed as busy.
func (s *server) checkUnbound() {
	if lease := s.lease.Load(); lease != nil {
		bound, _ := s.sockets.readNow() // with --ready=self there may be no table
		s.busy = s.busy || slices.ContainsFunc(lease.Ports, bound.bind)
	}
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
