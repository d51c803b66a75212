package raftfsm_test

import (
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// stoppable returns a scene with one owned lease, and the command that stops it.
func stoppable(t *testing.T, grace time.Duration) (*scene, raftfsm.Stop) {
	s, command := newScene(t), place("n1", "a", pick(0))
	s.run(putNode(t, api.Node{Name: "n1"}))
	result := s.run(command)
	return s, raftfsm.Stop{Node: "n1", ID: command.Lease.ID, Serial: result.Lease("n1").Serial, Grace: grace}
}

func TestStopEndsALeaseAfterItsGraceWhateverRenewsIt(t *testing.T) {
	s, stop := stoppable(t, time.Minute)
	version := s.View().LeaseVersion("n1")
	same(t, "stopped", s.run(stop).Changed, true)
	same(t, "stopping", allLeases(s.View())[0].Stopping, true)
	same(t, "a change to watch", s.View().LeaseVersion("n1") != version, true)

	for _, fsm := range []*raftfsm.FSM{restarted(t, &s.FSM), rebuild(t, everyNode, 0, s.View()), &s.FSM} {
		results := after(fsm, time.Minute-1, stop, &raftfsm.Renew{Node: "n1", IDs: []string{stop.ID}},
			report(t, api.SyncRequest{Node: "n1", Leases: allLeases(fsm.View())}))
		same(t, "a repeat", results[0].Changed, false)
		same(t, "its port before the end", fsm.View().Port("n1", 10).State, api.PortHeld)
		after(fsm, 1, raftfsm.Tick{})
		same(t, "leases", allLeases(fsm.View()), nil)
		same(t, "notices", len(slices.Collect(fsm.View().Ended(""))), 1)
		must(t, fsm.Audit())
	}
}

func TestStopWithoutGraceEndsALeaseAtOnce(t *testing.T) {
	s, stop := stoppable(t, 0)
	same(t, "stopped", s.run(stop).Changed, true)
	s.holds()
	same(t, "notices", len(slices.Collect(s.View().Ended(""))), 1)
}

func TestStopTouchesOnlyItsOwnGrant(t *testing.T) {
	s, stop := stoppable(t, 0)
	before := save(t, s.View())
	for _, other := range []raftfsm.Stop{
		{Node: "n2", ID: stop.ID, Serial: stop.Serial}, {Node: "n1", ID: "b", Serial: stop.Serial}, {Node: "n1", ID: stop.ID, Serial: stop.Serial + 1},
	} {
		same(t, "stopped", s.run(other).Changed, false)
	}
	same(t, "the state", save(t, s.View()), before)
}

func TestAStoppingLeaseThatIsFreedLeavesNoTimer(t *testing.T) {
	s, stop := stoppable(t, time.Minute)
	s.run(stop)
	s.free(stop.ID)
	_, pending := s.Advisor().NextDeadline()
	same(t, "a timer", pending, false)
}
