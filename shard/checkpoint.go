package shard

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/raftfsm"
)

const (
	// A kept view pins the state as it was, so few are kept, and not for long.
	checkpointLife = time.Minute
	maxCheckpoints = 32
	checkpointPoll = 5 * time.Millisecond
)

// errCheckpointGone means that a replica skipped a checkpoint by way of a
// snapshot or a restart, or has let go of it.
var errCheckpointGone = errors.New("the replica does not have that checkpoint")

// Checkpoint commits an entry without commands, at which every replica keeps a
// view of its state for [Shard.ViewAt]. It returns the entry's index.
func (s *Shard) Checkpoint(ctx context.Context) (uint64, error) {
	if !s.Leading() {
		return 0, ErrNotLeader
	}
	future := s.raft.Apply(raftfsm.NewEntry(s.config.Rules(), time.Now(), 0, nil), electionTimeout)
	done := make(chan error, 1)
	go func() { done <- s.await(future) }()
	select {
	case <-ctx.Done():
		return 0, errNoCommit
	case err := <-done:
		if err != nil {
			return 0, classify(err)
		}
		return future.Index(), nil
	}
}

// ViewAt waits until this replica has applied a checkpoint, and returns its state there.
func (s *Shard) ViewAt(ctx context.Context, index uint64) (*raftfsm.View, error) {
	for s.machine.applied.Load() < index {
		if !s.pause(checkpointPoll) {
			return nil, errCheckpointGone
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return s.machine.checkpoints.find(index)
}

type checkpoints struct {
	mu    sync.Mutex
	views map[uint64]*raftfsm.View
}

func (c *checkpoints) keep(index uint64, view *raftfsm.View) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.views == nil {
		c.views = map[uint64]*raftfsm.View{}
	}
	if len(c.views) == maxCheckpoints {
		delete(c.views, slices.Min(slices.Collect(maps.Keys(c.views))))
	}
	c.views[index] = view
	time.AfterFunc(checkpointLife, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.views, index)
	})
}

func (c *checkpoints) find(index uint64) (*raftfsm.View, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if view := c.views[index]; view != nil {
		return view, nil
	}
	return nil, errCheckpointGone
}
