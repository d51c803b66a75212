package raftfsm_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

const (
	manyNodes = 1000
	// fewLooks is what an offer may cost, on average, among manyNodes.
	fewLooks = 8
)

func newShard() *raftfsm.FSM {
	fsm := new(raftfsm.FSM)
	fsm.Execute(wall, raftfsm.SetRanges{Version: 1, Ranges: map[string]api.PortList{"default": {{First: 10, Last: 11}}}})
	return fsm
}

func nodeName(i int) string { return fmt.Sprintf("n%04d", i) }

func registerNodes(t *testing.T, fsm *raftfsm.FSM, count int, spec func(i int) api.Node) {
	t.Helper()
	for i := range count {
		node := spec(i)
		node.Name = nodeName(i)
		same(t, "registered", fsm.Execute(wall, putNode(t, node))[0].Changed, true)
	}
}

// serve asks for one offer, places a lease on its best node or on a new virtual one, and reports whether it did.
func serve(t *testing.T, fsm *raftfsm.FSM, id int, demand raftfsm.Demand) (placed bool) {
	t.Helper()
	demand.Count = 1
	offer := fsm.Advisor().Offer(demand)
	same(t, "obstacles, which take a look at every node", offer.Obstacles, nil)
	command := place(fmt.Sprint("v", id), fmt.Sprint(id), demand.Ports...)
	command.Selector, command.Set, command.Virtual = demand.Selector, demand.Set, len(offer.Real) == 0
	if candidates := slices.Concat(offer.Real, offer.Virtual); len(candidates) > 0 {
		command.Lease.Node = candidates[0].Node
	} else if !demand.Overflow {
		return false
	}
	same(t, "granted", fsm.Execute(wall, command)[0].Changed, true)
	return true
}

func TestOffersLookAtFewOfManyNodes(t *testing.T) {
	own := func(i int) string { return fmt.Sprint("x", i) }
	onePick := []api.Port{pick(0)}
	static := func(i int) []api.Port {
		return allocate(t, "any", api.Port{Name: own(i), HostPort: 80, ContainerPort: 1 + i}).Ports
	}
	plain := func(int) api.Node { return api.Node{} }
	labelled := func(i int) api.Node { return api.Node{Labels: api.Labels{"zone": "a", "host": own(i)}} }
	ownSet := func(i int) api.Node { return api.Node{Sets: map[string]bool{own(i): true}} }

	for name, test := range map[string]struct {
		node   func(i int) api.Node
		demand func(i int) raftfsm.Demand
		placed int
	}{
		"selectors that match none": {labelled, func(i int) raftfsm.Demand {
			return raftfsm.Demand{Ports: onePick, Selector: api.Labels{"zone": "a", "host": own(-1 - i)}}
		}, 0},
		"a common label and a rare one": {labelled, func(i int) raftfsm.Demand {
			return raftfsm.Demand{Ports: onePick, Selector: labelled(i).Labels}
		}, manyNodes},
		"sets that no node names":  {ownSet, func(i int) raftfsm.Demand { return raftfsm.Demand{Ports: onePick, Set: own(-1 - i)} }, 0},
		"sets that one node names": {ownSet, func(i int) raftfsm.Demand { return raftfsm.Demand{Ports: onePick, Set: own(i)} }, manyNodes},
		"a label that only the nodes of other sets have": {func(i int) api.Node {
			return []api.Node{{}, {Labels: api.Labels{"zone": "a"}, Sets: ownSet(i).Sets}}[i%2]
		}, func(i int) raftfsm.Demand {
			return raftfsm.Demand{Ports: onePick, Selector: api.Labels{"zone": "a"}, Set: own(i)}
		}, manyNodes / 2},
		"a set whose many nodes rank after those of another": {func(i int) api.Node { return ownSet(2 * i / manyNodes) }, func(int) raftfsm.Demand {
			return raftfsm.Demand{Ports: onePick, Set: own(1), Scheduling: api.Distributed}
		}, manyNodes},
		"virtual nodes of other selectors": {plain, func(i int) raftfsm.Demand {
			return raftfsm.Demand{Ports: onePick, Selector: api.Labels{"host": own(i)}, Overflow: true}
		}, manyNodes},
		"a small range that fills": {plain, func(i int) raftfsm.Demand { return raftfsm.Demand{Ports: onePick, Set: own(i)} }, manyNodes},
		"a static port": {labelled, func(i int) raftfsm.Demand {
			return raftfsm.Demand{Ports: static(i), Selector: api.Labels{"zone": "a"}, Set: own(i)}
		}, manyNodes},
		"a static port on virtual nodes": {func(int) api.Node { return api.Node{Reserved: "80"} }, func(i int) raftfsm.Demand {
			return raftfsm.Demand{Ports: static(i), Set: own(i), Overflow: true}
		}, manyNodes},
	} {
		t.Run(name, func(t *testing.T) {
			fsm, placed := newShard(), 0
			registerNodes(t, fsm, manyNodes, test.node)
			looks := fsm.Looks(func() {
				for i := range manyNodes {
					if serve(t, fsm, i, test.demand(i)) {
						placed++
					}
				}
			})
			t.Logf("%d offers looked at %d nodes", manyNodes, looks)
			same(t, "placed", placed, test.placed)
			atMost(t, "nodes looked at", looks, fewLooks*manyNodes)
		})
	}
}

func TestAFreeAmongFullNodesCostsFewLooks(t *testing.T) {
	fsm, demand := newShard(), raftfsm.Demand{Ports: allocate(t, "any", api.Port{HostPort: 80}).Ports}
	registerNodes(t, fsm, manyNodes, func(int) api.Node { return api.Node{} })
	for i := range manyNodes {
		serve(t, fsm, i, demand)
	}
	looks := fsm.Looks(func() {
		for i := range manyNodes {
			fsm.Execute(wall, &raftfsm.Free{Node: nodeName(i), ID: fmt.Sprint(api.PlacementPrefix, i)})
			same(t, "placed", serve(t, fsm, i, demand), true)
		}
	})
	atMost(t, "nodes looked at", looks, fewLooks*manyNodes)
}

func TestShortlistsAreBounded(t *testing.T) {
	const nodes = 50
	fsm := newShard()
	registerNodes(t, fsm, nodes, func(int) api.Node { return api.Node{Reserved: "1000-2000"} })
	fsm.Execute(wall, putNode(t, api.Node{Name: "z"}))
	ask := func(port int) {
		offer := fsm.Advisor().Offer(raftfsm.Demand{Ports: allocate(t, "any", api.Port{HostPort: port}).Ports, Scheduling: api.Distributed, Count: 1})
		same(t, "candidates", len(offer.Real), 1)
	}
	for port := 1000; port < 1200; port++ {
		ask(port)
	}
	kept, _ := fsm.Shortlists()
	same(t, "shortlists", kept, 64)

	// Each grant gives a node a new rank, after that of z, where the search ends.
	for i := range 10 * nodes {
		fsm.Execute(wall, place(nodeName(0), fmt.Sprint(i)))
		ask(1000)
		_, longest := fsm.Shortlists()
		atMost(t, "the longest shortlist", longest, 3*nodes)
	}
}

func TestOffersOfARestoredShardLookAtFewNodesOnceAllHaveSynced(t *testing.T) {
	saved := newShard()
	registerNodes(t, saved, manyNodes, func(int) api.Node { return api.Node{Reserved: "10-11"} })
	fsm, demand := rebuild(t, everyNode, 0, saved.View()), raftfsm.Demand{Ports: allocate(t, "any", api.Port{HostPort: 10}).Ports, Count: 1}
	for i := range manyNodes {
		if i == manyNodes-1 {
			same(t, "nodes needing a sync", fsm.Advisor().Offer(demand).Obstacles[raftfsm.AwaitingSync], 1)
		}
		fsm.Execute(wall, report(t, api.SyncRequest{Node: nodeName(i), Complete: true}))
	}
	looks := fsm.Looks(func() { same(t, "the offer", fsm.Advisor().Offer(demand), raftfsm.Offer{}) })
	atMost(t, "nodes looked at", looks, fewLooks)
}

func TestRoomSinceLooksOnlyAtTheNodesItReturns(t *testing.T) {
	fsm := newShard()
	version := fsm.Advisor().Version(raftfsm.RoomTopic(""))
	registerNodes(t, fsm, manyNodes, func(int) api.Node { return api.Node{Capacity: new(1)} })
	for i := range manyNodes - 1 {
		fsm.Execute(wall, place(nodeName(i), "a"))
	}
	looks := fsm.Looks(func() {
		same(t, "nodes", fsm.Advisor().RoomSince(version).Nodes, []raftfsm.NodeRoom{{Node: nodeName(manyNodes - 1), AnySet: true}})
	})
	same(t, "nodes looked at", looks, 1)
}

func TestStandingsLookOnlyAtTheNodesThatChanged(t *testing.T) {
	fsm := newShard()
	registerNodes(t, fsm, 100, func(int) api.Node { return api.Node{} })
	since := fsm.View().Version(raftfsm.StandingsTopic())
	fsm.Execute(wall, putNode(t, api.Node{Name: nodeName(7), Draining: true}))
	view := fsm.View().PanickingExceptAt(nodeName(7))
	same(t, "standings", slices.Collect(view.Standings("", since)), []api.Standing{{Node: nodeName(7), Ready: true, Draining: true}})
}
