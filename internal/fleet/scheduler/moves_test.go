package scheduler

import (
	"fmt"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const pendingCount = 300

// pendingPlacements returns a simulation whose placements all wait on virtual
// nodes, and their names, oldest first. That is not the order of the names.
func pendingPlacements(t *testing.T, portsOfANode int, like Want) (s *simulation, names []string) {
	s = newSimulation(t, portsOfANode)
	for i := range pendingCount {
		like.Name, like.Overflow = fmt.Sprint("placement/p", pendingCount-i), true
		names = append(names, like.Name)
		s.want(like, 1)
	}
	s.runUntilQuiet()
	return s, names
}

// offerOtherNumbers has each pending placement try a node that has room, but not for
// its numbers. From then on it searches for nodes by its numbers.
func (s *simulation) offerOtherNumbers() {
	s.putNode(api.Node{Name: "other", Ranges: map[string]string{api.DefaultRange: "9000-9999"}})
	s.runUntilQuiet()
	s.putNode(api.Node{Name: "other", Cordoned: true})
	portdtest.Equal(s.t, "moves to other numbers", s.bound, nil)
}

// addNodes adds nodes at one instant. A shard that returns then wakes every want.
func (s *simulation) addNodes(count int, like api.Node, shardReturns bool) {
	s.setDown(&s.shards[0], shardReturns)
	for i := range count {
		like.Name = fmt.Sprint("n", i)
		s.putNode(like)
	}
	s.setDown(&s.shards[0], false)
}

func TestTheOldestPendingPlacementsMoveFirst(t *testing.T) {
	for _, test := range []struct{ ports, nodes, capacity int }{
		{pendingCount, 1, 1}, {pendingCount, 1, 5}, {pendingCount, 1, 150}, {pendingCount, 7, 20},
		// With few ports, the placements of different virtual nodes have the same numbers.
		{10, 15, 10}, {1, 100, 1},
	} {
		for _, after := range []struct{ otherNumbers, outage bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
			s, names := pendingPlacements(t, test.ports, Want{})
			if after.otherNumbers {
				s.offerOtherNumbers()
			}
			s.addNodes(test.nodes, api.Node{Capacity: &test.capacity}, after.outage)
			s.runUntilQuiet()
			oldest := names[:test.nodes*test.capacity]
			passedOver := slices.DeleteFunc(slices.Clone(oldest), func(name string) bool { return slices.Contains(s.bound, name) })
			if len(passedOver) > 0 {
				t.Errorf("%+v, after %+v: %d of the oldest %d have not moved", test, after, len(passedOver), len(oldest))
			}
		}
	}
}

func TestAMoveThatSearchesByItsNumbersKeepsItsTurn(t *testing.T) {
	s := newSimulation(t, 10)
	for i, name := range []string{"placement/a", "placement/b", "placement/c", "placement/d"} {
		if i == 2 {
			s.offerOtherNumbers()
		}
		s.want(Want{Name: name, Overflow: true}, 1)
		s.runUntilQuiet()
	}
	s.addNodes(1, api.Node{Capacity: new(2)}, false)
	s.runUntilQuiet()
	portdtest.Equal(t, "the moves", s.bound, []string{"placement/a", "placement/b"})
}

func TestOfPendingPlacementsWithTheSameNumberTheOldestMoveFirst(t *testing.T) {
	const nodes = 50
	// Each virtual node has two placements. One is deleted, so all that are left have the same number.
	s, names := pendingPlacements(t, 2, Want{})
	number := s.wants[names[0]].Pinned[0].HostPort
	var left []string
	for _, name := range names {
		if s.wants[name].Pinned[0].HostPort == number {
			left = append(left, name)
		} else {
			s.put(Want{Name: name})
		}
	}
	s.offerOtherNumbers()
	s.addNodes(nodes, api.Node{}, false)
	s.runUntilQuiet()
	portdtest.Equal(t, "the moves", s.bound, left[:nodes])
}

func TestPendingPlacementsMoveManyToARoundAndAsTheirSchedulingSays(t *testing.T) {
	packed, even := []int{pendingCount}, slices.Repeat([]int{pendingCount / 10}, 10)
	for name, test := range map[string]struct {
		like         Want
		otherNumbers bool
		nodes        int
		// loads are the numbers of leases on the nodes that end up with any.
		loads []int
	}{
		"Packed":                  {Want{Scheduling: api.Packed}, false, 10, packed},
		"Packed, by numbers":      {Want{Scheduling: api.Packed}, true, 10, packed},
		"Distributed":             {Want{Scheduling: api.Distributed}, false, 10, even},
		"Distributed, by numbers": {Want{Scheduling: api.Distributed}, true, 10, even},
		"a fixed port":            {Want{Ports: normalPorts(t, api.Port{HostPort: 80})}, false, pendingCount, slices.Repeat([]int{1}, pendingCount)},
	} {
		s, _ := pendingPlacements(t, pendingCount, test.like)
		if test.otherNumbers {
			s.offerOtherNumbers()
		}
		s.addNodes(test.nodes, api.Node{}, false)
		if rounds := s.runUntilQuiet(); rounds > 15 {
			t.Errorf("%s: %d moves took %d rounds", name, pendingCount, rounds)
		}
		var loads []int
		for i := range test.nodes {
			node := fmt.Sprint("n", i)
			if load := s.shardOf(node).View().LeasesOn(node); load > 0 {
				loads = append(loads, load)
			}
		}
		portdtest.Equal(t, name+": the loads", loads, test.loads)
	}
}
