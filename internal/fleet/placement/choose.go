package placement

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

func makeOffers(ctx context.Context, replica *shard.Shard, demands []raftfsm.Demand) ([]raftfsm.Offer, error) {
	// So that a node whose change has been answered is seen as it is now.
	if _, err := replica.Read(ctx); err != nil {
		return nil, err
	}
	offers := make([]raftfsm.Offer, len(demands))
	for i, demand := range demands {
		if ctx.Err() != nil {
			return nil, api.Errorf(api.ErrUnavailable, "the search for nodes ran out of time; nothing was changed, so try again")
		}
		offers[i] = replica.Advisor().Offer(demand)
	}
	return offers, nil
}

// merge returns the offer of a cluster, from those of its shards.
func merge(offers []raftfsm.Offer) raftfsm.Offer {
	all := raftfsm.Offer{Obstacles: map[raftfsm.Obstacle]int{}}
	for _, offer := range offers {
		all.Invalid, all.EmptyRoom = cmp.Or(all.Invalid, offer.Invalid), max(all.EmptyRoom, offer.EmptyRoom)
		all.Real, all.Virtual = append(all.Real, offer.Real...), append(all.Virtual, offer.Virtual...)
		for obstacle, nodes := range offer.Obstacles {
			all.Obstacles[obstacle] += nodes
		}
	}
	return all
}

// tally counts the placements that a round has given each node so far.
type tally map[string]int

// choose returns a node for each of count placements, as if they came one at a
// time, or for fewer if the candidates have no more room.
func (t tally) choose(count int, scheduling api.Scheduling, candidates []raftfsm.Candidate) (chosen []raftfsm.Candidate) {
	var open []raftfsm.Candidate
	for _, c := range candidates {
		if c.Leases, c.Room = c.Leases+t[c.Node], c.Room-t[c.Node]; c.Room > 0 {
			open = append(open, c)
		}
	}
	better := func(a, b raftfsm.Candidate) int {
		if scheduling == api.Packed {
			a.Leases, b.Leases = b.Leases, a.Leases
		}
		return cmp.Or(cmp.Compare(a.Leases, b.Leases), cmp.Compare(a.Node, b.Node))
	}
	slices.SortFunc(open, better)

	for len(chosen) < count && len(open) > 0 {
		best := open[0]
		chosen, open = append(chosen, best), open[1:]
		t[best.Node]++
		if best.Leases, best.Room = best.Leases+1, best.Room-1; best.Room > 0 {
			place, _ := slices.BinarySearchFunc(open, best, better)
			open = slices.Insert(open, place, best)
		}
	}
	return chosen
}

// newVirtualNodes returns as few empty candidates as count placements need.
func newVirtualNodes(count, room int) (nodes []raftfsm.Candidate) {
	for room = min(room, count); count > 0; count -= room {
		nodes = append(nodes, raftfsm.Candidate{Node: "virtual-" + strings.ToLower(rand.Text()[:10]), Room: room})
	}
	return nodes
}

// refusal explains an offer without real candidates, or returns nil if the
// demand may go to virtual nodes.
func refusal(demand raftfsm.Demand, offer raftfsm.Offer) error {
	if offer.Invalid != nil {
		return offer.Invalid
	}
	var counts []string
	for _, obstacle := range slices.Sorted(maps.Keys(offer.Obstacles)) {
		counts = append(counts, fmt.Sprintf("%d %s", offer.Obstacles[obstacle], obstacle))
	}
	nodes := cmp.Or(strings.Join(counts, ", "), "0 are known")

	switch {
	case offer.Obstacles[raftfsm.AwaitingSync] > 0:
		return api.Errorf(api.ErrNeedsSync, `no node fits (%s); this cluster was restored, so sync its nodes with "complete":true, or run: portd cluster resume`, nodes)
	case !demand.Overflow:
		return api.Errorf(api.ErrNoNodeFits, "no node fits (%s); add or free one, or ask with overflow:true", nodes)
	case offer.EmptyRoom == 0:
		return api.Errorf(api.ErrNoNodeFits, "no node fits (%s), and neither would an empty one; ask for fewer ports, or widen the range", nodes)
	}
	return nil
}
