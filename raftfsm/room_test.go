package raftfsm_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func TestRoomSinceTellsOfEachCause(t *testing.T) {
	s := newScene(t)
	node := api.Node{
		Name: "n1", Labels: api.Labels{"zone": "a"}, Sets: map[string]bool{"lobby": true, "arena": true, "closed": false},
		Capacity: new(2), HeartbeatTTL: api.Duration(time.Hour),
	}
	cordoned := node
	cordoned.Cordoned = true
	virtual := place("v1", "a", pick(0))
	virtual.Virtual = true
	var (
		nowhere    = raftfsm.RoomChanges{}
		everywhere = raftfsm.RoomChanges{Everywhere: true}
		onN1       = raftfsm.RoomChanges{Nodes: []raftfsm.NodeRoom{{Node: "n1", Labels: node.Labels, Sets: []string{"arena", "lobby"}}}}
	)
	type commands = []raftfsm.Command
	free := func(id string) *raftfsm.Free { return &raftfsm.Free{Node: "n1", ID: id} }
	reserve := func(ports ...uint16) commands { return commands{&raftfsm.Reserve{Holder: "web", Ports: ports}} }

	for _, step := range []struct {
		what     string
		elapsed  time.Duration
		commands commands
		want     raftfsm.RoomChanges
	}{
		{"a cordoned node", 0, commands{putNode(t, cordoned)}, nowhere},
		{"an uncordon", 0, commands{putNode(t, node)}, onN1},
		{"grants", 0, commands{allocate(t, "a", dynamic), allocate(t, "b", dynamic)}, nowhere},
		{"a stop", 0, commands{raftfsm.Stop{Node: "n1", ID: "a", Serial: 1}}, onN1},
		{"a stop with grace", 0, commands{raftfsm.Stop{Node: "n1", ID: "b", Serial: 2, Grace: time.Second}}, nowhere},
		{"an expiry", time.Second, nil, onN1},
		{"more grants", 0, commands{allocate(t, "a", dynamic), allocate(t, "b", dynamic)}, nowhere},
		{"a free whose slot is taken again", 0, commands{free("a"), allocate(t, "a", dynamic)}, nowhere},
		{"two frees", 0, commands{free("a"), &raftfsm.Free{Node: "n1", ID: "b", Busy: true}}, onN1},
		{"the end of a busy mark", 5 * time.Minute, nil, onN1},
		{"a sync that frees", 0, commands{allocate(t, "a", dynamic), report(t, api.SyncRequest{Node: "n1", UpToSerial: 99})}, onN1},
		{"a missed heartbeat", time.Hour, nil, nowhere},
		{"a revival", 0, commands{raftfsm.Heartbeat{Node: "n1"}}, onN1},
		{"a free on a virtual node", 0, commands{virtual, &raftfsm.Free{Node: "v1", ID: virtual.Lease.ID}}, nowhere},
		{"a reservation", 0, reserve(10), nowhere},
		{"one that grows", 0, reserve(10, 11), nowhere},
		{"one that swaps a number", 0, reserve(10, 12), everywhere},
		{"its end", 0, reserve(), everywhere},
		{"new ranges", 0, commands{raftfsm.SetRanges{Version: 9}}, everywhere},
		{"a deletion", 0, commands{raftfsm.DeleteNode{Node: "n1"}}, nowhere},
	} {
		version := s.Advisor().Version(raftfsm.RoomTopic(""))
		for _, fsm := range []*raftfsm.FSM{restarted(t, &s.FSM), &s.FSM} {
			for _, result := range after(fsm, step.elapsed, step.commands...) {
				must(t, result.Err())
			}
			step.want.Version = fsm.Advisor().Version(raftfsm.RoomTopic(""))
			same(t, "after "+step.what, fsm.Advisor().RoomSince(version), step.want)
		}
	}

	version := s.Advisor().Version(raftfsm.RoomTopic(""))
	same(t, "since before a snapshot", restarted(t, &s.FSM).Advisor().RoomSince(version-1), raftfsm.RoomChanges{Version: version, Everywhere: true})
	same(t, "since the version of a replica that is further on", s.Advisor().RoomSince(version+1), raftfsm.RoomChanges{Version: version})
}

func TestRoomSinceInAShardFromABackup(t *testing.T) {
	s := newScene(t)
	s.Execute(wall, putNode(t, api.Node{Name: "n1"}), &raftfsm.Reserve{Holder: "web", Ports: []uint16{80}})
	fsm := rebuild(t, everyNode, 0, s.View())
	for _, step := range []struct {
		what    string
		command raftfsm.Command
		want    raftfsm.RoomChanges
	}{
		{"the end of a saved reservation", &raftfsm.Reserve{Holder: "web"}, raftfsm.RoomChanges{Version: 1, Everywhere: true}},
		{"a node that needs a sync", putNode(t, api.Node{Name: "n2"}), raftfsm.RoomChanges{Version: 2}},
		{"a sync", report(t, api.SyncRequest{Node: "n1", Complete: true}), raftfsm.RoomChanges{Version: 3, Nodes: []raftfsm.NodeRoom{{Node: "n1", AnySet: true}}}},
		{"a resume", raftfsm.Resume{}, raftfsm.RoomChanges{Version: 4, Everywhere: true}},
	} {
		fsm.Execute(wall, step.command)
		same(t, "after "+step.what, fsm.Advisor().RoomSince(step.want.Version-1), step.want)
	}
}

// hasUnlikePicks reports whether a grant could let a demand fit, which is no room.
func hasUnlikePicks(demand raftfsm.Demand) bool {
	picks := slices.DeleteFunc(slices.Clone(demand.Ports), func(p api.Port) bool { return !p.PortPolicy.Picks() })
	return slices.ContainsFunc(picks, func(p api.Port) bool { return p.Count != picks[0].Count })
}

// fitting returns, for each demand, the real nodes on which it fits.
func fitting(fsm *raftfsm.FSM, demands []raftfsm.Demand) []map[string]bool {
	fits := make([]map[string]bool, len(demands))
	for i, demand := range demands {
		fits[i] = map[string]bool{}
		for _, candidate := range fsm.OfferOfEveryNode(demand).Real {
			fits[i][candidate.Node] = true
		}
	}
	return fits
}

// The version comes from one replica, and another answers, which is now and then restored from a snapshot.
func TestNoDemandStartsToFitUnreported(t *testing.T) {
	forSeeds(t, 2, func(t *testing.T, w *workload) {
		f, reported := newFleet(t, w), 0
		var demands []raftfsm.Demand
		for len(demands) < 10 {
			if demand := f.demand(); !hasUnlikePicks(demand) {
				demands = append(demands, demand)
			}
		}
		replica, wake := restarted(t, f.fsm), make(chan struct{}, 1)
		for step := range 300 {
			if step == 200 {
				f.restoreFromBackup()
				replica = restarted(t, f.fsm)
			}
			version, before := f.fsm.Advisor().Version(raftfsm.RoomTopic("")), fitting(f.fsm, demands)
			stop := replica.Advisor().Notify(raftfsm.RoomTopic(""), wake)
			for range oneOf(w, 1, 1, 5) {
				elapsed, commands := f.entry()
				after(f.fsm, elapsed, commands...)
				if w.IntN(40) == 0 {
					must(t, restore(replica, save(t, f.fsm.View())))
				} else {
					after(replica, elapsed, commands...)
				}
			}
			stop()
			woken := len(wake) > 0
			if woken {
				<-wake
			}

			changes, listed := replica.Advisor().RoomSince(version), map[string]raftfsm.NodeRoom{}
			same(t, "the version", changes.Version, f.fsm.Advisor().Version(raftfsm.RoomTopic("")))
			open := fitting(f.fsm, []raftfsm.Demand{{}})[0]
			for _, room := range changes.Nodes {
				listed[room.Node] = room
				same(t, room.Node+" takes placements", open[room.Node] || f.fsm.View().Standing(room.Node).Team != "", true)
			}
			same(t, "distinct nodes", len(listed), len(changes.Nodes))

			for i, now := range fitting(f.fsm, demands) {
				demand := demands[i]
				for node := range now {
					if before[i][node] {
						continue
					}
					room, told := listed[node]
					told = told && room.Labels.Match(demand.Selector) && (demand.Set == "" || room.AnySet ||
						slices.ContainsFunc(room.Sets, func(pattern string) bool { return matchesPattern(pattern, demand.Set) }))
					same(t, fmt.Sprintf("step %d: told that %+v fits on %s", step, demand, node), woken && (told || changes.Everywhere), true)
					if told {
						reported++
					}
				}
			}
		}
		if reported < 50 {
			t.Errorf("the workload is too tame: a demand started to fit on a listed node only %d times", reported)
		}
	})
}
