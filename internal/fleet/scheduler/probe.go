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
	demand := s.demandForOne(want)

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

// Explain returns the [Event.Why] that a lease of the want would have now. Any member may ask.
// It returns "" if a real node has room, or a shard does not answer.
func (s *Scheduler) Explain(ctx context.Context, want Want) string {
	r := round{demands: []*demand{{Demand: s.demandForOne(want)}}}
	d := r.demands[0]
	d.Explain = true
	offers, err := cluster.Gather(ctx, s.cluster.Shards(), s.readOffers.Run, []raftfsm.Demand{d.Demand})
	if err != nil {
		return ""
	}
	for _, offered := range offers {
		r.addOffers(offered)
	}
	if d.offer.Invalid != nil || len(d.offer.Real)+len(d.offer.Avoided) > 0 {
		return ""
	}
	return d.whyVirtual()
}

func (s *Scheduler) demandForOne(want Want) raftfsm.Demand {
	demand := want.demand()
	demand.Count, demand.Team = 1, teamOf(s.teams.Local(), want.Name)
	return demand
}
