package shard

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/raftfsm"
)

const (
	defaultSnapshotBytes = 4 << 20
	// entryOverhead is roughly what the store adds to an entry.
	entryOverhead = 256
	snapshotRetry = 5 * time.Second
)

// machine is the state machine, with a measure of the log that it has applied
// since its last snapshot.
type machine struct {
	raftfsm.FSM

	// Apply adds to these; snapshotLoop takes away what a snapshot covers.
	bytes, entries atomic.Int64
	// threshold is the bytes that make a snapshot due.
	threshold atomic.Int64
	due       chan struct{}
}

func newMachine(snapshotBytes int64) *machine {
	m := &machine{due: make(chan struct{}, 1)}
	m.threshold.Store(cmp.Or(snapshotBytes, defaultSnapshotBytes))
	return m
}

func (m *machine) Apply(log *raft.Log) any {
	results := m.FSM.Apply(log)
	m.entries.Add(1)
	if m.bytes.Add(int64(len(log.Data))+entryOverhead) >= m.threshold.Load() {
		select {
		case m.due <- struct{}{}:
		default:
		}
	}
	return results
}

// StoreConfiguration makes Raft count a change of members as applied. Without
// it, Raft refuses to snapshot until another command follows one.
func (m *machine) StoreConfiguration(uint64, raft.Configuration) {}

// snapshotLoop takes a snapshot whenever the log has grown by the size of the
// last one. So a write pays a constant share of snapshots at any size of
// state, and the log stays within a small multiple of the state.
func (s *Shard) snapshotLoop() {
	least := s.machine.threshold.Load()
	for {
		s.machine.threshold.Store(max(least, s.store.snapshotSize()))
		select {
		case <-s.closing:
			return
		case <-s.machine.due:
		}
		if s.machine.bytes.Load() < s.machine.threshold.Load() {
			continue
		}
		if err := s.snapshot(); err != nil && !errors.Is(err, raft.ErrRaftShutdown) {
			s.config.Logger.Error("cannot take a snapshot; the log grows until one succeeds", "error", err)
			select {
			case <-s.closing:
			case <-time.After(snapshotRetry):
			}
		}
	}
}

func (s *Shard) snapshot() error {
	bytes, entries := s.machine.bytes.Load(), s.machine.entries.Load()
	// The log keeps one period's entries behind the snapshot, so that a
	// follower which is still installing the one before can carry on from it.
	settings := s.raft.ReloadableConfig()
	settings.TrailingLogs = uint64(entries)
	if err := s.raft.ReloadConfig(settings); err != nil {
		return err
	}
	if err := s.await(s.raft.Snapshot()); err != nil {
		return err
	}
	s.machine.bytes.Add(-bytes)
	s.machine.entries.Add(-entries)
	return nil
}
