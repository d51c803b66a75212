package agent

import (
	"context"
	"errors"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/retry"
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

// seenLease is a server's lease as it was last listed.
type seenLease struct {
	api.Lease
	// held is false once the lease has gone.
	held bool
}

// live reports whether the lease says that its server should run.
func (l seenLease) live() bool { return l.held && !l.Stopping }

func (s *server) updateLease(leases map[string]api.Lease) {
	lease, held := leases[s.name]
	if !held {
		lease = s.lease.Now().Lease
	}
	s.lease.Set(seenLease{lease, held})
}

// followLease ends s.wanted once the lease is stopping or gone and the server cannot be taken
// back, and s.leased once the lease has gone.
func (s *server) followLease(ctx context.Context) {
	lease, err := s.awaitLeaseEnd(ctx)
	// After a success, the list of leases takes a moment to follow. Or the lease was freed, and
	// portd has yet to end the server.
	pauses := retry.NewBackoff(firstPause, longestPause)
	for err == nil && s.takeBack(ctx) && pauses.Wait(ctx) {
		s.log.Info("portd keeps the server, though its lease was ending")
		lease, err = s.awaitLeaseEnd(ctx)
	}
	if ctx.Err() != nil {
		return
	}
	if lease.held && s.lease.Now().held {
		s.cancel(errStopping)
	} else {
		s.cancel(errLost)
	}
	if _, err := s.awaitLease(ctx, func(l seenLease) bool { return !l.held }); err == nil {
		s.loseLease()
	}
}

// awaitLeaseEnd returns the lease once it is stopping or gone, and not waiting to be adopted.
func (s *server) awaitLeaseEnd(ctx context.Context) (seenLease, error) {
	for {
		lease, err := s.awaitLease(ctx, func(l seenLease) bool { return !l.live() })
		if err != nil || lease.held {
			return lease, err
		}
		s.awaitAdoption(ctx)
		if lease = s.lease.Now(); !lease.live() {
			return lease, ctx.Err()
		}
	}
}

func (s *server) awaitLease(ctx context.Context, done func(seenLease) bool) (seenLease, error) {
	for {
		lease, changed := s.lease.Get()
		if done(lease) {
			return lease, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return lease, ctx.Err()
		}
	}
}

// takeBack asks portd to keep a server that it has given up with its node, while the process is
// alive. It reports whether the server should run on.
func (s *server) takeBack(ctx context.Context) (kept bool) {
	_ = s.retry(ctx, "take a server back", func() error {
		if !s.mayTakeBack() {
			return nil
		}
		view, err := s.Client.RecoverServer(ctx, s.Set, s.name)
		kept = err == nil && !view.State.Ended() && view.RemovedAt.IsZero()
		if isRefusal(err) {
			return nil
		}
		return err
	})
	return kept
}

// mayTakeBack does not ask that the record show a claim, as the claim may have come while no
// agent ran.
func (s *server) mayTakeBack() bool {
	if view := s.view.Now(); view.State.Ended() && view.Reason != api.ReasonNodeLost {
		return false
	}
	_, serves := s.liveRecord()
	return serves
}

// liveRecord returns the server's record, and whether its process runs and has not been told to stop.
func (s *server) liveRecord() (_ record, serves bool) {
	stored, runs := s.records.get(s.name)
	if !runs && s.state.has(s.name) {
		stored, _ = s.state.record(s.name)
		runs = s.state.supervisorDir(s.name).Running()
	}
	return stored, runs && stored.State != api.ServerShutdown
}

func (s *server) lost() bool { return errors.Is(context.Cause(s.wanted), errLost) }

// grace returns how long a process that is not wanted has from SIGTERM to SIGKILL.
func (s *server) grace() time.Duration {
	if s.lost() {
		return lostGrace
	}
	left := time.Duration(s.lease.Now().ExpiresIn)
	return left - min(left/4, killMargin)
}
