package raftfsm_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func observe(command raftfsm.Command, result raftfsm.Result) outcome {
	seen := outcome{Changed: result.Changed}
	if err := result.Err(); err != nil {
		e := api.AsError(err)
		seen.Code, seen.Field, seen.Reason = e.Code, e.Field, e.Reason
		if e.Holder != "" {
			seen.Holders = []string{e.Holder}
		}
	} else if c, ok := command.(*raftfsm.Allocate); ok {
		seen.Lease = result.Lease(c.Node)
	}
	return seen
}

func TestAllocatorAgreesWithModel(t *testing.T) {
	forSeeds(t, 6, func(t *testing.T, w *workload) {
		var fsm raftfsm.FSM
		reached := map[string]bool{}
		for step := range 1000 {
			command, want := w.next()
			got := observe(command, fsm.Execute(wall, command)[0])
			if len(got.Holders) == 1 && slices.Contains(want.Holders, got.Holders[0]) {
				want.Holders = got.Holders
			}
			if !reflect.DeepEqual(got, want) { // much quicker than a diff
				same(t, fmt.Sprintf("step %d, %+v", step, command), got, want)
			}
			if err := fsm.Audit(); err != nil {
				t.Fatalf("step %d, %+v: %v", step, command, err)
			}
			if want.Code != "" {
				reached[string(want.Code)+string(want.Reason)] = true
			}
			if step%250 == 249 {
				checkReads(t, fsm.View(), w.model)
			}
		}
		if len(reached) != 5 {
			t.Errorf("the workload is too tame: of five kinds of refusal it met %v", reached)
		}
	})
}

func checkReads(t *testing.T, view *raftfsm.View, m *model) {
	t.Helper()
	same(t, "leases", allLeases(view), m.sortedLeases())
	same(t, "lease count", view.LeaseCount(), len(m.leases))
	same(t, "ranges version", view.RangesVersion(), m.ranges.Version)
	for _, node := range workloadNodes {
		held := m.holdings(node)
		for _, near := range neighbourhoods {
			for port := int(near.First); port <= int(near.Last); port++ {
				want := api.PortStatus{State: api.PortFree}
				if held[port] != nil {
					want = api.PortStatus{State: api.PortHeld, Holders: held[port]}
				}
				same(t, fmt.Sprintf("port %d of %s", port, node), view.Port(node, uint16(port)), want)
			}
		}
	}
}

func TestChangedTellsWhetherTheStateChanged(t *testing.T) {
	forSeeds(t, 4, func(t *testing.T, w *workload) {
		var fsm raftfsm.FSM
		before := save(t, fsm.View())
		for step, command := range w.commands(600) {
			result := fsm.Execute(wall, command)[0]
			after := save(t, fsm.View())
			if changed := !bytes.Equal(before, after); changed != result.Changed || changed && result.Err() != nil {
				t.Fatalf("step %d, %+v: state changed = %t, but Changed = %t, error %v", step, command, changed, result.Changed, result.Err())
			}
			before = after
		}
	})
}

func TestReplicasAgreeWhateverTheirEntriesViewsAndRestores(t *testing.T) {
	forSeeds(t, 10, func(t *testing.T, w *workload) {
		commands := w.commands(600)
		var straight raftfsm.FSM
		// Its results are read only after all commands, so a refusal must
		// name the holder of its own moment.
		want := straight.Execute(wall, commands...)

		replica := new(raftfsm.FSM)
		for done := 0; done < len(commands); {
			entry := commands[done:min(done+1+w.IntN(oneOf(w, 1, 30)), len(commands))]
			for _, result := range replica.Execute(wall, entry...) {
				if c := commands[done]; !reflect.DeepEqual(observe(c, result), observe(c, want[done])) {
					same(t, fmt.Sprint("result ", done), observe(c, result), observe(c, want[done]))
				}
				done++
			}
			switch w.IntN(4) {
			case 0:
				replica.View()
			case 1:
				saved := save(t, replica.View())
				replica = oneOf(w, replica, new(raftfsm.FSM))
				must(t, restore(replica, saved))
			}
		}
		must(t, replica.Audit())
		same(t, "lease count", replica.View().LeaseCount(), straight.View().LeaseCount())
		same(t, "saved state", string(save(t, replica.View())), string(save(t, straight.View())))
	})
}
