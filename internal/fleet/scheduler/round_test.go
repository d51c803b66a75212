package scheduler

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

// chooseOne gives one placement to the best of nodes, which are in name order.
func chooseOne(nodes []raftfsm.Candidate, scheduling api.Scheduling) (name string, ok bool) {
	var best *raftfsm.Candidate
	for i, n := range nodes {
		if n.Room > 0 && (best == nil || scheduling == api.Packed && n.Leases > best.Leases || scheduling == api.Distributed && n.Leases < best.Leases) {
			best = &nodes[i]
		}
	}
	if best == nil {
		return "", false
	}
	best.Leases, best.Room = best.Leases+1, best.Room-1
	return best.Node, true
}

func TestChooseIsLikeOneAtATime(t *testing.T) {
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var nodes []raftfsm.Candidate
		for i := range rng.IntN(7) {
			nodes = append(nodes, raftfsm.Candidate{Node: fmt.Sprint("n", i), Leases: rng.IntN(4), Room: 1 + rng.IntN(6)})
		}
		offered, given := slices.Clone(nodes), tally{}
		rng.Shuffle(len(offered), func(i, j int) { offered[i], offered[j] = offered[j], offered[i] })

		for class := range 3 {
			count, scheduling := rng.IntN(10), []api.Scheduling{api.Packed, api.Distributed}[rng.IntN(2)]
			got := given.choose(count, scheduling, offered)
			var want []string
			for range count {
				if name, ok := chooseOne(nodes, scheduling); ok {
					want = append(want, name)
				}
			}
			portdtest.Equal(t, fmt.Sprintf("seed %d, class %d", seed, class), got, want)
		}
	}
}

func TestNewVirtualNodesAreAsFewAsCanBe(t *testing.T) {
	for count, want := range map[int]int{1: 1, 11: 1, 12: 2, 23: 3} {
		nodes := newVirtualNodes(count, 11)
		portdtest.Equal(t, "nodes", len(nodes), want)
		portdtest.Equal(t, "placements that they take", len(tally{}.choose(count, api.Packed, nodes)), count)
	}
}

func TestRefusal(t *testing.T) {
	type obstacles = map[raftfsm.Obstacle]int
	for name, test := range map[string]struct {
		overflow bool
		shards   []raftfsm.Offer
		code     api.Code
		says     string
	}{
		"no nodes": {false, nil, api.ErrNoNodeFits, "0 are known"},
		"counts over shards": {false, []raftfsm.Offer{
			{Obstacles: obstacles{raftfsm.NotReady: 1, raftfsm.Cordoned: 1}}, {Obstacles: obstacles{raftfsm.Cordoned: 2}},
		}, api.ErrNoNodeFits, "(3 cordoned, 1 not ready)"},
		"an unknown range":  {true, []raftfsm.Offer{{EmptyRoom: 1}, {Invalid: api.Invalidf("range", "is unknown")}}, api.ErrInvalid, "range"},
		"a restored node":   {true, []raftfsm.Offer{{EmptyRoom: 1, Obstacles: obstacles{raftfsm.AwaitingSync: 1}}}, api.ErrNeedsSync, "1 needing a sync"},
		"too large for any": {true, []raftfsm.Offer{{}}, api.ErrNoNodeFits, "an empty one"},
		"overflow":          {true, []raftfsm.Offer{{EmptyRoom: 1}}, "", ""},
	} {
		q, got := newQueue(), new(api.Error)
		q.put(Want{Name: "a", IDs: []string{"a"}, Overflow: test.overflow})
		for range 2 { // the second round explains
			r := q.nextRound(nil)
			if len(r.plans) == 0 {
				break
			}
			for _, offer := range test.shards {
				r.addOffers([]raftfsm.Offer{offer})
			}
			r.decide(true)
			q.endRound(r)
			got = cmp.Or(r.plans[0].refusal, got)
		}
		if got.Code != test.code || !strings.Contains(got.Message, test.says) {
			t.Errorf("%s: got %s %q, want %s with %q", name, got.Code, got.Message, test.code, test.says)
		}
	}
}

func TestPinGivesEachPickItsNumber(t *testing.T) {
	both, static, passthrough := api.Port{PortPolicy: api.Dynamic, Protocol: api.TCPUDP}, api.Port{PortPolicy: api.Static, Protocol: api.TCPUDP, HostPort: 53}, api.Port{PortPolicy: api.Passthrough}
	request := []api.Port{both, static, {PortPolicy: api.None}, passthrough}
	got := Pin(request, []api.Port{{HostPort: 10}, {HostPort: 10}, {HostPort: 53}, {HostPort: 53}, {}, {HostPort: 11, ContainerPort: 11}})
	portdtest.Equal(t, "the request", request, []api.Port{both, static, {PortPolicy: api.None}, passthrough})

	both.HostPort, passthrough.HostPort = 10, 11
	portdtest.Equal(t, "the entries", got, []api.Port{both, static, {PortPolicy: api.None}, passthrough})
}
