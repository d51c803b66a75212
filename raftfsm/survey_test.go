package raftfsm_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/raftfsm"
)

func TestSurveyCountsWhatTheViewHas(t *testing.T) {
	forSeeds(t, 10, func(t *testing.T, w *workload) {
		var fsm raftfsm.FSM
		fsm.Execute(wall, w.commands(300)...)
		fsm.Execute(wall, raftfsm.Txn{put("counted", "a", "", 0), put("counted", "b", "", 0)})
		view := fsm.View()
		census, err := raftfsm.Survey(bytes.NewReader(save(t, view)))
		must(t, err)
		same(t, "nodes, leases and records", []int{census.Nodes, census.Leases, census.Records["counted"]}, []int{view.NodeCount(), view.LeaseCount(), 2})
	})
}

// A backup that passes its check must also restore.
func TestSurveyRefusesWhatRestoreRefuses(t *testing.T) {
	forSeeds(t, 3, func(t *testing.T, w *workload) {
		var fsm raftfsm.FSM
		fsm.Execute(wall, w.commands(100)...)
		whole := save(t, fsm.View())
		for i := range len(whole) - crc32.Size {
			altered := slices.Clone(whole[:len(whole)-crc32.Size])
			altered[i] ^= 1
			altered = binary.LittleEndian.AppendUint32(altered, crc32.Checksum(altered, crc32.MakeTable(crc32.Castagnoli)))
			if _, err := raftfsm.Survey(bytes.NewReader(altered)); err == nil {
				must(t, restore(new(raftfsm.FSM), altered))
			}
		}
	})
}

func TestExtractHasAllThatRebuildTakes(t *testing.T) {
	forSeeds(t, 10, func(t *testing.T, w *workload) {
		var fsm raftfsm.FSM
		fsm.Execute(wall, w.commands(300)...)
		fsm.Execute(wall, raftfsm.Txn{{Record: raftfsm.Record{Kind: "set", Name: "ringing", Key: "its own"}, Alarm: new(time.Minute)}})
		whole := fsm.View()
		for _, key := range slices.Compact(slices.Sorted(whole.Keys())) {
			belongs := func(other string) bool { return other == key }
			extracted, err := raftfsm.Extract(bytes.NewReader(save(t, whole)), belongs)
			must(t, err)
			same(t, "the keys", slices.Compact(slices.Collect(extracted.Keys())), []string{key})
			same(t, "the shard of "+key, save(t, rebuild(t, belongs, 0, extracted).View()), save(t, rebuild(t, belongs, 0, whole).View()))
		}
	})
}
