package raftfsm_test

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// slowOffer is what an offer must be, from a look at every node.
func slowOffer(fsm *raftfsm.FSM, demand raftfsm.Demand) raftfsm.Offer {
	best := func(all []raftfsm.Candidate, scheduling api.Scheduling) (best []raftfsm.Candidate) {
		direction := map[api.Scheduling]int{api.Packed: -1, api.Distributed: 1}[scheduling]
		slices.SortStableFunc(all, func(a, b raftfsm.Candidate) int { return direction * cmp.Compare(a.Leases, b.Leases) })
		for missing := demand.Count; missing > 0 && len(all) > 0; all = all[1:] {
			best = append(best, all[0])
			missing -= map[api.Scheduling]int{api.Packed: all[0].Room, api.Distributed: 1}[scheduling]
		}
		return best
	}
	every := fsm.OfferOfEveryNode(demand)
	offer := raftfsm.Offer{Invalid: every.Invalid, Real: best(every.Real, demand.Scheduling), Avoided: every.Avoided}
	if offer.Invalid != nil || len(offer.Real)+len(offer.Avoided) > 0 {
		return offer
	}
	if demand.Explain || every.Obstacles[raftfsm.AwaitingSync] > 0 {
		offer.Obstacles = every.Obstacles
	}
	if demand.Overflow {
		offer.Virtual, offer.EmptyRoom = best(every.Virtual, api.Packed), every.EmptyRoom
	}
	return offer
}

func TestOffersAgreeWithALookAtEveryNode(t *testing.T) {
	forSeeds(t, 4, func(t *testing.T, w *workload) {
		f, mostShortlists := newFleet(t, w), 0
		older := save(t, f.fsm.View())
		for step := range 500 {
			elapsed, commands := f.entry()
			after(f.fsm, elapsed, commands...)
			switch roll := w.IntN(100); {
			case step == 300:
				f.restoreFromBackup()
			case roll == 0:
				f.fsm = restarted(t, f.fsm)
			case roll == 1: // the same replica, with another state
				newer := save(t, f.fsm.View())
				must(t, restore(f.fsm, older))
				older = newer
			}
			for range 5 {
				demand := f.demand()
				same(t, fmt.Sprintf("step %d, %+v", step, demand), f.fsm.Advisor().Offer(demand), slowOffer(f.fsm, demand))
			}
			kept, _ := f.fsm.Shortlists()
			mostShortlists = max(mostShortlists, kept)
		}
		if mostShortlists < 8 {
			t.Errorf("the workload is too tame: it kept only %d shortlists", mostShortlists)
		}

		for node := range f.fsm.View().Nodes("") {
			f.fsm.Execute(wall, raftfsm.DeleteNode{Node: node.Name, Force: true})
		}
		same(t, "the size of the index without nodes", f.fsm.IndexSize(), 0)
	})
}

// The node "roomy" fits throughout, while its rank jumps from first to last and back.
func TestOfferBesideCommitsFindsANodeThatAlwaysFitsOnce(t *testing.T) {
	fsm, web := newShard(), allocate(t, "web", api.Port{HostPort: 80}).Ports
	registerNodes(t, fsm, 50, func(int) api.Node { return api.Node{} })
	for i := range 50 {
		fsm.Execute(wall, place(nodeName(i), "web", web...))
	}
	fsm.Execute(wall, putNode(t, api.Node{Name: "roomy"}))

	var offers atomic.Int64
	var readers sync.WaitGroup
	for _, scheduling := range []api.Scheduling{api.Packed, api.Packed, api.Distributed} {
		readers.Go(func() {
			for offers.Add(1) < 3000 {
				offer := fsm.Advisor().Offer(raftfsm.Demand{Ports: web, Scheduling: scheduling, Count: 2})
				if len(offer.Real) != 1 || offer.Real[0].Node != "roomy" {
					offers.Store(3000)
					t.Errorf("the offer is %+v", offer)
				}
			}
		})
	}
	for offers.Load() < 3000 {
		fsm.Execute(wall, place("roomy", "a"), place("roomy", "b"))
		fsm.Execute(wall, &raftfsm.Free{Node: "roomy", ID: "placement/a"}, &raftfsm.Free{Node: "roomy", ID: "placement/b"})
	}
	readers.Wait()
}

func TestRoomIsNotLimitedByTheCount(t *testing.T) {
	s := newScene(t)
	s.run(putNode(t, api.Node{Name: "n1", Sets: map[string]bool{"lobby": true}}))
	offer := s.Advisor().Offer(raftfsm.Demand{Ports: []api.Port{pick(0)}, Set: "lobby", Count: 1})
	same(t, "for one pick", offer.Real, []raftfsm.Candidate{{Node: "n1", Room: 11}})
	offer = s.Advisor().Offer(raftfsm.Demand{Count: 1})
	same(t, "for no ports", offer.Real, []raftfsm.Candidate{{Node: "n1", Room: 1 << 20, AnySet: true}})
}

func TestASearchFindsANodeWhoseRankChangesMeanwhile(t *testing.T) {
	s := newScene(t)
	s.run(putNode(t, api.Node{Name: "n1"}))
	found := s.SearchAround(raftfsm.Demand{Ports: []api.Port{pick(0)}, Count: 1}, func() { s.run(place("n1", "a", pick(0))) })
	same(t, "candidates", found, []raftfsm.Candidate{{Node: "n1", Leases: 1, Room: 10, AnySet: true}})
}
