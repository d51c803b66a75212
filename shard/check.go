package shard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/portd/portd/raftfsm"
)

// checkFiles reads the whole log before Raft does, which would panic on damage.
// It opens the file read-only, because to open it for writing bolt walks it on
// a goroutine whose panic cannot be caught.
func checkFiles(dir string, logger hclog.Logger) error {
	path := filepath.Join(dir, logFile)
	return survivePanic(path, func() error {
		if err := checkPages(path); err != nil {
			return damaged(path, err)
		}
		s, err := openFiles(dir, logger, true)
		if err != nil {
			return err
		}
		return errors.Join(s.check(), s.Close())
	})
}

func (s *store) check() error {
	snapshot, err := s.snapshots.latest()
	if err == nil && snapshot.ID != "" {
		err = s.snapshots.check(snapshot)
	}
	if err != nil {
		return damaged(s.snapshots.path(snapshot), err)
	}
	if err := s.checkLog(snapshot); err != nil {
		return damaged(filepath.Join(s.dir, logFile), err)
	}
	return nil
}

// survivePanic reports as damage what bolt reports by a panic or a bad address.
func survivePanic(path string, read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(path, fmt.Errorf("its pages are unreadable: %v", cause))
		}
	}()
	return read()
}

// checkPages visits every key, which a search by index would not.
func checkPages(path string) error {
	db, err := bbolt.Open(path, 0, boltOptions(true))
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if err := checkFrame(path, tx); err != nil {
			return err
		}
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			var previous []byte
			return bucket.ForEach(func(key, _ []byte) error {
				if bytes.Compare(key, previous) <= 0 {
					return errors.New("its keys are out of order")
				}
				previous = key
				return nil
			})
		})
	})
}

// A bolt file starts with two meta pages, written in turn. Each has a page
// header, then its fields, then their FNV-1a sum.
const metaStart, metaEnd = 16, 72

// checkFrame refuses two kinds of damage that bolt passes over, and with them
// the latest writes: a file cut short, and one bad meta page. A crash does not
// cause the latter, since the page's content lies within one sector.
func checkFrame(path string, tx *bbolt.Tx) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.ReadAt(make([]byte, 1), tx.Size()-1); err != nil {
		return fmt.Errorf("it is cut short: %w", err)
	}
	for page := range 2 {
		meta := make([]byte, metaEnd+8)
		if _, err := file.ReadAt(meta, int64(page*tx.DB().Info().PageSize)); err != nil {
			return err
		}
		sum := fnv.New64a()
		sum.Write(meta[metaStart:metaEnd])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[metaEnd:]) {
			return fmt.Errorf("meta page %d does not match its checksum", page)
		}
	}
	return nil
}

func (s *store) checkLog(snapshot *raft.SnapshotMeta) error {
	first, firstErr := s.FirstIndex()
	last, lastErr := s.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil {
		return err
	}
	if snapshot.ID == "" && last == 0 && s.mark() == 0 {
		return nil // a new replica, which no leader has reached yet
	}
	if snapshot.ID == "" {
		return errors.New("the snapshot that it continues is missing, or its meta.json is unreadable")
	}
	for index := max(min(first, snapshot.Index+1), 1); index <= last; index++ {
		var log raft.Log
		err := s.GetLog(index, &log)
		switch {
		case errors.Is(err, raft.ErrLogNotFound) && index <= snapshot.Index:
			continue // a follower that installs a snapshot skips what it covers
		case errors.Is(err, raft.ErrLogNotFound):
			err = errors.New("it is missing, and no readable snapshot covers it")
		case err == nil && log.Type == raft.LogCommand:
			err = raftfsm.CheckEntry(log.Data)
		}
		if err != nil {
			return fmt.Errorf("log entry %d: %w", index, err)
		}
	}
	return nil
}

func damaged(path string, cause error) error {
	if errors.Is(cause, raftfsm.ErrNewerFormat) || errors.Is(cause, os.ErrPermission) {
		return fmt.Errorf("%s: %w", path, cause)
	}
	return fmt.Errorf("%s is damaged: %w; to start without it could hand out a port twice", path, cause)
}
