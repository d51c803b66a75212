package raftfsm_test

import (
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func TestStandingsTellOnlyOfWhatChanged(t *testing.T) {
	s := newScene(t)
	virtual := place("v1", "a", pick(0))
	virtual.Virtual = true
	beating := api.Node{Name: "n1", Address: "a", HeartbeatTTL: api.Duration(time.Minute)}
	cordoned := beating
	cordoned.Cordoned = true

	for _, step := range []struct {
		what    string
		elapsed time.Duration
		command raftfsm.Command
		want    []api.Standing
	}{
		{"a node that an allocate made", 0, allocate(t, "x", dynamic), nil},
		{"a virtual node", 0, virtual, nil},
		{"registering", 0, putNode(t, beating), []api.Standing{{Node: "n1", Address: "a", Ready: true}}},
		{"a lease", 0, allocate(t, "y", dynamic), nil},
		{"a cordon", 0, putNode(t, cordoned), nil},
		{"a heartbeat", 0, raftfsm.Heartbeat{Node: "n1"}, nil},
		{"silence", time.Minute, raftfsm.Tick{}, []api.Standing{{Node: "n1", Address: "a", Lapsed: true}}},
		{"a revival", 0, raftfsm.Heartbeat{Node: "n1"}, []api.Standing{{Node: "n1", Address: "a", Ready: true}}},
		{"another node", 0, putNode(t, api.Node{Name: "n2", Draining: true}), []api.Standing{{Node: "n2", Ready: true, Draining: true}}},
		{"excluding it", 0, putNode(t, api.Node{Name: "n2", ExcludeFromBalancers: true}), []api.Standing{{Node: "n2", Ready: true, ExcludeFromBalancers: true}}},
	} {
		since := s.View().Version(raftfsm.StandingsTopic())
		for _, fsm := range []*raftfsm.FSM{restarted(t, &s.FSM), &s.FSM} {
			wake := make(chan struct{}, 1)
			stop := fsm.Advisor().Notify(raftfsm.StandingsTopic(), wake)
			must(t, after(fsm, step.elapsed, step.command)[0].Err())
			stop()
			same(t, "after "+step.what, slices.Collect(fsm.View().Standings("", since)), step.want)
			same(t, "wake-ups after "+step.what, len(wake), len(step.want))
		}
	}

	since := s.View().Version(raftfsm.StandingsTopic())
	s.run(raftfsm.DeleteNode{Node: "n2"})
	same(t, "the version after a deletion", s.View().Version(raftfsm.StandingsTopic()), since+1)
	for _, view := range []*raftfsm.View{s.View(), rebuild(t, everyNode, 0, s.View()).View()} {
		same(t, "all", slices.Collect(view.Standings("", 0)), []api.Standing{{Node: "n1", Address: "a", Ready: true}})
	}
}

func TestANodesSetsAdmitOnlyTheirServers(t *testing.T) {
	for _, test := range []struct {
		sets     map[string]bool
		set      string
		admitted bool
	}{
		{nil, "lobby", true},
		{map[string]bool{"lobby": true}, "lobby", true},
		{map[string]bool{"lobby": true}, "arena", false},
		{map[string]bool{"lobby": false}, "lobby", false},
		{map[string]bool{}, "lobby", false},
		{map[string]bool{"lobby": true}, "", true},
	} {
		s, command := newScene(t), place("n1", "a", pick(0))
		s.run(putNode(t, api.Node{Name: "n1", Sets: test.sets}))
		offer := restarted(t, &s.FSM).Advisor().Offer(raftfsm.Demand{Ports: command.Lease.Ports, Set: test.set, Count: 1, Explain: true})
		command.Set = test.set
		got := []bool{len(offer.Real) == 1, offer.Obstacles[raftfsm.OtherSets] == 0, s.run(command).Changed}
		if slices.Contains(got, !test.admitted) {
			t.Errorf("a node for %v and the set %q: offered, unhindered and granted are %v, want %t", test.sets, test.set, got, test.admitted)
		}
	}
}

func TestStandingsSinceAVersionAreThoseThatDiffer(t *testing.T) {
	forSeeds(t, 2, func(t *testing.T, w *workload) {
		f := newFleet(t, w)
		for step := range 200 {
			before := f.fsm.View()
			since, unchanged := before.Version(raftfsm.StandingsTopic()), slices.Collect(before.Standings("", 0))
			for range 3 {
				after(f.fsm, w.duration(), f.command())
				now := slices.Collect(f.fsm.View().Standings("", 0))
				unchanged = slices.DeleteFunc(unchanged, func(s api.Standing) bool { return !slices.Contains(now, s) })
			}
			if step%20 == 0 {
				f.fsm = restarted(t, f.fsm)
			}
			from := oneOf(w, "", f.node())
			var want []api.Standing
			for standing := range f.fsm.View().Standings(from, 0) {
				if !slices.Contains(unchanged, standing) {
					want = append(want, standing)
				}
			}
			got := slices.Collect(f.fsm.View().Standings(from, since))
			same(t, "the standings that changed", got, want)
			same(t, "those of the earlier view", slices.Collect(before.Standings("", since)), nil)
		}
	})
}
