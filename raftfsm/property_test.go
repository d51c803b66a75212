package raftfsm_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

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
		if _, puts := withoutTeam(command).(*raftfsm.PutNode); puts && e.Code == api.ErrForbidden {
			seen.Field = "" // several may be at fault
		}
		return seen
	}
	switch c := withoutTeam(command).(type) {
	case *raftfsm.Allocate:
		seen.Lease = result.Lease(c.Node)
	case *raftfsm.Place:
		seen.Lease = result.Lease(c.Lease.Node)
	case *raftfsm.TakeBack:
		seen.Lease = result.Lease(c.Lease.Node)
	case *raftfsm.Renew:
		seen.Answer = result.Renewal()
	case raftfsm.Heartbeat:
		seen.Answer = result.Heartbeat()
	case *raftfsm.Sync:
		answer := result.Sync(c.Node)
		for i := range answer.Conflicts {
			answer.Conflicts[i].Error = &api.Error{Code: answer.Conflicts[i].Error.Code}
		}
		seen.Answer = answer
	}
	return seen
}

func TestAllocatorAgreesWithModel(t *testing.T) {
	forSeeds(t, 6, func(t *testing.T, w *workload) {
		var fsm raftfsm.FSM
		reached := map[string]bool{}
		for step := range 1000 {
			e := w.entry()
			for i, got := range e.applyTo(&fsm) {
				want := e.want[i]
				if len(got.Holders) == 1 && slices.Contains(want.Holders, got.Holders[0]) {
					want.Holders = got.Holders
				}
				same(t, fmt.Sprintf("step %d, %+v", step, e.commands[i]), got, want)
				if want.Code != "" {
					reached[string(want.Code)+string(want.Reason)] = true
				}
			}
			if err := fsm.Audit(); err != nil {
				t.Fatalf("step %d: %v", step, err)
			}
			if step%100 == 99 {
				must(t, restore(&fsm, save(t, fsm.View())))
			}
			if step%4 == 0 { // not always, as a View makes the next entry copy
				checkReads(t, fsm.View(), w.model)
			}
		}
		if kinds := map[bool]int{false: 9, true: 11}[w.hasTeams]; len(reached) != kinds {
			t.Errorf("the workload is too tame: of %d kinds of refusal it met %v", kinds, reached)
		}
	})
}

func checkReads(t *testing.T, view *raftfsm.View, m *model) {
	t.Helper()
	same(t, "leases", allLeases(view), m.shownLeases())
	same(t, "lease count", view.LeaseCount(), len(m.leases))
	same(t, "ranges version", view.RangesVersion(), m.ranges.Version)
	for _, team := range workloadTeams {
		same(t, "the status of "+team, view.TeamStatus(team), m.status(team))
	}
	same(t, "node names", slices.Collect(view.RealNodeNames()), slices.Sorted(maps.Keys(m.nodes)))
	for node := range view.Nodes("") {
		node.Version = ""
		same(t, "node "+node.Name, node, m.shownNode(node.Name))
		n, standing := m.nodes[node.Name], view.Standing(node.Name)
		for _, set := range []string{"lobby", "arena", "rare", "never heard"} {
			same(t, node.Name+" is ready for "+set, standing.ReadyFor(set), n.isReadyFor(set))
			same(t, node.Name+" lacks only a heartbeat for "+set, standing.LapsedFor(set) && !standing.MarkedNotReady, *n.spec.Ready && !n.isReadyFor(set))
		}
	}
	for _, node := range workloadNodes {
		held := m.holdings(node)
		for _, port := range numbersIn(neighbourhoods) {
			same(t, fmt.Sprintf("port %d of %s", port, node), view.Port(node, uint16(port)), m.portStatus(node, held, port))
		}
	}
}

// The clock stands still here, so that a renewal moves no deadline.
func TestChangedTellsWhetherTheStateChanged(t *testing.T) {
	forSeeds(t, 4, func(t *testing.T, w *workload) {
		var fsm raftfsm.FSM
		fsm.Execute(wall) // the first entry begins the history
		for step, command := range w.commands(600) {
			before := fsm.View()
			result := fsm.Execute(wall, command)[0]
			now, what := fsm.View(), fmt.Sprintf("step %d, %+v", step, command)

			want := result.Changed
			switch c := withoutTeam(command).(type) {
			case *raftfsm.Free:
				if misses := raftfsm.MissTopic(c.Node, c.ID); !want && c.Serial == nil && now.Version(misses) == before.Version(misses)+1 {
					same(t, what+": leases", allLeases(now), allLeases(before))
					same(t, what+": nodes", slices.Collect(now.Nodes("")), slices.Collect(before.Nodes("")))
					want = true
				}
			case *raftfsm.Allocate:
				for old := range before.Leases(api.LeaseFilter{Node: c.Node, ID: c.ID}, "", "") {
					want = result.Err() == nil && result.Lease(c.Node).TTL != old.TTL
				}
			case raftfsm.Heartbeat:
				continue // it is never Changed, though one for other sets than the last is stored
			case *raftfsm.PutNode:
				old, _ := before.Node(c.Node.Name)
				old.Node.Status, old.Node.Version = api.NodeStatus{}, ""
				_, hasTeam := command.(byTeam)
				disowns := old.Node.Team != "" && !hasTeam
				want = want && (disowns || !bytes.Equal(encode(c), encode(&raftfsm.PutNode{Node: old.Node})))
			}
			same(t, what+": whether the state changed", !bytes.Equal(save(t, before), save(t, now)), want)
			same(t, what+": changed although refused", result.Changed && result.Err() != nil, false)
		}
	})
}

func TestTimersFireAlikeWhereverRestoresFall(t *testing.T) {
	forSeeds(t, 6, func(t *testing.T, w *workload) {
		straight, replica := new(raftfsm.FSM), new(raftfsm.FSM)
		for step := range 400 {
			e := w.entry()
			same(t, fmt.Sprint("the results of entry ", step), e.applyTo(replica), e.applyTo(straight))
			same(t, "the next deadline", fmt.Sprint(replica.Advisor().NextDeadline()), fmt.Sprint(straight.Advisor().NextDeadline()))
			if w.IntN(4) == 0 {
				saved := save(t, replica.View())
				replica = oneOf(w, replica, new(raftfsm.FSM))
				must(t, restore(replica, saved))
			}
		}
		same(t, "saved state", string(save(t, replica.View())), string(save(t, straight.View())))
	})
}

func TestWallTimeDecidesNothing(t *testing.T) {
	forSeeds(t, 2, func(t *testing.T, w *workload) {
		var steady, jumpy raftfsm.FSM
		for range 300 {
			e := w.entry()
			e.applyTo(&steady)
			jumpy.Apply(&raft.Log{Data: raftfsm.NewEntry(raftfsm.LatestRules, wall.AddDate(w.IntN(200)-100, 0, 0), e.elapsed, encode(e.commands...))})
			leases := allLeases(jumpy.View())
			for i := range leases {
				leases[i].CreatedAt = wall
			}
			same(t, "leases", leases, allLeases(steady.View()))
			same(t, "nodes", slices.Collect(jumpy.View().Nodes("")), slices.Collect(steady.View().Nodes("")))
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
				same(t, fmt.Sprint("result ", done), observe(commands[done], result), observe(commands[done], want[done]))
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
