package shard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"
)

// Replica is one replica of the group.
type Replica struct {
	ID raft.ServerID
	// Voter is false for a replica that only follows the log.
	Voter bool
}

// ID returns this replica's id.
func (s *Shard) ID() raft.ServerID { return s.id }

// Replicas returns the group as this replica last heard of it. The latest
// change may not be committed.
func (s *Shard) Replicas() []Replica {
	var replicas []Replica
	for _, server := range s.raft.GetConfiguration().Configuration().Servers {
		replicas = append(replicas, Replica{ID: server.ID, Voter: server.Suffrage == raft.Voter})
	}
	return replicas
}

func (s *Shard) voters() []raft.ServerID {
	var voters []raft.ServerID
	for _, replica := range s.Replicas() {
		if replica.Voter {
			voters = append(voters, replica.ID)
		}
	}
	return voters
}

// CommittedReplicas returns the group as a linearizable read would, or [ErrNotLeader].
func (s *Shard) CommittedReplicas(ctx context.Context) ([]Replica, error) {
	// Every change of this term is made and awaited under the lock, and those
	// of earlier terms were committed when the term settled.
	if !s.changing.TryRLock() {
		return nil, ErrNotLeader
	}
	defer s.changing.RUnlock()
	if _, err := s.Read(ctx); err != nil {
		return nil, err
	}
	return s.Replicas(), nil
}

// AddFollower adds a replica that does not vote, so that it can catch up
// without counting toward the quorum.
func (s *Shard) AddFollower(id raft.ServerID) error {
	return s.change(func() raft.Future { return s.raft.AddNonvoter(id, raft.ServerAddress(id), 0, 0) })
}

// Promote gives a replica a vote. It counts at once, so it should have caught up.
func (s *Shard) Promote(id raft.ServerID) error {
	return s.change(func() raft.Future { return s.raft.AddVoter(id, raft.ServerAddress(id), 0, 0) })
}

// Demote takes the vote from a replica other than the leader. It stays in the group as a follower.
func (s *Shard) Demote(id raft.ServerID) error {
	return s.change(func() raft.Future { return s.raft.DemoteVoter(id, 0, 0) })
}

// Remove takes a replica out of the group. Its id may come back only with its files.
func (s *Shard) Remove(id raft.ServerID) error {
	return s.change(func() raft.Future { return s.raft.RemoveServer(id, 0, 0) })
}

// LastHeardVoter returns the other voter that last accepted a message from this replica as leader, or "".
func (s *Shard) LastHeardVoter() (voter raft.ServerID) {
	var latest time.Time
	for _, r := range s.Replicas() {
		if at := s.transport.follower(r.ID).answeredAt; r.Voter && at.After(latest) {
			voter, latest = r.ID, at
		}
	}
	return voter
}

// HandOver asks a voter to take over as leader. No entry is in flight
// meanwhile, so no write ends with an unknown outcome because of it.
func (s *Shard) HandOver(to raft.ServerID) error {
	s.committing.Lock()
	defer s.committing.Unlock()
	return s.change(func() raft.Future { return s.raft.LeadershipTransferToServer(to, raft.ServerAddress(to)) })
}

func (s *Shard) change(start func() raft.Future) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if !s.Leading() {
		return ErrNotLeader
	}
	return classify(s.await(start()))
}

// classify sorts the errors of Raft's futures by whether the entry can be in a
// log, where the next leader would commit it.
func classify(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress), errors.Is(err, raft.ErrEnqueueTimeout):
		return ErrNotLeader
	default:
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
}

// Leader returns the replica that this one takes for the leader, or "".
func (s *Shard) Leader() raft.ServerID {
	if s.store.disk.trouble() != nil {
		return "" // Raft hears nothing while it waits for the disk
	}
	_, id := s.raft.LeaderWithID()
	return id
}

// Progress is how far a replica has come. Indexes are those of Raft's log.
type Progress struct {
	Term uint64
	// Stored is the last entry on disk, and Applied the last that a read shows.
	Stored, Applied uint64
}

// Progress returns how far this replica has come.
func (s *Shard) Progress() Progress {
	return Progress{Term: s.raft.CurrentTerm(), Stored: s.raft.LastIndex(), Applied: s.machine.applied.Load()}
}
