package agent

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/latest"
)

// server is one of the set's servers on the node. The serverManager sets its lease and its view;
// the server's own goroutines use the rest.
type server struct {
	*agent
	name string
	log  *slog.Logger

	lease latest.Value[seenLease]
	// view is the server as portd last listed it. It is zero until portd has.
	view latest.Value[api.Server]
	// wanted is cancelled with errStopping or errLost, or when the agent stops.
	wanted context.Context
	cancel context.CancelCauseFunc
	// leased ends once the lease has gone, even after it was stopping.
	leased    context.Context
	loseLease context.CancelFunc
	// ran says that a process was started, or was about to be.
	ran bool
	// busy says that another process has one of the ports.
	busy bool
	// failed says that the server has failed, in the agent's eyes or in portd's.
	failed atomic.Bool
	// unwritten has an element when the record in memory is newer than that on disk.
	unwritten chan struct{}
}

func newServer(ctx context.Context, a *agent, name string) *server {
	s := &server{agent: a, name: name, log: a.Log.With("server", name), unwritten: make(chan struct{}, 1)}
	s.wanted, s.cancel = context.WithCancelCause(ctx)
	s.leased, s.loseLease = context.WithCancel(context.Background())
	return s
}

func (s *server) updateView(views map[string]api.Server) {
	view, listed := views[s.name]
	// The states are compared too, as a restored cluster may give a version again.
	if before := s.view.Now(); !listed || view.Version == before.Version && view.State == before.State {
		return
	}
	if view.Reason != api.ReasonNodeLost && showsFailure(view) {
		s.failed.Store(true) // Unhealthy may soon give way to Shutdown
	}
	s.view.Set(view)
}

// run takes a server through its life: it starts the process, supervises it, reports how it
// ended, and frees the lease.
func (s *server) run(ctx context.Context) {
	defer s.cancel(nil)
	following, stopFollowing := context.WithCancel(ctx)
	var follower sync.WaitGroup
	follower.Go(func() { s.followLease(following) })
	defer follower.Wait()
	defer stopFollowing()

	var end api.ServerChange
	if s.ran = s.state.has(s.name); !s.ran {
		end = s.begin(s.wanted)
	}
	supervised := s.ran && end.State == ""
	if supervised {
		end = s.supervise(ctx)
	}
	// A failed server stays visible as Error or Unhealthy until its set stops it. If portd does
	// not know the server, its lease was adopted by a sync, and only the agent will free it.
	if !errors.Is(s.reportEnd(ctx, end), api.ErrNotFound) {
		<-s.wanted.Done()
	}
	if ctx.Err() == nil && !supervised {
		s.endOrphans(ctx)
	}
	if ctx.Err() == nil {
		s.removeCgroup(ctx)
	}
	if ctx.Err() == nil && (s.ran || !s.lost()) {
		s.release(ctx)
	}
}

// endOrphans ends the processes of a server that has no supervisor. An earlier agent may have
// started some before the state directory was lost, and so may a supervisor that died at once.
func (s *server) endOrphans(ctx context.Context) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		s.state.supervisorDir(s.name).EndOrphans(min(s.grace(), lostGrace))
	}()
	select {
	case <-ended:
		s.checkUnbound()
	case <-ctx.Done():
	}
}

// checkUnbound is called when a process may have escaped, as a container does whose client is
// killed. If a port is still bound, the lease will be freed as busy.
func (s *server) checkUnbound() {
	bound, _ := s.sockets.readNow() // with --ready=self there may be no table
	s.busy = s.busy || slices.ContainsFunc(s.lease.Now().Ports, bound.bind)
}

// report sends a change until portd has applied or refused it.
func (s *server) report(ctx context.Context, change api.ServerChange) (refusal error) {
	err := s.retry(ctx, "report a server's state", func() error {
		view, err := s.Client.ChangeServer(ctx, s.Set, s.name, change)
		if err == nil && !view.RemovedAt.IsZero() {
			err = api.ErrNotFound
		}
		// A conflict means that the server is already in a later state. A change without a state
		// only adds details, so it is not worth insisting on.
		if errors.Is(err, api.ErrNotFound) || errors.Is(err, api.ErrConflict) || change.State == "" && isRefusal(err) {
			refusal, err = err, nil
		}
		return err
	})
	return errors.Join(refusal, err)
}

// isRefusal reports whether portd has answered, and would answer a repeat in the same way.
func isRefusal(err error) bool {
	refusals := []api.Code{api.ErrConflict, api.ErrNotFound, api.ErrInvalid, api.ErrForbidden, api.ErrMethodNotAllowed}
	return slices.ContainsFunc(refusals, func(code api.Code) bool { return errors.Is(err, code) })
}

// release frees the lease, and only then forgets the server. The free needs no
// serial, because a server's name is never used again.
func (s *server) release(ctx context.Context) {
	_ = s.retry(ctx, "free a lease", func() error {
		_, err := s.Client.Free(ctx, api.FreeRequest{Node: s.Node.Name, ID: api.ServerLeaseID(s.Set, s.name), Busy: s.busy})
		if err != nil {
			return err
		}
		return s.state.forget(s.name, s.failed.Load())
	})
}
