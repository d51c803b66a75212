package shard

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/raftfsm"
)

// Propose commits the commands, in order and in one entry, and returns their
// results. It fails with [ErrNotLeader], [ErrOverloaded] or, also when ctx ends
// first, [ErrOutcomeUnknown].
func (s *Shard) Propose(ctx context.Context, commands ...raftfsm.Command) ([]raftfsm.Result, error) {
	if s.raft.State() != raft.Leader || s.store.disk.trouble() != nil {
		return nil, ErrNotLeader
	}
	b, first, err := s.queue.add(commands)
	if err != nil {
		return nil, err
	}
	select {
	case <-b.done:
	case <-ctx.Done():
		return nil, errNoCommit
	}
	if b.err != nil {
		return nil, b.err
	}
	end := first + len(commands)
	return b.results[first:end:end], nil
}

var errNoCommit = fmt.Errorf("%w: no commit in time", ErrOutcomeUnknown)

// commitLoop is the group commit. One entry is in flight at a time. A batch is
// what arrived during the commit before it, so it grows with the load, and a
// lone request waits for nothing.
func (s *Shard) commitLoop() {
	defer close(s.drained)
	var lingerUntil time.Time
	for s.queue.wait() {
		s.linger(time.Until(lingerUntil))
		s.committing.Lock()
		hasTurn := s.config.Pacer.awaitTurn(s.queue.large)
		// Let the handlers that are ready to run join this batch.
		runtime.Gosched()
		b := s.queue.take()
		start := time.Now()
		b.results, b.err = s.commit(b, start)
		end := time.Now()
		lingerUntil = end.Add(lingerAfter(b.proposals, end.Sub(start)))
		if hasTurn {
			s.config.Pacer.endTurn()
		}
		s.committing.Unlock()
		close(b.done)
	}
}

func (s *Shard) commit(b *batch, start time.Time) ([]raftfsm.Result, error) {
	entry := raftfsm.NewEntry(s.config.Rules(), start, s.elapsed(start), b.commands)
	s.lastStamp.Store(&stamp{s.raft.CurrentTerm(), start})
	s.queue.recycle(b)

	future := s.raft.Apply(entry, 0)
	if err := future.Error(); err != nil {
		return nil, classify(err)
	}
	if s.config.OnCommit != nil {
		s.config.OnCommit(b.count, time.Since(start))
	}
	return future.Response().([]raftfsm.Result), nil
}
