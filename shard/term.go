package shard

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// terms tells who is interested when this replica starts and stops leading.
type terms struct {
	mu sync.Mutex
	// current ends with the term that this replica leads. It is nil before the first.
	current context.Context
	// begun is closed, and replaced, when a term begins.
	begun chan struct{}
}

func (t *terms) begin(term context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.begun)
	t.current, t.begun = term, make(chan struct{})
}

func (t *terms) load() (current context.Context, begun <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.current, t.begun
}

// Term returns a context that ends when this replica stops leading, or
// [ErrNotLeader]. It is for waking up, and no proof of leadership.
func (s *Shard) Term() (context.Context, error) {
	if term, _ := s.terms.load(); term != nil && term.Err() == nil && s.Leading() {
		return term, nil
	}
	return nil, ErrNotLeader
}

// AwaitTerm is Term, but waits for this replica to lead, until it closes or ctx ends.
func (s *Shard) AwaitTerm(ctx context.Context) (context.Context, error) {
	for {
		term, begun := s.terms.load()
		if term != nil && term.Err() == nil {
			return term, nil
		}
		select {
		case <-begun:
		case <-ctx.Done():
			return nil, ErrNotLeader
		case <-s.closing.Done():
			return nil, ErrNotLeader
		}
	}
}

// Lifetime returns a context that ends when the replica is being closed.
func (s *Shard) Lifetime() context.Context { return s.closing }

// Leading reports whether this replica takes itself for the leader, and has
// applied all that earlier leaders committed.
func (s *Shard) Leading() bool {
	return s.leadsIn(s.settledTerm.Load()) && s.store.disk.trouble() == nil
}

func (s *Shard) leadsIn(term uint64) bool {
	return s.raft.State() == raft.Leader && s.raft.CurrentTerm() == term
}

// leadershipLoop settles each term that this replica wins, and sees it out.
func (s *Shard) leadershipLoop() {
	for s.awaitHint() {
		for term := s.raft.CurrentTerm(); s.settle(term); term = s.raft.CurrentTerm() {
			ctx, end := context.WithCancel(s.closing)
			s.terms.begin(ctx)
			s.workers.Go(func() { s.tickLoop(ctx) })
			for s.leadsIn(term) {
				if !s.awaitHint() {
					break
				}
			}
			end()
		}
	}
}

// awaitHint waits for Raft's hint that leadership has changed, of which it keeps
// only the latest. It returns false if the replica closes first.
func (s *Shard) awaitHint() bool {
	select {
	case <-s.closing.Done():
		return false
	case <-s.raft.LeaderCh():
		return true
	}
}

// settle reports whether this replica leads in a term, once it has committed in it.
func (s *Shard) settle(term uint64) bool {
	for began := time.Now(); s.leadsIn(term) && s.closing.Err() == nil; s.pause(resendPause) {
		err := s.await(s.raft.Barrier(0))
		if err == nil && s.leadsIn(term) {
			if s.config.OnLead != nil {
				s.config.OnLead(s.machine.View())
			}
			s.settledTerm.Store(term)
			s.config.Logger.Debug("leading", "term", term)
			return true
		}
		if errors.Is(err, raft.ErrLeadershipTransferInProgress) && time.Since(began) > 4*electionTimeout {
			s.config.OnFailure(ErrStuck) // no transfer starts before a term has settled
			break
		}
	}
	return false
}
