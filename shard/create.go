package shard

import (
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/durable"
	"github.com/portd/portd/raftfsm"
)

// Create makes, in dir, the files of a founding replica of a new group. Each
// founder passes the same state, and the same voters in the same order. dir
// must not exist, and a crash leaves all of it or none.
func Create(dir string, state *raftfsm.FSM, voters ...raft.ServerID) error {
	if len(voters) == 0 {
		return errors.New("a new group needs a voter")
	}
	return create(dir, func(s *store) error { return s.found(state, voters) })
}

// CreateEmpty makes the files of a replica that waits for a leader to add it to
// its group. It must run under an id that the group has never had.
func CreateEmpty(dir string) error {
	return create(dir, func(*store) error { return nil })
}

func create(dir string, fill func(*store) error) error {
	staging := dir + ".new"
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := os.Mkdir(staging, 0o700); err != nil {
		return err
	}
	s, err := openFiles(staging, hclog.NewNullLogger(), false)
	if err != nil {
		return err
	}
	if err := errors.Join(fill(s), s.Close()); err != nil {
		return fmt.Errorf("create %s: %w", dir, err)
	}
	return durable.RenameDir(staging, dir)
}

// found stores state as the group's first snapshot, so that there is no moment
// at which the group serves without it.
func (s *store) found(state *raftfsm.FSM, voters []raft.ServerID) error {
	var group raft.Configuration
	for _, id := range voters {
		group.Servers = append(group.Servers, raft.Server{ID: id, Address: raft.ServerAddress(id)})
	}
	settings := raftSettings(voters[0])
	settings.Logger = hclog.NewNullLogger()
	_, transport := raft.NewInmemTransport("") // only spells addresses
	if err := raft.BootstrapCluster(settings, s, s, s.snapshots, transport, group); err != nil {
		return err
	}
	if err := raft.RecoverCluster(settings, state, s, s, s.snapshots, transport, group); err != nil {
		return err
	}
	return s.setMark(1) // so that the snapshot would be missed
}
