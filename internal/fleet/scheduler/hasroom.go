package scheduler

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
)

// HasRoom reports whether a real node that the want neither avoids nor prefers would take one
// of its leases now. Any member may ask. It fails if no shard has room and one did not answer.
func (s *Scheduler) HasRoom(ctx context.Context, want Want) (bool, error) {
	if err := s.cluster.RequireLevel(ctx, cluster.Level2, "a search for room"); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	demand := want.demand()
	demand.Count, demand.Team = 1, teamOf(s.teams.Local(), want.Name)

	groups := s.cluster.Shards()
	found, errs := make([]bool, len(groups)), make([]error, len(groups))
	var calls sync.WaitGroup
	for i, group := range groups {
		calls.Go(func() {
			var offers []raftfsm.Offer
			offers, errs[i] = s.readOffers.Run(ctx, group, []raftfsm.Demand{demand})
			if errs[i] == nil && len(offers[0].Real) > 0 {
				found[i] = true
				cancel() // a shard that is down need not be waited for
			}
		})
	}
	calls.Wait()
	if slices.Contains(found, true) {
		return true, nil
	}
	return false, errors.Join(errs...)
}
