package agent

import (
	"context"
	"time"

	"github.com/portd/portd/api"
)

// track follows a running server in portd. It keeps the server's file up to date, and its
// record, from where a restored cluster learns that it was claimed. It reports the server Ready
// once up is closed.
func (s *server) track(ctx context.Context, up <-chan struct{}) {
	var isUp bool
	var published <-chan struct{} // tells the view in the file from later ones
	for {
		view, viewChanged := s.view.Get()
		lease, leaseChanged := s.lease.Get()
		var again <-chan time.Time
		if view.Name != "" && published != viewChanged {
			if err := s.state.storeServerFile(view); err != nil {
				s.warn("write a server's file", err)
				again = time.After(longestPause)
			} else {
				published = viewChanged
			}
		}
		s.note(view, lease)
		if view.State == api.ServerStarting {
			s.reportUp(ctx, view, isUp)
		}

		select {
		case <-up:
			isUp, up = true, nil
		case <-viewChanged:
		case <-leaseChanged:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// note records what has changed of a server that serves, and acts on a new claim.
func (s *server) note(view api.Server, lease seenLease) {
	var newClaim bool
	s.remember(func(r *record) {
		// A server that was taken back has a new lease.
		if lease.live() && lease.Serial > r.Lease.Serial {
			r.Lease = lease.Lease
		}
		if !view.State.Serving() || r.State == api.ServerShutdown {
			return
		}
		r.State = view.State
		if view.State != api.ServerAllocated {
			return
		}
		if !r.Claimed {
			s.crashBackoff.reset(r.Program)
		}
		r.Claimed = true
		if claim := view.Claim; claim != nil && (claim.ID != r.LastClaim.ID || !claim.At.Equal(r.LastClaim.At)) {
			r.LastClaim, newClaim = *claim, true
		}
	})
	if !newClaim {
		return
	}
	// portd finds a server that has ended only by its name, so this line is what leads there from a match.
	s.log.Info("the server is claimed", "claim", view.Claim.ID)
	if s.OnClaim != "" {
		stored, _ := s.records.get(s.name)
		go s.runOnClaim(stored)
	}
}

// reportUp moves a server on from Starting, if it is up. If it has been further before, portd has
// been restored from a backup. A refused report means a newer view, which comes next.
func (s *server) reportUp(ctx context.Context, view api.Server, isUp bool) {
	switch stored, _ := s.records.get(s.name); {
	case stored.State == api.ServerAllocated:
		_ = s.report(ctx, api.ServerChange{State: api.ServerAllocated})
	case stored.State.Serving() || isUp && stored.State != api.ServerShutdown:
		_ = s.report(ctx, api.ServerChange{State: api.ServerReady, IfVersion: view.Version, Uptime: stored.uptime(time.Now())})
	}
}
