package raftfsm_test

import (
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

var halfCoreAndGi = api.Amounts{MilliCPU: 500, MemoryBytes: 1 << 30}

func placeWith(requests api.Amounts, name string) *raftfsm.Place {
	command := place("n1", name, pick(0))
	command.Requests = requests
	return command
}

func requestedOn(fsm *raftfsm.FSM) api.Resources {
	stored, _ := fsm.View().Node("n1")
	return stored.Node.Status.Requested
}

func TestANodeTakesRequestsWhileTheyFitInEachResourceThatItGives(t *testing.T) {
	const ports = 11
	for _, test := range []struct {
		has      api.Resources
		requests api.Amounts
		room     int
		obstacle raftfsm.Obstacle
	}{
		{api.Resources{}, halfCoreAndGi, ports, raftfsm.PortsNotFree},
		{api.Resources{CPU: "1"}, halfCoreAndGi, 2, raftfsm.CPUNotFree},
		{api.Resources{CPU: "4", Memory: "3.5Gi"}, halfCoreAndGi, 3, raftfsm.MemoryNotFree},
		{api.Resources{CPU: "0"}, halfCoreAndGi, 0, raftfsm.CPUNotFree},
		{api.Resources{CPU: "0", Memory: "0"}, api.Amounts{}, ports, raftfsm.PortsNotFree},
	} {
		s := newScene(t)
		s.run(putNode(t, api.Node{Name: "n1", Resources: test.has}))
		demand := raftfsm.Demand{Ports: []api.Port{pick(0)}, Requests: test.requests, Count: 1, Explain: true}
		offered, granted := 0, 0
		for _, candidate := range s.Advisor().Offer(demand).Real {
			offered += candidate.Room
		}
		for s.run(placeWith(test.requests, matchID(granted))).Changed {
			granted++
		}
		same(t, "offered and granted", []int{offered, granted}, []int{test.room, test.room})
		same(t, "obstacles", s.Advisor().Offer(demand).Obstacles, map[raftfsm.Obstacle]int{test.obstacle: 1})
	}
}

func TestRequestsCountThroughAStopASnapshotABackupAndASync(t *testing.T) {
	s := newScene(t)
	s.run(putNode(t, api.Node{Name: "n1", Resources: api.Resources{CPU: "4"}}))
	s.run(placeWith(halfCoreAndGi, "saved"))
	s.run(raftfsm.Stop{Node: "n1", ID: "placement/saved", Serial: 1, Grace: time.Minute})
	restored := rebuild(t, everyNode, 0, s.View())
	same(t, "in a backup", requestedOn(restored), api.Resources{CPU: "500m", Memory: "1Gi"})

	s.run(placeWith(halfCoreAndGi, "later"))
	restored.Execute(wall, report(t, api.SyncRequest{Node: "n1", Leases: allLeases(s.View())}))
	for _, fsm := range []*raftfsm.FSM{restored, restarted(t, &s.FSM), &s.FSM} {
		same(t, "with both", requestedOn(fsm), api.Resources{CPU: "1", Memory: "2Gi"})
		after(fsm, time.Minute, &raftfsm.Free{Node: "n1", ID: "placement/later"})
		same(t, "once they have ended", requestedOn(fsm), api.Resources{CPU: "0", Memory: "0"})
	}
}

func TestTakeBackReplacesAStoppingLeaseOnANodeThatTakesNothing(t *testing.T) {
	s := newScene(t)
	s.run(putNode(t, api.Node{Name: "n1"}))
	s.run(placeWith(halfCoreAndGi, "a"))
	s.run(raftfsm.Stop{Node: "n1", ID: "placement/a", Serial: 1, Grace: time.Second})
	s.run(putNode(t, api.Node{Name: "n1", Ready: new(false), Draining: true, Capacity: new(0), Reserved: "10", Resources: api.Resources{CPU: "0"}}))
	back := &raftfsm.TakeBack{Lease: place("n1", "a", pick(10)).Lease, Requests: halfCoreAndGi, Guard: put("fence", "f", "", 1).Record}
	same(t, "under a guard that fails", s.run(back).Changed, false)

	back.Guard.Version = 0
	same(t, "granted", s.run(back).Changed, true)
	after(&s.FSM, time.Minute, raftfsm.Tick{})
	owned, _ := s.View().Owned("n1", "placement/a")
	same(t, "the serial, after the grace of the first", owned.Lease.Serial, 2)
	same(t, "requested", requestedOn(&s.FSM), halfCoreAndGi.Resources())
	s.holds(10)

	s.run(&raftfsm.Reserve{Holder: "service/web", Ports: []uint16{11}})
	back.Lease.Ports = []api.Port{pick(10), pick(11)}
	same(t, "the holder in the way", observe(back, s.run(back)).Holders, []string{"service/web"})
	back.Lease.Ports = []api.Port{pick(0)}
	same(t, "without a number", codeOf(s.run(back)), api.ErrInvalid)
	s.holds(10, 11)
}
