package raftfsm_test

import (
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func TestPlaceChecksItsNodeAgain(t *testing.T) {
	zone := api.Labels{"zone": "a"}
	for obstacle, node := range map[raftfsm.Obstacle]api.Node{
		raftfsm.NotReady:     {Labels: zone, Ready: new(false)},
		raftfsm.Draining:     {Labels: zone, Draining: true},
		raftfsm.Cordoned:     {Labels: zone, Cordoned: true},
		raftfsm.OtherLabels:  {},
		raftfsm.AtCapacity:   {Labels: zone, Capacity: new(0)},
		raftfsm.PortsNotFree: {Labels: zone, Reserved: "10-20"},
	} {
		s, command := newScene(t), place("n1", "a", pick(0))
		node.Name, command.Selector = "n1", zone
		s.run(putNode(t, node))
		same(t, "on a node "+string(obstacle), codeOf(s.run(command)), api.ErrNoNodeFits)
		offer := s.Advisor().Offer(raftfsm.Demand{Ports: command.Lease.Ports, Selector: zone, Count: 1, Explain: true})
		same(t, "the offer", offer, raftfsm.Offer{Obstacles: map[raftfsm.Obstacle]int{obstacle: 1}})
	}
}

func TestPlaceDoesNothingUnlessItsGuardHolds(t *testing.T) {
	s, command := newScene(t), place("n1", "a", pick(0))
	s.Execute(wall, putNode(t, api.Node{Name: "n1"}), raftfsm.Txn{put("epoch", "e", "", 0)})
	command.Guard = put("epoch", "e", "", 0).Record
	result := s.run(command)
	must(t, result.Err())
	same(t, "a lease", result.HasLease(), false)
	s.holds()

	command.Guard.Version = 1
	same(t, "granted", s.run(command).Changed, true)
	same(t, "its duplicate", codeOf(s.run(command)), api.ErrIDConflict)
	s.holds(10)
}

func TestPlaceTakesPinnedNumbersOrNone(t *testing.T) {
	s := newScene(t)
	s.run(putNode(t, api.Node{Name: "n1", Reserved: "19"}))
	result := s.run(place("n1", "a", pick(17), pick(12)))
	same(t, "ports", result.Lease("n1").Ports, []api.Port{pick(17), pick(12)})
	for what, number := range map[string]int{"held": 12, "reserved": 19, "outside the range": 21} {
		same(t, "a number that is "+what, codeOf(s.run(place("n1", "b", pick(15), pick(number)))), api.ErrNoNodeFits)
	}
	s.holds(12, 17)
}

func TestVirtualNodeServesOneSelectorAndGoesWithItsLastLease(t *testing.T) {
	s, zone := newScene(t), api.Labels{"zone": "a"}
	pend := func(node, name string, selector api.Labels) api.Code {
		command := place(node, name, pick(0))
		command.Virtual, command.Selector = true, selector
		return codeOf(s.run(command))
	}
	s.run(putNode(t, api.Node{Name: "real", Cordoned: true}))
	same(t, "founding it", pend("v1", "a", zone), "")
	same(t, "filling it", pend("v1", "b", zone), "")
	same(t, "a wider selector", pend("v1", "c", nil), api.ErrNoNodeFits)
	same(t, "a real node as a virtual one", pend("real", "c", nil), api.ErrNoNodeFits)
	same(t, "a virtual node as a real one", codeOf(s.run(place("v1", "c", pick(0)))), api.ErrNoNodeFits)
	same(t, "registering it", codeOf(s.run(putNode(t, api.Node{Name: "v1"}))), api.ErrConflict)
	same(t, "the offer",
		restarted(t, &s.FSM).Advisor().Offer(raftfsm.Demand{Ports: []api.Port{pick(0)}, Selector: zone, Count: 2, Explain: true, Overflow: true}),
		raftfsm.Offer{Obstacles: map[raftfsm.Obstacle]int{raftfsm.Cordoned: 1}, Virtual: []raftfsm.Candidate{{Node: "v1", Leases: 2, Room: 9, AnySet: true}}, EmptyRoom: 11})

	s.Execute(wall, &raftfsm.Free{Node: "v1", ID: "placement/a"}, &raftfsm.Free{Node: "v1", ID: "placement/b"})
	same(t, "nodes", s.View().NodeCount(), 1)
}

func TestOwnedLeaseLeavesANoticeHoweverItEnds(t *testing.T) {
	for how, end := range map[string]entry{
		"a free":          {commands: []raftfsm.Command{&raftfsm.Free{Node: "n1", ID: "placement/a"}}},
		"its TTL":         {elapsed: time.Minute},
		"a forced delete": {commands: []raftfsm.Command{raftfsm.DeleteNode{Node: "n1", Force: true}}},
	} {
		s, owned := newScene(t), place("n1", "a", pick(0))
		withTTL(time.Minute, &owned.Lease)
		ownerless := api.Lease{ID: "placement/adopted", Ports: []api.Port{}, TTL: owned.Lease.TTL}
		s.Execute(wall, putNode(t, api.Node{Name: "n1"}), owned, report(t, api.SyncRequest{Node: "n1", UpToSerial: 9, Leases: []api.Lease{ownerless}}))
		same(t, "owned leases", len(slices.Collect(s.View().AllOwned(api.PlacementPrefix))), 1)
		end.applyTo(&s.FSM)

		notice := put(raftfsm.EndedKind, "placement/a 1", "n1", 1).Record
		same(t, "notices after "+how, slices.Collect(s.View().Ended(api.PlacementPrefix)), []raftfsm.Ended{{Node: "n1", ID: "placement/a", Serial: 1, Notice: notice}})
		same(t, "notices for another owner", slices.Collect(s.View().Ended("other/")), nil)
		s.run(raftfsm.Txn{{Record: notice, Delete: true}})
		same(t, "notices once acknowledged", slices.Collect(s.View().Ended("")), nil)
	}
}
