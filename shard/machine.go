package shard

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/tick"
	"github.com/portd/portd/internal/wakeup"
	"github.com/portd/portd/raftfsm"
)

// markPeriod is how often a replica notes on disk how far it has applied.
const markPeriod = time.Second

var errReplaying = errors.New("the log is still being replayed")

// machine is the state machine as Raft sees it.
//
// Raft does not store what is committed. After a restart it would show only
// the last snapshot until a leader spoke, which in a minority is never. So a
// replica marks how far it has applied, and replays that far when it opens;
// machine then passes over those entries when Raft brings them again.
type machine struct {
	raftfsm.FSM
	store *store
	// history may be nil.
	history     History
	growth      growth
	checkpoints checkpoints

	// applied is the last command in the state, or the snapshot that it came from.
	applied atomic.Uint64
	// heard is the last entry that Raft has brought. Only Raft's goroutine uses it.
	heard uint64
}

// load restores the latest snapshot, and applies the log after it up to an index.
func (m *machine) load(upTo uint64) error {
	snapshot, err := m.store.snapshots.latest()
	if err != nil {
		return err
	}
	if snapshot.ID != "" {
		_, state, err := m.store.snapshots.Open(snapshot.ID)
		if err == nil {
			err = errors.Join(m.FSM.Restore(state), state.Close())
		}
		if err != nil {
			return damaged(m.store.snapshots.path(snapshot), err)
		}
	}
	m.restoreHistory()
	m.applied.Store(snapshot.Index)

	for index := snapshot.Index + 1; index <= upTo; index++ {
		var log raft.Log
		if err := m.store.GetLog(index, &log); err != nil {
			return damaged(filepath.Join(m.store.dir, logFile), fmt.Errorf("log entry %d: %w", index, err))
		}
		if log.Type == raft.LogCommand {
			m.FSM.Apply(&log)
			m.applied.Store(index)
		}
	}
	return nil
}

func (m *machine) Apply(log *raft.Log) any {
	m.heard = log.Index
	m.growth.add(len(log.Data))
	if log.Index <= m.applied.Load() {
		return nil
	}
	results := m.FSM.Apply(log).([]raftfsm.Result)
	if len(results) == 0 {
		m.checkpoints.keep(log.Index, m.View())
	}
	m.applied.Store(log.Index)
	if m.growth.isDue() {
		wakeup.Send(m.growth.due)
	}
	return results
}

// StoreConfiguration makes Raft count a change of replicas as applied. Without
// it, Raft refuses to snapshot until another command follows one.
func (m *machine) StoreConfiguration(index uint64, _ raft.Configuration) { m.heard = index }

// Snapshot refuses while the state is ahead of the index that Raft would file it under.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	if m.heard < m.applied.Load() {
		return nil, errReplaying
	}
	snapshot, err := m.FSM.Snapshot()
	if m.history != nil {
		snapshot = syncedSnapshot{snapshot, m.history}
	}
	return snapshot, err
}

// Restore takes a snapshot from the leader, which Raft has just stored.
func (m *machine) Restore(state io.ReadCloser) error {
	snapshot, err := m.store.snapshots.latest()
	if err != nil {
		return err
	}
	m.heard = 0 // not known until Raft brings the next entry
	if snapshot.Index <= m.applied.Load() {
		return nil // the state has all of it
	}
	if err := m.FSM.Restore(state); err != nil {
		return err
	}
	m.restoreHistory()
	m.applied.Store(snapshot.Index)
	return nil
}

// markLoop keeps the mark up to date. One that is behind costs only freshness.
func (s *Shard) markLoop() {
	for running := true; running; {
		running = s.pause(tick.Until(markPeriod))
		_ = s.store.setMark(s.machine.applied.Load()) // the disk reports its own failures
	}
}
