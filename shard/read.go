package shard

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/raftfsm"
)

// Read returns a view that has every write answered before the call, or
// [ErrNotLeader]. It writes nothing to disk.
//
// A leader answers a write only after applying it, so its own state is enough,
// provided that it has caught up with earlier terms and that no later leader
// exists.
func (s *Shard) Read(ctx context.Context) (*raftfsm.View, error) {
	if err := s.ConfirmLead(ctx); err != nil {
		return nil, err
	}
	return s.machine.View().Later(s.elapsed(time.Now())), nil
}

// ConfirmLead is [Shard.Read] for a caller that then asks the [Shard.Advisor]. It
// takes no view, which would make later writes copy the pages that they change.
func (s *Shard) ConfirmLead(ctx context.Context) error {
	if !s.Leading() {
		return ErrNotLeader
	}
	check := s.quorum.join(s.confirmLeadership)
	select {
	case <-check.done:
		if check.confirmed {
			return nil
		}
	case <-ctx.Done():
	}
	return ErrNotLeader
}

// maxHeartbeats bounds the heartbeats of reads that wait on one silent voter.
const maxHeartbeats = 4

// confirmLeadership sends a heartbeat to each voter, and reports whether a
// majority still follows this term. Raft's VerifyLeader will not do: it counts
// non-voters, and replies to messages that were sent before the call.
func (s *Shard) confirmLeadership() bool {
	term := s.settledTerm.Load()
	voters := s.voters()
	if !s.leadsIn(term) {
		return false
	}
	votes := make(chan bool, len(voters))
	for _, voter := range voters {
		if voter == s.id {
			votes <- true
			continue
		}
		slots := s.quorum.slotsOf(voter)
		select {
		case slots <- struct{}{}:
			go func() {
				votes <- s.heartbeat(voter, term)
				<-slots
			}()
		default:
			votes <- false
		}
	}

	timeout := time.After(electionTimeout)
	for heard, missing := 0, len(voters)/2+1; missing > 0; heard++ {
		if heard == len(voters) {
			return false
		}
		select {
		case <-timeout:
			return false
		case follows := <-votes:
			if follows {
				missing--
			}
		}
	}
	return true
}

func (s *Shard) heartbeat(to raft.ServerID, term uint64) bool {
	if s.transport.isStuck(to) {
		return false
	}
	request := raft.AppendEntriesRequest{RPCHeader: s.header(), Term: term}
	var response raft.AppendEntriesResponse
	if s.config.Transport.AppendEntries(to, raft.ServerAddress(to), &request, &response) != nil {
		s.transport.noteFailure(to)
		return false
	}
	return response.Success
}

// quorumChecks lets concurrent reads share one round of heartbeats. A read
// never joins the round in flight, which may have been answered before it began.
type quorumChecks struct {
	mu      sync.Mutex
	next    *quorumCheck
	running bool
	// slots holds a token for each heartbeat in flight. Only the running round uses the map.
	slots map[raft.ServerID]chan struct{}
}

func (q *quorumChecks) slotsOf(voter raft.ServerID) chan struct{} {
	if q.slots[voter] == nil {
		q.slots[voter] = make(chan struct{}, maxHeartbeats)
	}
	return q.slots[voter]
}

type quorumCheck struct {
	confirmed bool
	done      chan struct{}
}

func (q *quorumChecks) join(confirm func() bool) *quorumCheck {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == nil {
		q.next = &quorumCheck{done: make(chan struct{})}
	}
	if !q.running {
		q.running = true
		go q.run(confirm)
	}
	return q.next
}

func (q *quorumChecks) run(confirm func() bool) {
	for {
		q.mu.Lock()
		check := q.next
		q.next, q.running = nil, check != nil
		q.mu.Unlock()
		if check == nil {
			return
		}
		check.confirmed = confirm()
		close(check.done)
	}
}
