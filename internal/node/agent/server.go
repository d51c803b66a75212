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
	// lostGrace is how long a process without a lease has from SIGTERM to SIGKILL. It is short,
	// because its ports may be granted to someone else.
	lostGrace = 5 * time.Second
	// killMargin is how long before the end of the set's stopGrace SIGKILL is sent, so that the
	// process is gone before its ports are freed.
	killMargin = time.Second
)

// Why a server is no longer wanted.
var (
	errStopping = errors.New("its lease is stopping")
	errLost     = errors.New("its lease is gone")
)

// server is one of the set's servers on the node. The serverManager writes its lease and
// cancels its contexts; the server's own goroutines use the rest.
type server struct {
	*agent
	name string
	log  *slog.Logger

	lease atomic.Pointer[api.Lease]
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
	// unwritten has an element when the record in memory is newer than that on disk.
	unwritten chan struct{}
}

func newServer(ctx context.Context, a *agent, name string) *server {
	s := &server{agent: a, name: name, log: a.Log.With("server", name), unwritten: make(chan struct{}, 1)}
	s.wanted, s.cancel = context.WithCancelCause(ctx)
	s.leased, s.loseLease = context.WithCancel(context.Background())
	return s
}

func (s *server) update(leases leasesByServer) {
	lease, held := leases[s.name]
	if !held {
		s.cancel(errLost)
		s.loseLease()
		return
	}
	s.lease.Store(&lease)
	if lease.Stopping {
		s.cancel(errStopping)
	}
}

func (s *server) lost() bool { return errors.Is(context.Cause(s.wanted), errLost) }

// run takes a server through its life: it starts the process, supervises it, reports how it
// ended, and frees the lease.
func (s *server) run(ctx context.Context) {
	defer s.cancel(nil)
	var outcome api.ServerState
	s.ran = s.state.has(s.name)
	if !s.ran {
		outcome = s.begin(s.wanted)
	}
	if s.ran && outcome == "" {
		outcome = s.supervise(ctx)
	}
	// A failed server stays visible as Error or Unhealthy until its set stops it. If portd does
	// not know the server, its lease was adopted by a sync, and only the agent will free it.
	if outcome == "" || !errors.Is(s.report(s.wanted, api.ServerChange{State: outcome}), api.ErrNotFound) {
		<-s.wanted.Done()
	}
	if ctx.Err() == nil && !s.ran {
		s.endOrphans(ctx)
	}
	if ctx.Err() == nil && (s.ran || !s.lost()) {
		s.release(ctx)
	}
}

// endOrphans ends any processes that an earlier agent started for this server before the state
// directory was lost.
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

// checkUnbound is called when no supervisor has confirmed that the processes ended. If a port
// is still bound, the lease will be freed as busy.
func (s *server) checkUnbound() {
	if lease := s.lease.Load(); lease != nil {
		bound, _ := s.sockets.readNow() // with --ready=self there may be no table
		s.busy = s.busy || slices.ContainsFunc(lease.Ports, bound.bind)
	}
}

// report sends a change until portd has applied or refused it.
func (s *server) report(ctx context.Context, change api.ServerChange) (refusal error) {
	err := s.retry(ctx, "report a server's state", func() error {
		_, err := s.Client.ChangeServer(ctx, s.Set, s.name, change)
		// A conflict means that the server is already in a later state.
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
