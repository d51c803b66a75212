package lease

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/internal/wakeup"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

const (
	// maxRetries bounds the waiters that one commit tries.
	maxRetries = 512
	// overloadPause is how long a wait list pauses when its shard's queue is full.
	overloadPause = 50 * time.Millisecond
)

// waitLists has a wait list for each node with waiting allocates, at the leader of the node's
// shard. They are not replicated: a waiter holds nothing, and asks the new leader again after
// an election.
type waitLists struct {
	teams *team.Teams

	mu     sync.Mutex
	byNode map[waitListKey]*waitList
	// joined counts the waiters that have ever joined, under mu.
	joined uint64
	// waiting counts the waiters of all lists.
	waiting atomic.Int64
}

type waitListKey struct {
	term context.Context
	node string
}

// waitList retries a node's waiters whenever the state machine says that the node may have room.
type waitList struct {
	node    string
	replica *shard.Shard
	group   cluster.Group
	teams   *team.Teams
	room    chan struct{}
	end     func()

	// members counts the waiters that have not left. It is guarded by waitLists.mu.
	members int

	// mu guards queue, which has all those waiters except the ones that are being committed.
	mu    sync.Mutex
	queue *queue
}

// join adds a waiter, which has just been refused, to its node's wait list. Call leave only
// after [waiter.leave].
func (l *waitLists) join(term context.Context, replica *shard.Shard, group cluster.Group, w *waiter) (leave func()) {
	key := waitListKey{term, w.request.Node}
	l.mu.Lock()
	q := l.byNode[key]
	if q == nil {
		q = l.open(key, replica, group)
	}
	q.members++
	l.joined++
	w.arrival = l.joined
	l.mu.Unlock()

	q.add(w)
	l.waiting.Add(1)
	// Room may have come since the refusal.
	q.wake()
	return func() {
		l.waiting.Add(-1)
		q.remove(w)
		l.mu.Lock()
		defer l.mu.Unlock()
		q.members--
		if q.members == 0 {
			delete(l.byNode, key)
			q.end()
		}
	}
}

func (l *waitLists) open(key waitListKey, replica *shard.Shard, group cluster.Group) *waitList {
	advisor := replica.Advisor()
	log := advisor.LogRoom(key.node)
	q := &waitList{node: key.node, replica: replica, group: group, teams: l.teams, room: make(chan struct{}, 1), queue: newQueue(key.node, advisor, log.Take)}
	ctx, cancel := context.WithCancel(context.Background())
	stop := advisor.Notify(raftfsm.RoomTopic(key.node), q.room)
	q.end = func() { stop(); log.Close(); cancel() }
	l.byNode[key] = q
	go q.run(ctx)
	return q
}

func (q *waitList) add(w *waiter) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queue.add(w)
}

func (q *waitList) remove(w *waiter) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queue.remove(w)
}

func (q *waitList) step() (fits *waiter, more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.queue.step()
}

func (q *waitList) wake() { wakeup.Send(q.room) }

func (q *waitList) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-q.room:
		}
		// Waiters that each fit alone may not fit together. So start with the oldest alone, and
		// double the number for as long as all succeed.
		for count := 1; count > 0; {
			count = q.serve(count)
		}
	}
}

// serve tries the oldest waiters that fit, and returns how many to try next.
func (q *waitList) serve(count int) (next int) {
	// Read the version before checking which waiters are cancelled, so that a free which comes
	// after the check makes the retry fail.
	misses := q.replica.Advisor().Version(raftfsm.MissTopic(q.node, ""))
	chosen := q.lockOldestThatFit(count)
	if len(chosen) == 0 {
		return 0
	}
	retries := make([]raftfsm.Command, len(chosen))
	elsewhere := map[string]int{}
	for i, w := range chosen {
		acting := w.actor.Team
		if _, read := elsewhere[acting]; !read {
			elsewhere[acting] = q.teams.Holdings(acting).Outside(q.group)
		}
		retries[i] = raftfsm.As(w.actor, raftfsm.Beside(elsewhere[acting], raftfsm.Retry{Allocate: w.request, Misses: misses}))
	}
	ctx, cancel := context.WithTimeout(context.Background(), tryTimeout)
	defer cancel()
	results, err := q.replica.Propose(ctx, retries...)

	next = min(2*count, maxRetries)
	for i, w := range chosen {
		switch {
		case errors.Is(err, shard.ErrOverloaded):
		case err != nil:
			w.record(outcome{err: err})
		case results[i].HasLease() || results[i].Err() != nil:
			w.record(outcomeOf(q.node, &results[i]))
		}
		if !w.left {
			q.add(w)
			next = 1
		}
		w.mu.Unlock()
	}
	if errors.Is(err, shard.ErrOverloaded) {
		time.Sleep(overloadPause)
	}
	return next
}

// lockOldestThatFit takes waiters out of the queue. It drops those that are about to leave.
func (q *waitList) lockOldestThatFit(count int) (chosen []*waiter) {
	for len(chosen) < count {
		w, more := q.step()
		if !more {
			break
		}
		if w == nil {
			continue
		}
		w.mu.Lock()
		if w.left || len(w.cancelled) > 0 {
			w.mu.Unlock()
			continue
		}
		chosen = append(chosen, w)
	}
	return chosen
}
