package lease

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

const (
	// maxRetries bounds the waiters that one commit tries.
	maxRetries = 512
	// overloadPause is how long a line holds back when its shard's queue is full.
	overloadPause = 50 * time.Millisecond
)

// lines has a line for each node with waiters, at the leader of its shard. They
// are no part of the replicated state: a waiter holds nothing, and follows the
// leader by asking again.
type lines struct {
	mu     sync.Mutex
	byNode map[lineKey]*line
	// waiting counts the waiters of all lines.
	waiting atomic.Int64
}

type lineKey struct {
	term context.Context
	node string
}

// line sleeps until the state machine says that its node may have room.
type line struct {
	node    string
	replica *shard.Shard
	room    chan struct{}
	end     func()

	lines   *lines
	waiters []*waiter // oldest first, under lines.mu
}

// join puts a waiter, which has just been refused, in its node's line.
func (l *lines) join(term context.Context, replica *shard.Shard, w *waiter) (leave func()) {
	key := lineKey{term, w.request.Node}
	l.mu.Lock()
	q := l.byNode[key]
	if q == nil {
		q = l.open(key, replica)
	}
	place, _ := slices.BinarySearchFunc(q.waiters, w, func(a, b *waiter) int { return a.since.Compare(b.since) })
	q.waiters = slices.Insert(q.waiters, place, w)
	l.mu.Unlock()
	l.waiting.Add(1)

	// Room may have come since the refusal.
	if replica.Advisor().WouldAnswer(w.request) {
		q.wake()
	}
	return func() {
		l.waiting.Add(-1)
		l.mu.Lock()
		defer l.mu.Unlock()
		place := slices.Index(q.waiters, w)
		if q.waiters = slices.Delete(q.waiters, place, place+1); len(q.waiters) == 0 {
			delete(l.byNode, key)
			q.end()
		}
	}
}

func (l *lines) open(key lineKey, replica *shard.Shard) *line {
	q := &line{node: key.node, replica: replica, room: make(chan struct{}, 1), lines: l}
	ctx, cancel := context.WithCancel(context.Background())
	stop := replica.Advisor().Notify(raftfsm.RoomTopic(key.node), q.room)
	q.end = func() { stop(); cancel() }
	l.byNode[key] = q
	go q.run(ctx)
	return q
}

func (q *line) wake() {
	select {
	case q.room <- struct{}{}:
	default:
	}
}

func (q *line) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-q.room:
		}
		// Each waiter that fits by itself may not fit after the one before it.
		// So start with the oldest alone, and try more at once while that pays.
		for count := 1; count > 0; {
			count = q.serve(count)
		}
	}
}

// serve tries the oldest waiters that fit, and returns how many to try next.
func (q *line) serve(count int) (next int) {
	// Read before calledOff is: a free that comes later fails the retry.
	misses := q.replica.Advisor().Version(raftfsm.MissTopic(q.node, ""))
	chosen := q.lockOldestThatFit(count)
	if len(chosen) == 0 {
		return 0
	}
	retries := make([]raftfsm.Command, len(chosen))
	for i, w := range chosen {
		retries[i] = raftfsm.Retry{Allocate: w.request, Misses: misses}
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
			next = 1
		}
		w.mu.Unlock()
	}
	if errors.Is(err, shard.ErrOverloaded) {
		time.Sleep(overloadPause)
	}
	return next
}

func (q *line) lockOldestThatFit(count int) (chosen []*waiter) {
	q.lines.mu.Lock()
	waiters := slices.Clone(q.waiters)
	q.lines.mu.Unlock()
	for _, w := range waiters {
		if len(chosen) == count {
			break
		}
		if w.mu.Lock(); !w.left && len(w.calledOff) == 0 && q.replica.Advisor().WouldAnswer(w.request) {
			chosen = append(chosen, w)
		} else {
			w.mu.Unlock()
		}
	}
	return chosen
}
