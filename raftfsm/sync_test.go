package raftfsm_test

import (
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func TestSyncLeavesNoTimerThatASnapshotLacks(t *testing.T) {
	// Not normalized: a lease in its own way is the one conflict that an unknown node can have.
	web := api.Port{PortPolicy: api.Static, Protocol: api.TCP, HostPort: 80}
	s := newScene(t)
	result := s.run(&raftfsm.Sync{Node: "n1", Leases: []api.Lease{{ID: "a", Ports: []api.Port{web, web}}}})
	same(t, "conflicts", len(result.Sync("n1").Conflicts), 1)
	checkSound(t, &s.FSM)
}
