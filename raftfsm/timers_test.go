package raftfsm_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func TestLeaseEndsAtItsDeadlineUnlessThatEntryRenewsIt(t *testing.T) {
	s := newScene(t)
	s.Execute(wall, withTTL(time.Second, allocate(t, "renewed", dynamic)), withTTL(time.Second, allocate(t, "left", dynamic)))
	after(&s.FSM, time.Second-1)
	s.holds(10, 11)
	after(&s.FSM, 1, &raftfsm.Renew{Node: "n1", IDs: []string{"renewed"}})
	s.holds(10)
}

func TestNodeIsForgottenAnHourAfterItsLastLease(t *testing.T) {
	s := newScene(t)
	s.Execute(wall, allocate(t, "a"), &raftfsm.Free{Node: "n1", ID: "a"})
	after(&s.FSM, time.Minute, allocate(t, "b", dynamic), &raftfsm.Free{Node: "n1", ID: "b", Busy: true})
	after(&s.FSM, time.Hour-1) // the end of the busy mark does not start the hour again
	same(t, "nodes just before", s.View().NodeCount(), 1)
	after(&s.FSM, 1)
	same(t, "nodes", s.View().NodeCount(), 0)
	_, pending := s.Advisor().NextDeadline()
	same(t, "a timer is left", pending, false)
}

func TestBurstOfDeadlinesTakesSeveralEntriesAndSurvivesRestores(t *testing.T) {
	const leases = 1200
	straight := new(raftfsm.FSM)
	straight.Execute(wall, raftfsm.SetRanges{
		Version: 1, Ranges: map[string]api.PortList{"default": {{First: 1, Last: leases}}}, Cooldowns: map[string]time.Duration{"default": time.Second},
	})
	for i := range leases {
		straight.Execute(wall, withTTL(time.Second, &raftfsm.Allocate{Node: fmt.Sprint("n", i%3), ID: fmt.Sprint(i), Ports: []api.Port{pick(0)}}))
	}
	replica := straight
	for i, want := range []int{700, 200, 0, 0, 0, 0} { // the later ones end the cooldowns
		replica = restarted(t, replica)
		after(straight, time.Second)
		after(replica, time.Second)
		same(t, fmt.Sprint("leases after entry ", i), straight.View().LeaseCount(), want)
		same(t, "saved state", string(save(t, replica.View())), string(save(t, straight.View())))
		must(t, straight.Audit())
	}
	remaining, _ := straight.Advisor().NextDeadline()
	same(t, "all that is left is to forget the nodes", remaining > 59*time.Minute, true)
}
