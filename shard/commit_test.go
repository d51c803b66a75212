package shard_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// stalled is a replica that is held inside its first commit, so that
// proposals pile up behind it.
type stalled struct {
	*replica
	resume    func()
	proposers sync.WaitGroup
	// entrySizes has those of the first two entries, after which the clock may tick. It is safe to
	// read once the proposers are done.
	entrySizes []int
}

func stall(t *testing.T) *stalled {
	t.Helper()
	return stallOn(t, free("nothing"))
}

func stallOn(t *testing.T, first raftfsm.Command) *stalled {
	t.Helper()
	held, resumed := make(chan struct{}), make(chan struct{})
	s := &stalled{resume: sync.OnceFunc(func() { close(resumed) })}
	s.replica = lead(t, shard.Config{OnCommit: func(commands int, _ time.Duration) {
		if len(s.entrySizes) < 2 {
			s.entrySizes = append(s.entrySizes, commands)
		}
		if len(s.entrySizes) == 1 {
			close(held)
			<-resumed
		}
	}})
	t.Cleanup(s.finish)
	s.enqueue(first)
	<-held
	return s
}

func (s *stalled) finish() {
	s.resume()
	s.proposers.Wait()
}

// proposal is a context that tells when Propose, having queued its commands,
// starts to wait on it.
type proposal struct {
	context.Context
	settle func()

	results []raftfsm.Result
	err     error
}

func (p *proposal) Done() <-chan struct{} {
	p.settle()
	return p.Context.Done()
}

// enqueue returns once the commands are queued or refused. The proposal has
// its answer after finish.
func (s *stalled) enqueue(commands ...raftfsm.Command) *proposal {
	settled := make(chan struct{})
	p := &proposal{Context: context.Background(), settle: sync.OnceFunc(func() { close(settled) })}
	s.proposers.Go(func() {
		defer p.settle()
		p.results, p.err = s.Propose(p, commands...)
	})
	<-settled
	return p
}

func TestWaitingProposalsShareAnEntryAndKeepTheirResults(t *testing.T) {
	s := stall(t)
	var proposals []*proposal
	for i := range 100 {
		id := fmt.Sprint("match-", i)
		proposals = append(proposals, s.enqueue(allocate(id), free(id)))
	}
	s.finish()

	for i, p := range proposals {
		must(t, p.err)
		if len(p.results) != 2 || p.results[0].Lease("n1").ID != fmt.Sprint("match-", i) || !p.results[1].Changed {
			t.Errorf("proposal %d got %+v, want its own grant and free", i, p.results)
		}
	}
	if want := []int{1, 200}; !slices.Equal(s.entrySizes, want) {
		t.Errorf("the entries held %v commands, want %v", s.entrySizes, want)
	}
}

func TestFullQueueRefusesAndAppliesNothing(t *testing.T) {
	s := stall(t)
	bulk := strings.Repeat("x", 128<<10)
	var proposals []*proposal
	for i := range 100 {
		proposals = append(proposals, s.enqueue(raftfsm.Txn{{Record: raftfsm.Record{Kind: "bulk", Name: fmt.Sprint(i), Value: bulk}}}))
	}
	s.finish()

	must(t, proposals[0].err)
	wantError(t, "the last proposal", proposals[len(proposals)-1].err, shard.ErrOverloaded)
	s.commit(allocate("after-the-rush"))
	view := s.read()
	for i, p := range proposals {
		applied := view.Record("bulk", fmt.Sprint(i)).Version != 0
		if applied != (p.err == nil) || !applied && !errors.Is(p.err, shard.ErrOverloaded) {
			t.Errorf("proposal %d: applied = %t, error %v", i, applied, p.err)
		}
	}
}

func TestRenewalsPassAFullQueueAndGoFirst(t *testing.T) {
	s := stallOn(t, allocate("a"))
	bulk := func(i int) raftfsm.Command {
		return raftfsm.Txn{{Record: raftfsm.Record{Kind: "bulk", Name: fmt.Sprint(i), Value: strings.Repeat("x", 256<<10)}}}
	}
	s.enqueue(bulk(0))
	freed := s.enqueue(free("a"))
	for i := range 20 {
		s.enqueue(bulk(i + 1))
	}
	renew := &raftfsm.Renew{Node: "n1", IDs: []string{"a"}}
	urgent, mixed := s.enqueue(renew, raftfsm.Heartbeat{Node: "n1"}), s.enqueue(renew, allocate("b"))
	s.finish()

	must(t, errors.Join(freed.err, urgent.err))
	if renewed := urgent.results[0].Renewal().Renewed; renewed != 1 || !freed.results[0].Changed {
		t.Errorf("renewed %d, want the lease that a free ahead in the queue then ends", renewed)
	}
	wantError(t, "an allocate beside a renewal", mixed.err, shard.ErrOverloaded)
}

func TestProposalThatIsGivenUpHasAnUnknownOutcome(t *testing.T) {
	s := stall(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := s.Propose(&proposal{Context: ctx, settle: cancel}, allocate("late"))
	wantError(t, "Propose", err, shard.ErrOutcomeUnknown)
	s.finish()
	eventually(t, "it is applied all the same", func() bool { return s.Local().LeaseCount() == 1 })
}

func TestClosedShardRefuses(t *testing.T) {
	r := lead(t, shard.Config{})
	r.stop()
	r.wantNotLeader()
}

// The hashes are published XXH64 test vectors. A change here would strand every stored node.
func TestOfIsXXHash64(t *testing.T) {
	for key, hash := range map[string]uint64{"": 0xef46db3751d8e999, "a": 0xd24ec4f1a98c6e5b, "abc": 0x44bc2cf5ad770999} {
		for _, shards := range []uint64{1, 3, 4, 1<<31 - 1} {
			if got := shard.Of(key, int(shards)); got != int(hash%shards) {
				t.Errorf("Of(%q, %d) = %d, want %d", key, shards, got, hash%shards)
			}
		}
	}
}
