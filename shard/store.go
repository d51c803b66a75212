package shard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/portd/portd/shard/internal/journal"
)

const (
	logFile     = "raft.db"
	journalFile = "journal"
)

// store is a replica's files: Raft's log and vote in a bolt file, the end of the
// log in a journal until that is full, and the latest snapshot.
type store struct {
	*raftboltdb.BoltStore
	dir       string
	snapshots snapshotStore
	disk      disk
	recent    recent
	appends   appends

	// appending guards the rest. A store that only reads has no journal.
	appending  sync.Mutex
	journal    *journal.Writer
	generation uint64
	record     []byte
	copy       *boltCopy // nil until the journal is nearly full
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
	s := &store{BoltStore: bolt, dir: dir, snapshots: snapshotStore{snapshots, filepath.Join(dir, snapshotsDir)}, disk: disk{dir: dir}}
	if err = s.readJournal(); err == nil && !readOnly {
		err = errors.Join(s.snapshots.removeUnfinished(""), s.openJournal())
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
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

// generationKey holds the generation of the journal, or nothing before there is one.
var generationKey = []byte("portd.journal")

// encodeGeneration adds a checksum. With a wrong one, the journal would seem empty.
func encodeGeneration(generation uint64) []byte {
	encoded := binary.BigEndian.AppendUint64(nil, generation)
	return binary.BigEndian.AppendUint32(encoded, crc32.Checksum(encoded, castagnoli))
}

func (s *store) journalPath() string { return filepath.Join(s.dir, journalFile) }

func (s *store) readJournal() error {
	if stored, err := s.Get(generationKey); err == nil {
		if _, err := binary.Decode(stored, binary.BigEndian, &s.generation); err != nil || !bytes.Equal(stored, encodeGeneration(s.generation)) {
			return damaged(filepath.Join(s.dir, logFile), errors.New("the journal's generation does not match its checksum"))
		}
	}
	records, err := journal.Read(s.journalPath(), s.generation)
	if s.generation == 0 && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return damaged(s.journalPath(), err)
	}
	for _, record := range records {
		logs, err := parseRecord(record)
		if err != nil {
			return damaged(s.journalPath(), err)
		}
		s.recent.add(logs)
	}
	return nil
}

// openJournal begins a new generation, so that nothing of a torn record is taken for part of a later one.
func (s *store) openJournal() (err error) {
	if s.generation == 0 {
		if err := journal.Create(s.journalPath()); err != nil {
			return err
		}
	}
	if s.journal, err = journal.OpenWriter(s.journalPath()); err != nil {
		return err
	}
	return s.flush()
}

// Close leaves the whole log in the bolt file, if the disk allows.
func (s *store) Close() (err error) {
	if s.journal != nil {
		if s.disk.trouble() == nil {
			err = s.flushUpTo(math.MaxUint64)
		}
		err = errors.Join(err, s.journal.Close())
	}
	return errors.Join(err, s.BoltStore.Close())
}

func (s *store) Set(key, value []byte) error {
	return s.disk.writeBolt(func() error { return s.BoltStore.Set(key, value) })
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
	return s.disk.writeBolt(func() error { return s.BoltStore.SetUint64(key, value) })
}

// markKey holds an index up to which the log is known to be committed.
var markKey = []byte("portd.applied")

func (s *store) setMark(index uint64) error { return s.setUint64(markKey, index) }

func (s *store) mark() uint64 {
	index, _ := s.GetUint64(markKey) // a missing key reads as 0
	return index
}
