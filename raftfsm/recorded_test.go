package raftfsm_test

import (
	"bytes"
	"compress/gzip"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// recordedEntry is a log entry, and what the version that recorded it made of it.
type recordedEntry struct {
	Data []byte
	// Syncs has the indexes of the commands that are syncs.
	Syncs   []int
	Results []string
	// State is the snapshot after the entry. Only some entries have one.
	State []byte
}

// replay describes each result, but for the wording of its message.
func (e *recordedEntry) replay(fsm *raftfsm.FSM) (described []string) {
	describe := func(err *api.Error) string { return fmt.Sprintln(err.Code, err.Field, err.Holder, err.Reason) }
	for i, result := range fsm.Apply(&raft.Log{Data: e.Data}).([]raftfsm.Result) {
		text := fmt.Sprintln(result.Changed)
		switch {
		case result.Err() != nil:
			text += describe(api.AsError(result.Err()))
		case result.HasLease():
			lease := result.Lease("")
			text += fmt.Sprint(lease.Serial)
			for _, p := range lease.Ports {
				text += fmt.Sprint(" ", p.HostPort)
			}
		case slices.Contains(e.Syncs, i):
			answer := result.Sync("")
			text += fmt.Sprintln(answer.Kept, answer.Freed, answer.Unreported, len(answer.Adopted))
			for _, conflict := range answer.Conflicts {
				text += conflict.ID + " " + describe(conflict.Error)
			}
		}
		described = append(described, text)
	}
	return described
}

func recordLog(t *testing.T, path string) {
	t.Helper()
	const entries, statesEvery = 600, 50
	var log []recordedEntry
	fsm, source := new(raftfsm.FSM), &blockWorkload{workload: newWorkload(*firstSeed)}
	for i := 1; i <= entries; i++ {
		e := source.entry()
		recorded := recordedEntry{Data: raftfsm.NewEntry(raftfsm.LatestRules, wall, e.elapsed, encode(e.commands...))}
		for index, command := range e.commands {
			if _, isSync := command.(*raftfsm.Sync); isSync {
				recorded.Syncs = append(recorded.Syncs, index)
			}
		}
		recorded.Results = recorded.replay(fsm)
		if i%statesEvery == 0 {
			recorded.State = save(t, fsm.View())
		}
		log = append(log, recorded)
	}
	var file bytes.Buffer
	zipped := gzip.NewWriter(&file)
	must(t, errors.Join(gob.NewEncoder(zipped).Encode(log), zipped.Close()))
	must(t, os.WriteFile(path, file.Bytes(), 0o600))
}

// The first release recorded this log. Its members apply the same entries beside
// newer ones, so every pick, refusal and state must come out as it did there.
func TestRecordedLogGivesTheSameResultsAndStates(t *testing.T) {
	const name = "log.v1.gz"
	path := filepath.Join("testdata", name)
	if _, err := os.Stat(path); *writeGolden && errors.Is(err, os.ErrNotExist) {
		recordLog(t, path)
	}
	zipped, err := gzip.NewReader(bytes.NewReader(golden(t, name)))
	must(t, err)
	var log []recordedEntry
	must(t, gob.NewDecoder(zipped).Decode(&log))

	var fsm raftfsm.FSM
	for i, recorded := range log {
		same(t, fmt.Sprint("the results of entry ", i), recorded.replay(&fsm), recorded.Results)
		if recorded.State == nil {
			continue
		}
		var want raftfsm.FSM
		must(t, restore(&want, recorded.State))
		same(t, fmt.Sprint("the state after entry ", i), save(t, fsm.View()), save(t, want.View()))
		must(t, fsm.Audit())
	}
}
