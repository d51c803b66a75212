package serverset

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/fleet/placement"
	"github.com/portd/portd/raftfsm"
)

// grantBatch bounds the leases of one pass, for which placements wait.
const grantBatch = 512

func (s *shift) doChores(ctx context.Context) error {
	parts, err := sendAll(ctx, s, s.chores, struct{}{})
	if err != nil {
		return err
	}
	var stops []placement.Step
	var wants []want
	var unsynced []string
	for _, part := range parts {
		unsynced = append(unsynced, part.Unsynced...)
		for _, stop := range part.Stops {
			stops = append(stops, placement.Step{Key: stop.Node, Command: stop})
		}
		wants = append(wants, part.Wants...)
	}
	slices.Sort(unsynced)
	s.unsynced = slices.Compact(unsynced)
	if _, err := s.Commit(ctx, stops); err != nil {
		return err
	}

	// No set always comes first, so a large one does not starve the rest.
	rand.Shuffle(len(wants), func(i, j int) { wants[i], wants[j] = wants[j], wants[i] })
	granted, err := s.grant(ctx, wants)
	if err != nil {
		return err
	}
	s.waiting = len(wants) > 0
	return s.bindLeases(ctx, granted)
}

// grant gives leases to some of the servers that want them.
func (s *shift) grant(ctx context.Context, wants []want) (granted []raftfsm.Owned, _ error) {
	if s.busy = false; len(wants) == 0 {
		return nil, nil
	}
	s.Choosing.Lock()
	defer s.Choosing.Unlock()
	steps, planned, err := s.plan(ctx, wants)
	if err != nil {
		return nil, err
	}
	results, err := s.Commit(ctx, steps)
	if err != nil {
		return nil, err
	}
	var misnamed []placement.LeaseRef
	for i, owned := range planned {
		switch refusal := results[i].Err(); {
		case refusal == nil:
			owned.Lease = results[i].Lease(owned.Lease.Node)
			granted = append(granted, owned)
		case errors.Is(refusal, api.ErrIDConflict):
			// After a restore, a sync has adopted the lease that this server once had.
			misnamed = append(misnamed, placement.RefOf(owned.Lease))
		}
	}
	return granted, s.dropServers(ctx, misnamed)
}

// plan returns the steps that grant leases, and those leases as far as they are known before.
func (s *shift) plan(ctx context.Context, wants []want) (steps []placement.Step, planned []raftfsm.Owned, _ error) {
	demands := make([]raftfsm.Demand, len(wants))
	for i, w := range wants {
		demands[i] = w.Demand
	}
	assignments, err := s.Assign(ctx, demands)
	if err != nil {
		return nil, nil, err
	}
	vacancies, room := make([]vacancy, len(wants)), grantBatch
	for i, a := range assignments {
		v := vacancy{Set: demands[i].Set, Count: min(len(a.Nodes), room), Virtual: a.Virtual}
		if a.Virtual {
			v.Count = min(v.Count, wants[i].Unplaced)
		}
		if a.Refusal != nil {
			v.Refusal = api.AsError(a.Refusal).Message
		}
		vacancies[i], room = v, room-v.Count
	}
	s.busy = room < grantBatch

	nominees, err := sendEach(ctx, s, s.nominate, vacancies, func(v vacancy) string { return v.Set })
	for i, servers := range nominees {
		demand, a := demands[i], assignments[i]
		for j, name := range servers {
			owned := raftfsm.Owned{Lease: api.Lease{Node: a.Nodes[j].Node, ID: api.ServerLeaseID(demand.Set, name)}, Address: a.Nodes[j].Address, Virtual: a.Virtual}
			if a.Virtual {
				owned.Selector = demand.Selector
			}
			planned = append(planned, owned)
			steps = append(steps, s.Granting(&raftfsm.Place{
				Lease:    raftfsm.Allocate{Node: owned.Lease.Node, ID: owned.Lease.ID, Ports: demand.Ports, Labels: wants[i].Labels},
				Selector: demand.Selector, Set: demand.Set, Virtual: a.Virtual,
			}))
		}
	}
	return steps, planned, err
}

// bindLeases hands leases to their servers, and frees those that are left over.
func (s *shift) bindLeases(ctx context.Context, leases []raftfsm.Owned) error {
	spare, err := sendEach(ctx, s, s.bind, leases, func(owned raftfsm.Owned) string { return serverOf(owned.Lease.ID).Set })
	if err != nil {
		return err
	}
	return s.free(ctx, spare)
}

// free skips zero references.
func (s *shift) free(ctx context.Context, leases []placement.LeaseRef) error {
	var steps []placement.Step
	for _, lease := range leases {
		if lease != (placement.LeaseRef{}) {
			steps = append(steps, lease.Freeing())
		}
	}
	_, err := s.Commit(ctx, steps)
	return err
}
