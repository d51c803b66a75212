package raftfsm_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func onlyTeam(t testing.TB, version uint64, team api.Team) raftfsm.SetTeams {
	t.Helper()
	must(t, team.Normalize())
	return raftfsm.SetTeams{Version: version, Teams: []api.Team{team}}
}

func TestNodePortsCountOnEveryNodeButThoseOfOtherTeams(t *testing.T) {
	s := newScene(t)
	red := api.Team{Name: "red", Ranges: []string{"default"}, Names: []string{"red-*"}, PortsPerNode: new(3)}
	keeping := func(kept int, ports ...uint16) *raftfsm.Reserve {
		return &raftfsm.Reserve{Holder: "service/red-web", Ports: ports, Kept: kept}
	}
	blue := api.Team{Name: "blue", Ranges: []string{"default"}}
	withBlue := func(version uint64, team api.Team) raftfsm.SetTeams {
		return raftfsm.SetTeams{Version: version, Teams: append(onlyTeam(t, 0, blue).Teams, onlyTeam(t, 0, team).Teams...)}
	}
	allocateOn := func(node, id string) raftfsm.Command {
		return normalized(t, api.AllocateRequest{Node: node, ID: id, Ports: []api.Port{dynamic}})
	}
	renamed := red
	renamed.Names = nil
	for _, step := range []struct {
		what    string
		command raftfsm.Command
		want    api.Code
		ports   int
	}{
		{"a second node", putNode(t, api.Node{Name: "n2"}), "", 0},
		{"a service before its team", keeping(1, 80), "", 0},
		{"the team", withBlue(1, red), "", 1},
		{"a lease", as("red", 0, allocate(t, "a", dynamic)), "", 3},
		{"two more node ports", keeping(3, 80, 81, 82), api.ErrQuotaExceeded, 3},
		{"one more", keeping(2, 80, 81), "", 5},
		{"another lease", as("red", 0, allocate(t, "b", dynamic)), api.ErrQuotaExceeded, 5},
		{"a number beside the one that it replaces", keeping(2, 80, 81, 82), "", 7},
		{"the release of that", keeping(0, 80, 82), "", 5},
		{"a node that another team allocates on", as("blue", 0, allocateOn("n3", "b")), "", 5},
		{"a node that another team registers", as("blue", 0, putNode(t, api.Node{Name: "n4"})), "", 5},
		{"an admin's write of that", putNode(t, api.Node{Name: "n4"}), "", 7},
		{"a node that the team registers", as("red", 0, putNode(t, api.Node{Name: "n5"})), "", 9},
		{"a lease on the other team's node", as("red", 0, allocateOn("n3", "r")), "", 12},
		{"its end", as("red", 0, &raftfsm.Free{Node: "n3", ID: "r"}), "", 9},
		{"a lease without a team on a new node", allocateOn("n6", "a"), "", 11},
		{"the deletion of that", raftfsm.DeleteNode{Node: "n6", Force: true}, "", 9},
		{"the deletion of the team's node", raftfsm.DeleteNode{Node: "n5"}, "", 7},
		{"other names", withBlue(2, renamed), "", 1},
	} {
		for _, fsm := range []*raftfsm.FSM{restarted(t, &s.FSM), &s.FSM} {
			same(t, step.what, codeOf(fsm.Execute(wall, step.command)[0]), step.want)
			same(t, "the ports after "+step.what, fsm.View().TeamStatus("red").Ports, step.ports)
			must(t, fsm.Audit())
		}
	}
}

func TestRebuildKeepsWhatTeamsHold(t *testing.T) {
	forSeeds(t, 3, func(t *testing.T, w *workload) {
		var original raftfsm.FSM
		w.hasTeams = true
		original.Execute(wall, w.commands(400)...)
		saved := original.View()
		rebuilt := rebuild(t, everyNode, 0, saved)
		rebuilt.Execute(wall, w.model.teams)
		must(t, rebuilt.Audit())
		same(t, "the leases", allLeases(rebuilt.View()), allLeases(saved))
		for _, team := range workloadTeams {
			same(t, "the status of "+team, rebuilt.View().TeamStatus(team), w.model.status(team))
		}
	})
}

func TestATeamsGrantAllocatesOnlyItsLease(t *testing.T) {
	const grants, perEntry = 100, 4
	s := newScene(t)
	s.Execute(wall, onlyTeam(t, 1, api.Team{Name: "red", Ranges: []string{"default"}, PortsPerNode: new(2)}), as("red", 0, allocate(t, "resident", dynamic)))
	var commands []raftfsm.Command
	for i := range grants {
		id := fmt.Sprint("match-", i)
		commands = append(commands, as("red", 5, allocate(t, id, dynamic)), as("red", 0, &raftfsm.Free{Node: "n1", ID: id}))
	}
	entry := &raft.Log{Data: raftfsm.NewEntry(raftfsm.LatestRules, wall, 0, encode(commands...))}
	allocations := testing.AllocsPerRun(20, func() {
		for _, result := range s.Apply(entry).([]raftfsm.Result) {
			if !result.Changed {
				t.Fatalf("a command did nothing: %v", result.Err())
			}
		}
	})
	if allocations > grants+perEntry {
		t.Errorf("%d grants and frees made %v allocations, want at most %d", grants, allocations, grants+perEntry)
	}
}

// BenchmarkGrantBesideLeases shows that a quota costs the same however many leases the node has.
func BenchmarkGrantBesideLeases(b *testing.B) {
	for _, team := range []string{"", "red"} {
		for _, residents := range []int{10, 10_000} {
			b.Run(fmt.Sprintf("team=%s/leases=%d", team, residents), func(b *testing.B) {
				var fsm raftfsm.FSM
				fsm.Execute(wall, raftfsm.SetRanges{Version: 1, Ranges: map[string]api.PortList{"default": {{First: 10_000, Last: 30_000}}}},
					onlyTeam(b, 1, api.Team{Name: "red", Ranges: []string{"default"}, PortsPerNode: new(20_000)}))
				for i := range residents {
					fsm.Execute(wall, as(team, 0, allocate(b, fmt.Sprint("resident-", i), dynamic)))
				}
				commands := encode(as(team, 0, allocate(b, "a", dynamic)), as(team, 0, &raftfsm.Free{Node: "n1", ID: "a"}))
				entry := &raft.Log{Data: raftfsm.NewEntry(raftfsm.LatestRules, wall, 0, commands)}
				for b.Loop() {
					fsm.Apply(entry)
				}
			})
		}
	}
}
