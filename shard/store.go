package shard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"runtime"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

const (
	logFile = "raft.db"
	// compactionStep is the most entries that one transaction deletes, since
	// appends wait for it.
	compactionStep = 1024
)

// store is a replica's files: Raft's log and vote in a bolt file, and its
// latest snapshot.
//
// Bolt checksums only its own two meta pages, so each stored entry carries a
// checksum in its Extensions, which Raft never sees.
type store struct {
	*raftboltdb.BoltStore
	dir       string
	snapshots *raft.FileSnapshotStore
	disk      disk
}

// openStore opens the files in dir, having checked every entry of the log.
func openStore(dir string, logger hclog.Logger) (s *store, err error) {
	if err := checkFiles(dir, logger); err != nil {
		return nil, err
	}
	err = survivePanic(filepath.Join(dir, logFile), func() error {
		s, err = openFiles(dir, logger, false)
		return err
	})
	return s, err
}

func openFiles(dir string, logger hclog.Logger, readOnly bool) (*store, error) {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, logger)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, logFile)
	bolt, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: boltOptions(readOnly)})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return &store{BoltStore: bolt, dir: dir, snapshots: snapshots, disk: disk{path: path}}, nil
}

func boltOptions(readOnly bool) *bbolt.Options {
	return &bbolt.Options{
		ReadOnly: readOnly,
		Timeout:  time.Second, // for the file lock; the default is to wait for ever
		// The free list is rebuilt at the start, not written with every commit.
		NoFreelistSync: true,
		FreelistType:   bbolt.FreelistMapType,
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(log *raft.Log) []byte {
	header := binary.BigEndian.AppendUint64(make([]byte, 0, 17), log.Index)
	header = binary.BigEndian.AppendUint64(header, log.Term)
	header = append(header, byte(log.Type))
	sum := crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, log.Data)
	return binary.BigEndian.AppendUint32(header[:0], sum)
}

func (s *store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *store) StoreLogs(logs []*raft.Log) error {
	summed := make([]*raft.Log, len(logs))
	for i, log := range logs {
		stored := *log
		stored.Extensions = checksum(log)
		summed[i] = &stored
	}
	return s.disk.write(func() error { return s.BoltStore.StoreLogs(summed) })
}

func (s *store) GetLog(index uint64, log *raft.Log) error {
	if err := s.BoltStore.GetLog(index, log); err != nil {
		return err
	}
	if log.Index != index || string(log.Extensions) != string(checksum(log)) {
		return errors.New("it does not match its checksum")
	}
	log.Extensions = nil
	return nil
}

// DeleteRange removes the head of the log in steps, oldest first. A tail, which
// Raft removes on a conflict, goes in one step: a crash must not leave a hole.
func (s *store) DeleteRange(first, last uint64) error {
	end, err := s.LastIndex()
	if err != nil {
		return err
	}
	for ; last < end && first+compactionStep <= last; first += compactionStep {
		if err := s.deleteRange(first, first+compactionStep-1); err != nil {
			return err
		}
	}
	return s.deleteRange(first, last)
}

func (s *store) deleteRange(first, last uint64) error {
	return s.disk.write(func() error { return s.BoltStore.DeleteRange(first, last) })
}

func (s *store) Set(key, value []byte) error {
	return s.disk.write(func() error { return s.BoltStore.Set(key, value) })
}

// SetUint64 stores Raft's term or vote. If that fails Raft panics, which would
// bury the cause and cut off the other shards' requests. Once the failure has
// been reported, it ends Raft's goroutine instead.
func (s *store) SetUint64(key []byte, value uint64) error {
	err := s.setUint64(key, value)
	if err != nil && s.disk.onFailure != nil {
		runtime.Goexit()
	}
	return err
}

func (s *store) setUint64(key []byte, value uint64) error {
	if stored, _ := s.GetUint64(key); stored == value { // a missing key reads as 0
		return nil
	}
	return s.disk.write(func() error { return s.BoltStore.SetUint64(key, value) })
}

// markKey holds an index up to which the log is known to be committed.
var markKey = []byte("portd.applied")

func (s *store) setMark(index uint64) error { return s.setUint64(markKey, index) }

func (s *store) mark() uint64 {
	index, _ := s.GetUint64(markKey) // a missing key reads as 0
	return index
}

func (s *store) snapshotPath(snapshot *raft.SnapshotMeta) string {
	return filepath.Join(s.dir, "snapshots", snapshot.ID)
}

// latestSnapshot returns a zero description if there is none.
func (s *store) latestSnapshot() (*raft.SnapshotMeta, error) {
	snapshots, err := s.snapshots.List()
	if err != nil || len(snapshots) == 0 {
		return &raft.SnapshotMeta{}, err
	}
	return snapshots[0], nil
}

// snapshotSize returns the bytes of the latest snapshot, or 0 if it cannot tell.
func (s *store) snapshotSize() int64 {
	latest, _ := s.latestSnapshot()
	return latest.Size
}
