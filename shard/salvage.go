package shard

import (
	"errors"
	"slices"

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
	// Replicas has each replica that its snapshot or its log names.
	Replicas []raft.ServerID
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
	snapshot, snapshotErr := s.snapshots.latest()
	if err := errors.Join(lastErr, snapshotErr); err != nil {
		return Salvaged{}, err
	}
	m := machine{store: s}
	if err := m.load(last); err != nil {
		return Salvaged{}, err
	}
	salvaged := Salvaged{State: m.View(), Term: snapshot.Term, Index: snapshot.Index}
	salvaged.addReplicas(snapshot.Configuration)
	for index := snapshot.Index + 1; index <= last; index++ {
		var log raft.Log
		if err := s.GetLog(index, &log); err != nil {
			return Salvaged{}, err
		}
		salvaged.Term, salvaged.Index = log.Term, index
		if log.Type == raft.LogConfiguration {
			salvaged.addReplicas(raft.DecodeConfiguration(log.Data))
		}
	}
	return salvaged, nil
}

func (s *Salvaged) addReplicas(group raft.Configuration) {
	for _, server := range group.Servers {
		if !slices.Contains(s.Replicas, server.ID) {
			s.Replicas = append(s.Replicas, server.ID)
		}
	}
}
