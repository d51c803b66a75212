package raftfsm_test

import (
	"fmt"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func reserving(holder string, ports ...uint16) *raftfsm.Reserve {
	return &raftfsm.Reserve{Holder: holder, Ports: ports}
}

func (s *scene) reserve(holder string, ports ...uint16) {
	s.Helper()
	result := s.run(reserving(holder, ports...))
	must(s, result.Err())
	same(s, "reserved", result.Changed, true)
}

// conflictOf returns the holder that an error is a port_conflict with.
func conflictOf(t testing.TB, err error) string {
	t.Helper()
	if err == nil || api.AsError(err).Code != api.ErrPortConflict {
		t.Fatalf("got %v, want a port_conflict", err)
	}
	return api.AsError(err).Holder
}

var everyWayToHold12 = []api.Port{
	{HostPort: 12}, {HostPort: 12, Protocol: api.UDP}, {HostPort: 12, Protocol: api.SCTP}, {HostPort: 12, Protocol: api.TCPUDP},
	{HostPort: 12, HostIP: "10.0.0.1"}, {HostPort: 11, Count: 3},
}

func TestAReservationHoldsInEveryProtocolOnPresentAndFutureNodes(t *testing.T) {
	s := newScene(t)
	s.run(putNode(t, api.Node{Name: "n1"}))
	s.reserve("service/a", 12)
	rebuilt := rebuild(t, everyNode, 0, s.View())
	rebuilt.Execute(wall, raftfsm.SetRanges{Version: 1, Ranges: map[string]api.PortList{"default": {{First: 10, Last: 20}}}}, raftfsm.Resume{})

	for _, fsm := range []*raftfsm.FSM{&s.FSM, restarted(t, &s.FSM), rebuilt} {
		for _, node := range []string{"n1", "future"} {
			for _, port := range everyWayToHold12 {
				result := after(fsm, 0, normalized(t, api.AllocateRequest{Node: node, ID: "x", Ports: []api.Port{port}}))[0]
				same(t, "the holder", conflictOf(t, result.Err()), "service/a")
			}
			same(t, "the lookup", fsm.View().Port(node, 12), api.PortStatus{State: api.PortHeld, Holders: []api.PortHolder{{Holder: "service/a"}}})
		}
		stored, _ := fsm.View().Node("n1")
		same(t, "the range", stored.Node.Status.Ranges["default"], api.RangeStatus{Size: 11, Used: 1, Free: 10})
		must(t, fsm.Audit())
	}
}

func TestPicksStepRoundAReservation(t *testing.T) {
	s := newScene(t)
	s.reserve("service/a", 10, 12, 16, 19, 20)
	s.ask("one", "11/UDP", api.Port{Protocol: api.UDP})
	s.ask("block", "13/TCP", api.Port{Count: 3})
	s.ask("addressed", "17/TCP", api.Port{HostIP: "10.0.0.1", Count: 2})
	s.ask("late", "range_exhausted full", dynamic)
	s.reserve("service/a", 20)
	s.ask("late", "19/TCP", dynamic)
}

func TestReserveIsRefusedWholeByAnyHolding(t *testing.T) {
	for _, port := range everyWayToHold12 {
		s := newScene(t)
		s.reserve("service/a", 30)
		s.reserve("service/b", 40)
		s.run(allocate(t, "lease", port))
		before := save(t, s.View())
		for contested, holder := range map[uint16]string{12: "lease", 40: "service/b"} {
			// As a follower's member gets it.
			results, err := raftfsm.ParseResults(raftfsm.AppendResults(nil, []raftfsm.Result{s.run(reserving("service/a", 5, contested))}))
			must(t, err)
			same(t, "the holder", conflictOf(t, results[0].Err()), holder)
			same(t, "the port", results[0].Contested(), contested)

			availability := s.Advisor().Availability("default", "service/a", []uint16{5, 30, contested})
			same(t, "the advice", availability.Conflict, api.AsError(results[0].Err()))
			same(t, "the advised port", availability.Contested, contested)
		}
		same(t, "the state", save(t, s.View()), before)
	}
}

func TestReserveReplacesItsHoldersNumbersAndLeavesEarlierViews(t *testing.T) {
	s := newScene(t)
	s.run(putNode(t, api.Node{Name: "n1"}))
	s.reserve("service/a", 10, 11)
	s.reserve("service/b", 15)
	earlier := s.View()
	s.reserve("service/a", 11, 12)
	s.holds(11, 12, 15)
	s.reserve("service/a")
	same(t, "reservations", s.View().Reservations(), map[string][]uint16{"service/b": {15}})

	same(t, "earlier reservations", earlier.Reservations(), map[string][]uint16{"service/a": {10, 11}, "service/b": {15}})
	stored, _ := earlier.Node("n1")
	same(t, "earlier use", stored.Node.Status.Ranges["default"].Used, 3)
}

func TestReserveNeedsItsGuardAHolderAndRealPorts(t *testing.T) {
	s := newScene(t)
	version := s.run(raftfsm.Txn{put("epoch", "service/", "", 0)}).Version
	before := save(t, s.View())
	late := s.run(&raftfsm.Reserve{Holder: "service/a", Ports: []uint16{10}, Guard: raftfsm.Record{Kind: "epoch", Name: "service/", Version: version + 1}})
	must(t, late.Err())
	same(t, "changed", late.Changed, false)
	same(t, "no holder is refused", codeOf(s.run(reserving("", 10))) != "", true)
	same(t, "port 0 is refused", codeOf(s.run(reserving("service/a", 0))) != "", true)
	same(t, "the state", save(t, s.View()), before)
}

func TestSyncCannotAdoptAReservedNumber(t *testing.T) {
	s := newScene(t)
	s.reserve("service/a", 12)
	result := s.run(report(t, api.SyncRequest{Node: "n1", Leases: []api.Lease{{ID: "x", Ports: []api.Port{{HostPort: 11, Count: 2}}}}}))
	same(t, "the holder", conflictOf(t, result.Sync("n1").Conflicts[0].Error), "service/a")
	same(t, "its other port", s.View().Port("n1", 11).State, api.PortBusy)
	s.reserve("service/a")
	s.holds()
}

func TestAReleaseMakesRoomForWaiters(t *testing.T) {
	s := newScene(t)
	s.reserve("service/a", 12)
	waiter, room := raftfsm.Retry{Allocate: allocate(t, "x", api.Port{HostPort: 12})}, s.View().Version(raftfsm.RoomTopic("n1"))
	same(t, "before", codeOf(s.run(waiter)), api.ErrPortConflict)
	s.reserve("service/a")
	same(t, "a change to wake for", s.View().Version(raftfsm.RoomTopic("n1")) != room, true)
	same(t, "granted", s.run(waiter).Changed, true)
}

func TestAvailabilityIsWhatEveryNodeCouldPick(t *testing.T) {
	s := newScene(t)
	s.run(putNode(t, api.Node{Name: "n2", Reserved: "14-15"}))
	s.ask("first", "10/SCTP", api.Port{Protocol: api.SCTP, HostIP: "10.0.0.1"})
	s.ask("busy", "20/TCP", api.Port{HostPort: 20})
	s.run(&raftfsm.Free{Node: "n1", ID: "busy", Busy: true})
	s.reserve("service/a", 17)
	same(t, "the availability", s.Advisor().Availability("default", "service/b", []uint16{14, 20}), raftfsm.Availability{Range: parsed("10-20"), Free: parsed("11-13,16,18-19")})
	same(t, "an unknown range", s.Advisor().Availability("none", "service/b", nil).Invalid.Code, api.ErrInvalid)
	same(t, "after a restore", rebuild(t, everyNode, 0, s.View()).Advisor().Availability("default", "service/b", nil).NeedsSync.Code, api.ErrNeedsSync)
}

// A replica that has just restarted reads all its nodes, so it knows nothing that is out of date.
func TestAvailabilityAndReserveDoNotDependOnEarlierQuestions(t *testing.T) {
	forSeeds(t, 4, func(t *testing.T, w *workload) {
		var fsm raftfsm.FSM
		granted := map[bool]int{}
		for step := range 400 {
			w.entry().applyTo(&fsm)
			fresh, what := restarted(t, &fsm), fmt.Sprint("step ", step)
			reserve := reserving(oneOf(w, "service/a", "service/b"), uint16(w.portNumber()))
			same(t, what+": the digest", fsm.View().EligibleDigest(), fresh.View().EligibleDigest())
			if step%2 == 0 {
				same(t, what+": the availability", fsm.Advisor().Availability("default", reserve.Holder, reserve.Ports), fresh.Advisor().Availability("default", reserve.Holder, reserve.Ports))
				continue
			}
			got, want := fsm.Execute(wall, reserve)[0], fresh.Execute(wall, reserve)[0]
			same(t, what+": the result", observe(reserve, got), observe(reserve, want))
			same(t, what+": the reservations", fsm.View().Reservations(), fresh.View().Reservations())
			granted[got.Changed]++
		}
		same(t, "whether some were granted and some refused", len(granted), 2)
	})
}

func TestEligibleDigestFollowsTheBackendsOfEachPolicy(t *testing.T) {
	s := newScene(t)
	for _, step := range []struct {
		name           string
		node           api.Node
		cluster, local bool // whether the digest changes
	}{
		{"no address", api.Node{}, false, false},
		{"an address", api.Node{Address: "a"}, true, true},
		{"another", api.Node{Address: "b"}, true, true},
		{"a cordon", api.Node{Address: "b", Cordoned: true}, false, false},
		{"not ready", api.Node{Address: "b", Ready: new(false)}, true, false},
		{"draining", api.Node{Address: "b", Draining: true}, false, true},
	} {
		before := s.View().EligibleDigest()
		step.node.Name = "n1"
		s.run(putNode(t, step.node))
		now := s.View().EligibleDigest()
		same(t, step.name, []bool{now.Cluster != before.Cluster, now.Local != before.Local}, []bool{step.cluster, step.local})
	}
	same(t, "without backends", s.View().EligibleDigest(), raftfsm.EligibleDigest{})
}

// The shards of a backup are saved at different instants.
func TestRebuildKeepsTheReservationsThatNothingContests(t *testing.T) {
	early, late := newScene(t), newScene(t)
	early.reserve("service/a", 10, 11, 12)
	late.reserve("service/b", 12, 13)
	late.ask("lease", "11/TCP", api.Port{HostPort: 11})
	same(t, "reservations", rebuild(t, everyNode, 0, early.View(), late.View()).View().Reservations(),
		map[string][]uint16{"service/a": {10, 12}, "service/b": {13}})
}
