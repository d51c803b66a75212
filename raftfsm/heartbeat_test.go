package raftfsm_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

func beat(sets ...string) raftfsm.Heartbeat { return raftfsm.Heartbeat{Node: "n1", Sets: sets} }

func nodeWithTTL(t *testing.T, ttl time.Duration) *raftfsm.PutNode {
	return putNode(t, api.Node{Name: "n1", HeartbeatTTL: api.Duration(ttl)})
}

func TestANodeIsReadyForTheSetsThatItHearsFrom(t *testing.T) {
	s := newScene(t)
	all, lapsed := api.Standing{Node: "n1", Ready: true}, api.Standing{Node: "n1", Lapsed: true}
	only := func(sets string) api.Standing { return api.Standing{Node: "n1", Ready: true, OnlySets: sets} }
	for _, step := range []struct {
		what    string
		seconds time.Duration
		command raftfsm.Command
		want    api.Standing
	}{
		{"registering", 0, nodeWithTTL(t, 10*time.Second), all},
		{"the first heartbeat for a", 4, beat("a"), all},
		{"the first for b", 4, beat("b"), all},
		{"a TTL since registering", 2, beat("a"), only("a,b")},
		{"a steady heartbeat", 4, beat("a"), only("a,b")},
		{"the silence of b", 4, beat("a"), only("a")},
		{"registering with another TTL", 0, nodeWithTTL(t, 20*time.Second), only("a")},
		{"less than that TTL", 19, raftfsm.Tick{}, only("a")},
		{"a heartbeat for all", 0, beat(), all},
		{"one for b beside it", 19, beat("b"), all},
		{"the end of the one for all", 1, raftfsm.Tick{}, only("b")},
		{"silence", 19, raftfsm.Tick{}, lapsed},
		{"registering while it has lapsed", 0, nodeWithTTL(t, 10*time.Second), lapsed},
		{"the return of a", 0, beat("a"), only("a")},
		{"dropping the TTL", 0, nodeWithTTL(t, 0), all},
		{"a heartbeat without a TTL", 60, beat("a"), all},
	} {
		before := s.View()
		for _, fsm := range []*raftfsm.FSM{restarted(t, &s.FSM), &s.FSM} {
			must(t, after(fsm, step.seconds*time.Second, step.command)[0].Err())
			must(t, fsm.Audit())
			view, topic := fsm.View(), raftfsm.StandingsTopic()
			same(t, "after "+step.what, view.Standing("n1"), step.want)
			same(t, "a new version after "+step.what, view.Version(topic) != before.Version(topic), step.want != before.Standing("n1"))
			same(t, "in a backup after "+step.what, rebuild(t, everyNode, 0, view).View().Standing("n1"), step.want)
		}
	}
}

func TestASteadyHeartbeatAllocatesOnlyItsAnswerAndChangesNoVersion(t *testing.T) {
	perEntry := 5 // the commands, their reader, the results, the interface that holds them, and the answer
	if portdtest.RaceEnabled() {
		perEntry++ // its instrumentation costs one
	}
	s := newScene(t)
	s.run(nodeWithTTL(t, 10*time.Second))
	after(&s.FSM, 10*time.Second, beat("a", "b"))
	version := s.Advisor().Version(raftfsm.NodesTopic(""))
	entry := &raft.Log{Data: raftfsm.NewEntry(raftfsm.LatestRules, wall, time.Second, encode(beat("b", "a")))}
	atMost(t, "allocations", int(testing.AllocsPerRun(30, func() { s.Apply(entry) })), perEntry)
	same(t, "the version of the nodes", s.Advisor().Version(raftfsm.NodesTopic("")), version)
}

func TestANodeHearsFromAtMostAThousandSets(t *testing.T) {
	s := newScene(t)
	s.run(nodeWithTTL(t, 10*time.Second))
	for i := range 1000 {
		must(t, s.Execute(wall, beat(fmt.Sprint("set-", i)))[0].Err())
	}
	same(t, "one more", codeOf(s.run(beat("set-0", "another"))), api.ErrInvalid)
	same(t, "one of those", codeOf(s.run(beat("set-0"))), "")
	after(&s.FSM, 10*time.Second, raftfsm.Tick{})
	same(t, "one more once they have lapsed", codeOf(s.run(beat("another"))), "")
}

// Replicas of the first release apply the same entries, and do not say why a node is not ready.
func TestUnderTheFirstRulesAnotherCauseIsNoNewVersion(t *testing.T) {
	for rules, want := range map[raftfsm.Rules]uint64{raftfsm.Rules1: 0, raftfsm.Rules2: 1} {
		var fsm raftfsm.FSM
		apply := func(elapsed time.Duration, command raftfsm.Command) {
			fsm.Apply(&raft.Log{Data: raftfsm.NewEntry(rules, wall, elapsed, encode(command))})
		}
		apply(0, putNode(t, api.Node{Name: "n1", Ready: new(false), HeartbeatTTL: api.Duration(time.Second)}))
		apply(time.Second, raftfsm.Tick{})
		same(t, "the standing while it is marked", fsm.View().Standing("n1"), api.Standing{Node: "n1", MarkedNotReady: true, Lapsed: true})
		before := fsm.View().Version(raftfsm.StandingsTopic())
		apply(0, nodeWithTTL(t, time.Second))
		same(t, "the standing", fsm.View().Standing("n1"), api.Standing{Node: "n1", Lapsed: true})
		same(t, fmt.Sprint("new versions under rules ", rules), fsm.View().Version(raftfsm.StandingsTopic())-before, want)
	}
}
