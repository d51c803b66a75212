package shard

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/portd/portd/raftfsm"
)

// checkFiles reads the whole log before Raft does, which would panic on damage.
// It opens the file read-only, because to open it for writing bolt walks it on
// a goroutine whose panic cannot be caught.
func checkFiles(dir string, logger hclog.Logger) (err error) {
	path := filepath.Join(dir, logFile)
	if _, err := os.Stat(path); err != nil {
		return damaged(path, err)
	}

	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(path, fmt.Errorf("its pages are unreadable: %v", cause))
		}
	}()
	s, err := openFiles(dir, logger, true)
	if err != nil {
		return damaged(path, err)
	}
	err = s.checkLog()
	if err = errors.Join(err, s.Close()); err != nil {
		return damaged(path, err)
	}
	return nil
}

func (s *store) checkLog() error {
	first, firstErr := s.FirstIndex()
	last, lastErr := s.LastIndex()
	snapshot, snapshotErr := s.latestSnapshot()
	if err := errors.Join(firstErr, lastErr, snapshotErr); err != nil {
		return err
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

// checkSnapshot says why the latest snapshot cannot be restored, if it cannot.
func (s *store) checkSnapshot() error {
	latest, err := s.latestSnapshot()
	if err != nil || latest.ID == "" {
		return err
	}
	path := filepath.Join(s.dir, "snapshots", latest.ID)
	_, state, err := s.snapshots.Open(latest.ID)
	if err != nil {
		return damaged(path, err)
	}
	if err := errors.Join(new(raftfsm.FSM).Restore(state), state.Close()); err != nil {
		return damaged(path, err)
	}
	return nil
}

func damaged(path string, cause error) error {
	if errors.Is(cause, raftfsm.ErrNewerFormat) || errors.Is(cause, os.ErrPermission) {
		return fmt.Errorf("%s: %w", path, cause)
	}
	return fmt.Errorf("%s is damaged: %w; to start without it could hand out a port twice", path, cause)
}
