package raftfsm_test

import (
	"errors"
	"slices"
	"testing"
	"time"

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

func TestRebuildRestartsTTLsAndKeepsWhatIsLeftOfMarks(t *testing.T) {
	s := newScene(t)
	s.Execute(wall, putNode(t, api.Node{Name: "n1", HeartbeatTTL: api.Duration(5 * time.Minute)}),
		withTTL(5*time.Minute, allocate(t, "timed", dynamic)), allocate(t, "busy", dynamic), &raftfsm.Free{Node: "n1", ID: "busy", Busy: true})
	after(&s.FSM, 4*time.Minute)

	fsm := restarted(t, rebuild(t, everyNode, 0, s.View()))
	for _, step := range []struct {
		elapsed time.Duration
		port    api.PortState
		alive   bool
	}{{time.Minute - 1, api.PortBusy, true}, {1, api.PortFree, true}, {4*time.Minute - 1, api.PortFree, true}, {1, api.PortFree, false}} {
		after(fsm, step.elapsed)
		node, _ := fsm.View().Node("n1")
		same(t, "the port, the lease and the node",
			[]any{fsm.View().Port("n1", 11).State, fsm.View().LeaseCount() == 1, node.Node.Status.Ready}, []any{step.port, step.alive, step.alive})
	}
}

func TestRebuildMovesRecordsByKeyAndReusesNoVersion(t *testing.T) {
	keyed := func(name, key string) raftfsm.Write {
		return raftfsm.Write{Record: raftfsm.Record{Kind: "set", Name: name, Key: key}}
	}
	var first, second raftfsm.FSM
	first.Execute(wall, raftfsm.Txn{keyed("a", "here"), keyed("b", "elsewhere"), keyed("c", "")})
	second.Execute(wall, raftfsm.Txn{keyed("d", "here")})

	fsm := rebuild(t, func(key string) bool { return key != "elsewhere" }, 0, first.View(), second.View())
	same(t, "records", slices.Collect(fsm.View().Records("set", "")), []raftfsm.Record{first.View().Record("set", "a"), second.View().Record("set", "d")})
	same(t, "the next version", fsm.Execute(wall, raftfsm.Txn{keyed("e", "here")})[0].Version, 4)
}

func TestCompleteSyncLetsOnlyItsNodeGrant(t *testing.T) {
	fsm := rebuild(t, everyNode, 0)
	grants := func() (codes []api.Code) {
		for _, node := range workloadNodes {
			codes = append(codes, codeOf(restarted(t, fsm).Execute(wall, &raftfsm.Allocate{Node: node, ID: "a"})[0]))
		}
		return codes
	}
	fsm.Execute(wall, report(t, api.SyncRequest{Node: "n1", Leases: []api.Lease{{ID: "found", Ports: []api.Port{{HostPort: 80}}}}}))
	same(t, "after a partial sync", grants(), []api.Code{api.ErrNeedsSync, api.ErrNeedsSync})
	results := fsm.Execute(wall, &raftfsm.Renew{Node: "n1"}, raftfsm.Heartbeat{Node: "n1"})
	same(t, "renewal and heartbeat say so", results[0].Renewal().NeedsSync && results[1].Heartbeat().NeedsSync, true)

	fsm.Execute(wall, report(t, api.SyncRequest{Node: "n2", Complete: true}))
	same(t, "after a complete one, of a node without leases", grants(), []api.Code{api.ErrNeedsSync, ""})
}
