package shard

import (
	"errors"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/portd/portd/raftfsm"
)

// Salvaged is all that a stopped replica has of its group.
type Salvaged struct {
	State *raftfsm.View
	// Term and Index are those of its last entry, and 0 if it has none. Of
	// several replicas, the one with the highest term, and then index, has
	// every committed entry that any of them has.
	Term, Index uint64
}

// Salvage reads the files of a stopped replica, for when its group has lost its
// quorum for good. It applies the whole log, whose last entries may never have
// been committed, and changes nothing.
func Salvage(dir string) (Salvaged, error) {
	logger := hclog.NewNullLogger()
	if err := checkFiles(dir, logger); err != nil {
		return Salvaged{}, err
	}
	s, err := openFiles(dir, logger, true)
	if err != nil {
		return Salvaged{}, err
	}
	salvaged, err := s.salvage()
	return salvaged, errors.Join(err, s.Close())
}

func (s *store) salvage() (Salvaged, error) {
	last, lastErr := s.LastIndex()
	snapshot, snapshotErr := s.latestSnapshot()
	if err := errors.Join(lastErr, snapshotErr); err != nil {
		return Salvaged{}, err
	}
	m := machine{store: s}
	if err := m.load(last); err != nil {
		return Salvaged{}, err
	}
	if last <= snapshot.Index {
		return Salvaged{State: m.View(), Term: snapshot.Term, Index: snapshot.Index}, nil
	}
	var log raft.Log
	err := s.GetLog(last, &log)
	return Salvaged{State: m.View(), Term: log.Term, Index: last}, err
}
