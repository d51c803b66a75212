package raftfsm_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func everyNode(string) bool { return true }

func rebuild(t *testing.T, belongs func(string) bool, lastSerial uint64, saved ...*raftfsm.View) *raftfsm.FSM {
	t.Helper()
	fsm, err := raftfsm.Rebuild(saved, belongs, lastSerial)
	must(t, err)
	must(t, fsm.Audit())
	return fsm
}

func TestRebuildSplitsAndMergesShards(t *testing.T) {
	forSeeds(t, 10, func(t *testing.T, w *workload) {
		var original raftfsm.FSM
		original.Execute(wall, w.commands(300)...)
		saved := original.View()

		var parts []*raftfsm.View
		for _, node := range workloadNodes {
			part := rebuild(t, func(name string) bool { return name == node }, 0, saved).View()
			same(t, "the leases of "+node, allLeases(part), slices.Collect(saved.Leases(api.LeaseFilter{Node: node}, "", "")))
			parts = append(parts, part)
		}
		merged := rebuild(t, everyNode, 0, parts...)
		same(t, "the merged leases", allLeases(merged.View()), allLeases(saved))
		checkSound(t, merged)
		must(t, original.Audit()) // it shares no bitset with what was made of it
	})
}

func TestRebuildRefusesANodeInTwoShards(t *testing.T) {
	var saved raftfsm.FSM
	saved.Execute(wall, allocate(t, "a", api.Port{HostPort: 80}))
	if _, err := raftfsm.Rebuild([]*raftfsm.View{saved.View(), saved.View()}, everyNode, 0); err == nil {
		t.Error("n1 was taken from two shards")
	}
}

func TestRebuiltShardGrantsOnlyAfterResumeAndAboveEverySerial(t *testing.T) {
	kept, ended, fresh := allocate(t, "kept", api.Port{HostPort: 80}), allocate(t, "ended"), allocate(t, "fresh")
	var saved raftfsm.FSM
	saved.Execute(wall, kept, ended)

	for lastSerial, want := range map[uint64]uint64{0: 3, 1000: 1001} {
		// Through a snapshot, as after a restart.
		var fsm raftfsm.FSM
		must(t, restore(&fsm, save(t, rebuild(t, everyNode, lastSerial, saved.View()).View())))
		results := fsm.Execute(wall, fresh, kept, &raftfsm.Free{Node: "n1", ID: "ended"})
		if err := results[0].Err(); !errors.Is(err, api.ErrNeedsSync) {
			t.Errorf("a grant got %v, want needs_sync", err)
		}
		must(t, results[1].Err())
		same(t, "a free", results[2].Changed, true)

		results = fsm.Execute(wall, raftfsm.Resume{}, raftfsm.Resume{}, fresh)
		same(t, "two resumes", []bool{results[0].Changed, results[1].Changed}, []bool{true, false})
		must(t, results[2].Err())
		same(t, "the first serial", results[2].Lease("n1").Serial, want)
	}
}
