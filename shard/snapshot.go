package shard

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	defaultSnapshotBytes = 2 << 20
	// A byte of log takes several times as long to replay as a byte of snapshot to restore.
	snapshotToLog = 4
	// entryOverhead is roughly what the store adds to an entry.
	entryOverhead = 256
	snapshotRetry = 5 * time.Second
)

// growth measures the log since the last snapshot.
type growth struct {
	// Apply adds to these; a snapshot takes away what it covers.
	bytes, entries atomic.Int64
	// threshold is the bytes that make a snapshot due.
	threshold atomic.Int64
	due       chan struct{}
}

func (g *growth) add(entryBytes int) {
	g.entries.Add(1)
	g.bytes.Add(int64(entryBytes) + entryOverhead)
}

func (g *growth) isDue() bool { return g.bytes.Load() >= g.threshold.Load() }

// snapshotLoop takes a snapshot whenever the log has grown by a part of the
// last one's size. So a write pays a constant share of snapshots at any size of
// state, and the log, which a restart replays, stays in proportion to it.
func (s *Shard) snapshotLoop() {
	growth := &s.machine.growth
	for {
		growth.threshold.Store(max(cmp.Or(s.config.SnapshotBytes, defaultSnapshotBytes), s.store.snapshots.latestSize()/snapshotToLog))
		select {
		case <-s.closing.Done():
			return
		case <-growth.due:
			if !growth.isDue() {
				continue
			}
		case <-s.snapshotWanted:
			// An entry first, so that each such snapshot is past the one before.
			if _, err := s.Checkpoint(s.closing); err != nil {
				continue
			}
		}
		if err := s.snapshot(); err != nil && !errors.Is(err, raft.ErrRaftShutdown) {
			s.config.Logger.Error("cannot take a snapshot; the log grows until one succeeds", "error", err)
			s.pause(snapshotRetry)
		}
	}
}

func (s *Shard) snapshot() error {
	growth := &s.machine.growth
	bytes, entries := growth.bytes.Load(), growth.entries.Load()
	// The log keeps one period's entries behind the snapshot, so that a
	// follower which is still installing the one before can carry on from it.
	s.reconfigure(func(settings *raft.ReloadableConfig) { settings.TrailingLogs = uint64(entries) })
	if err := s.await(s.raft.Snapshot()); err != nil {
		return err
	}
	growth.bytes.Add(-bytes)
	growth.entries.Add(-entries)
	return nil
}
