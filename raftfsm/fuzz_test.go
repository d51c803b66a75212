package raftfsm_test

import (
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/raftfsm"
)

// Both targets add the checksum themselves, which a fuzzer would never guess.

func FuzzApply(f *testing.F) {
	f.Add(encode(goldenCommands(f)...))
	for _, command := range append(goldenCommands(f), newWorkload(1).commands(60)...) {
		f.Add(encode(command))
	}
	start := golden(f, "snapshot.v1")
	f.Fuzz(func(t *testing.T, commands []byte) {
		entry := raftfsm.NewEntry(raftfsm.LatestRules, wall, 0, commands)
		if raftfsm.CheckEntry(entry) != nil {
			return
		}
		var fsm raftfsm.FSM
		must(t, restore(&fsm, start))
		for _, result := range fsm.Apply(&raft.Log{Data: entry}).([]raftfsm.Result) {
			if err := result.Err(); err != nil && result.Changed {
				t.Fatalf("a command changed the state and was refused: %v", err)
			}
		}
		checkSound(t, &fsm)
	})
}

func FuzzRestore(f *testing.F) {
	f.Add(unseal(golden(f, "snapshot.v1")))
	f.Add(unseal(golden(f, "rebuilt.v1")))
	f.Add(unseal(save(f, new(raftfsm.FSM).View())))
	later := goldenCommands(f)
	f.Fuzz(func(t *testing.T, content []byte) {
		var fsm raftfsm.FSM
		if restore(&fsm, seal(content)) != nil {
			return
		}
		fsm.Execute(wall, later...)
		checkSound(t, &fsm)
	})
}

// checkSound wants a state that survives a snapshot with its timers, and whose leases can be ended.
func checkSound(t *testing.T, fsm *raftfsm.FSM) {
	t.Helper()
	must(t, fsm.Audit())
	saved := save(t, fsm.View())
	var restored raftfsm.FSM
	must(t, restore(&restored, saved))
	same(t, "the state after a restore", string(save(t, restored.View())), string(saved))
	after(fsm, 10*time.Minute)
	after(&restored, 10*time.Minute)
	same(t, "the state once timers have fired", string(save(t, restored.View())), string(save(t, fsm.View())))

	for _, lease := range allLeases(fsm.View()) {
		if !fsm.Execute(wall, &raftfsm.Free{Node: lease.Node, ID: lease.ID, Serial: &lease.Serial})[0].Changed {
			t.Fatalf("%+v is listed, but cannot be freed", lease)
		}
	}
	must(t, fsm.Audit())
}
