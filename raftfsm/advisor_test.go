package raftfsm_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func fitOn(advisor raftfsm.Advisor, node string, entries []api.Port) *api.Error {
	return maps.Collect(advisor.FitEach([]string{node}, entries))[node]
}

func TestFitChangesNothingAndAgreesWithApply(t *testing.T) {
	forSeeds(t, 4, func(t *testing.T, w *workload) {
		var fsm raftfsm.FSM
		for range 200 {
			w.entry().applyTo(&fsm)
			probe, before := w.allocate(onNode{oneOf(w, "n1", "n2", "unknown"), "probe"}), save(t, fsm.View())
			team := oneOf(w, "", "", "red")
			advice, answers := fitOn(fsm.Advisor().For(team, 3), probe.Node, probe.Ports), fsm.Advisor().WouldAnswer(probe)
			checkUntouched(t, &fsm, before)

			result := restarted(t, &fsm).Execute(wall, as(team, 3, probe))[0]
			var refusal *api.Error
			if result.Err() != nil {
				refusal = api.AsError(result.Err())
			}
			same(t, "the advice", advice, refusal)
			if codeOf(result) == api.ErrForbidden || codeOf(result) == api.ErrQuotaExceeded {
				continue // its first try was refused, so it does not wait
			}
			same(t, "whether a waiter would be answered", answers, codeOf(result) != api.ErrPortConflict && codeOf(result) != api.ErrRangeExhausted)
		}
	})
}

func checkUntouched(t *testing.T, fsm *raftfsm.FSM, before []byte) {
	t.Helper()
	must(t, fsm.Audit())
	fsm.Execute(wall) // or the View would be the one that was saved
	same(t, "the state after advice", string(save(t, fsm.View())), string(before))
}

// scan looks at every node, and returns the candidates for a demand, best first.
func scan(m *model, advisor raftfsm.Advisor, demand raftfsm.Demand) (found []raftfsm.Candidate) {
	for name, n := range m.nodes {
		leases := len(m.leasesOn(name))
		if n.isReady() && !n.spec.Cordoned && !n.spec.Draining && (n.spec.Capacity == nil || leases < *n.spec.Capacity) &&
			n.spec.Team == "" && n.spec.Labels.Match(demand.Selector) && fitOn(advisor, name, demand.Ports) == nil {
			found = append(found, raftfsm.Candidate{Node: name, Leases: leases, AnySet: true})
		}
	}
	direction := map[api.Scheduling]int{api.Packed: -1, api.Distributed: 1}[demand.Scheduling]
	slices.SortFunc(found, func(a, b raftfsm.Candidate) int {
		return cmp.Or(direction*cmp.Compare(a.Leases, b.Leases), cmp.Compare(a.Node, b.Node))
	})
	return found
}

// placeAll returns how many placements of a demand a copy of fsm grants on a node.
func placeAll(t *testing.T, fsm *raftfsm.FSM, node string, demand raftfsm.Demand) (granted int) {
	t.Helper()
	for fsm = restarted(t, fsm); granted < demand.Count; granted++ {
		command := place(node, fmt.Sprint("probe-", granted), demand.Ports...)
		if command.Selector = demand.Selector; !fsm.Execute(wall, command)[0].Changed {
			break
		}
	}
	return granted
}

func TestOfferChangesNothingAndAgreesWithAScan(t *testing.T) {
	forSeeds(t, 4, func(t *testing.T, w *workload) {
		w.nodes = []string{"n1", "n2", "n3", "n4", "n5", "n6"}
		fsm, contested := new(raftfsm.FSM), 0
		for range 300 {
			w.entry().applyTo(fsm)
			if registration := w.putNode(oneOf(w, w.nodes...)); w.model.ranges.Version > 0 {
				w.model.apply(registration)
				fsm.Execute(wall, registration)
			}
			if w.IntN(20) == 0 {
				fsm = restarted(t, fsm) // the ranking is not stored
			}
			demand := raftfsm.Demand{
				Ports: w.allocate(onNode{"n1", "probe"}).Ports, Selector: oneOf(w, nil, w.labels()),
				Scheduling: oneOf(w, api.Packed, api.Distributed), Count: oneOf(w, 1, 3, 20), Explain: true, Overflow: true,
			}
			before := save(t, fsm.View())
			offer, want := fsm.Advisor().Offer(demand), scan(w.model, fsm.Advisor(), demand)
			checkUntouched(t, fsm, before)
			if len(want) > 1 {
				contested++
			}

			missing, explained := demand.Count, 0
			for len(want) > 0 && missing > 0 {
				if len(offer.Real) == 0 {
					t.Fatalf("%+v: %+v were not offered", demand, want)
				}
				got := offer.Real[0]
				if granted := placeAll(t, fsm, got.Node, demand); granted == 0 || granted > got.Room {
					t.Fatalf("%+v: %+v took %d", demand, got, granted)
				}
				want[0].Room = got.Room
				same(t, "the next candidate", got, want[0])
				missing -= map[api.Scheduling]int{api.Packed: got.Room, api.Distributed: 1}[demand.Scheduling]
				offer.Real, want = offer.Real[1:], want[1:]
			}
			same(t, "further candidates", len(offer.Real), 0)
			for _, nodes := range offer.Obstacles {
				explained += nodes
			}
			if missing == demand.Count && offer.Invalid == nil {
				same(t, "nodes with an obstacle", explained, len(w.model.nodes))
			}
		}
		if contested < 20 {
			t.Errorf("the workload is too tame: only %d demands had a choice", contested)
		}
	})
}
