package placement

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

const moveBatch = 128

// moveIfDue moves pending placements to the real nodes that can take them,
// oldest first. With none pending it leaves the signal alone, which then costs nothing.
func (s *session) moveIfDue(ctx context.Context) error {
	if len(s.pending) == 0 || !s.roomMade.Take() {
		return nil
	}
	oldestFirst := slices.SortedFunc(maps.Values(s.pending), func(a, b found) int {
		return cmp.Or(a.Value.Created.Compare(b.Value.Created), cmp.Compare(a.Name, b.Name))
	})
	full := map[string]bool{}
	for batch := range slices.Chunk(oldestFirst, moveBatch) {
		for len(batch) > 0 {
			hopeful, err := s.withRoom(ctx, batch, full)
			if err == nil {
				batch, err = s.move(ctx, hopeful)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// withRoom drops the placements that would fit on no real node under any
// numbers. That takes one search for all that are alike, which full remembers.
func (s *session) withRoom(ctx context.Context, batch []found, full map[string]bool) ([]found, error) {
	var demands []raftfsm.Demand
	var keys []string
	keyOf := func(f found) string { return canonical(demandOf(f.Value.Request)) }
	for _, f := range batch {
		if key := keyOf(f); !full[key] && !slices.Contains(keys, key) {
			demands, keys = append(demands, demandOf(f.Value.Request)), append(keys, key)
		}
	}
	offers, err := s.ask(ctx, demands)
	for i, offer := range offers {
		full[keys[i]] = len(offer.Real) == 0
	}
	return slices.DeleteFunc(slices.Clone(batch), func(f found) bool { return full[keyOf(f)] }), err
}

// move returns the placements that lost their node to another, and should try again.
func (s *session) move(ctx context.Context, batch []found) (losers []found, _ error) {
	demands := make([]raftfsm.Demand, len(batch))
	for i, f := range batch {
		demands[i] = demandOf(f.Value.Request)
		demands[i].Ports = pinned(f.Value.Request.Ports, f.lease.Lease.Ports)
	}
	offers, err := s.ask(ctx, demands)
	if err != nil {
		return nil, err
	}
	var bindings []*binding
	var renewals []Step
	for i, f := range batch {
		for _, node := range (tally{}).choose(1, demands[i].Scheduling, offers[i].Real) {
			bindings = append(bindings, &binding{found: f, ports: demands[i].Ports, node: node})
			renewals = append(renewals, Step{f.Value.Lease.Node, &raftfsm.Renew{Node: f.Value.Lease.Node, IDs: []string{f.Value.Lease.ID}}})
		}
	}

	// A placement whose lease has ended must not come back to life on a new one.
	results, err := s.Commit(ctx, renewals)
	if err != nil {
		return nil, err
	}
	var alive []*binding
	for i, b := range bindings {
		if results[i].Renewal().Renewed == 1 {
			alive = append(alive, b)
		}
	}
	if err := s.bind(ctx, alive); err != nil {
		return nil, err
	}

	var frees []Step
	for _, b := range alive {
		if before := s.pending[b.Name]; b.bound {
			frees = append(frees, before.Value.Lease.Freeing())
			delete(s.pending, b.Name)
		} else if errors.Is(b.refusal, api.ErrNoNodeFits) {
			losers = append(losers, before)
		}
	}
	_, err = s.Commit(ctx, frees)
	return losers, err
}

// pinned returns a request's entries with the numbers that a lease has for its picks.
func pinned(request, resolved []api.Port) []api.Port {
	entries := slices.Clone(request)
	for i := range entries {
		if entries[i].PortPolicy.Picks() {
			entries[i].HostPort = resolved[0].HostPort
		}
		if resolved = resolved[1:]; entries[i].Protocol == api.TCPUDP {
			resolved = resolved[1:]
		}
	}
	return entries
}
