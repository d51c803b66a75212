package shard

import (
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/internal/wakeup"
	"github.com/portd/portd/raftfsm"
)

const (
	// batchBytes closes a batch to further proposals. It bounds the work of one
	// apply, and what Raft puts in one message.
	batchBytes = 256 << 10
	// maxBatches bounds the queue, at some 100,000 plain allocates: a second
	// or two of work. Past it a proposal gets ErrOverloaded.
	maxBatches = 16
	// largeBatch is so many commands that the cost of a commit no longer matters beside theirs.
	largeBatch = 64
	// largeBytes is the same for commands that do much each, as renewals of many leases do.
	largeBytes = 8 << 10
)

// batch is the commands of one log entry to be, and the place where their
// proposers meet the results. Having no state for each proposer, it wakes them
// all with one close.
type batch struct {
	commands []byte
	// count is the number of commands, and proposals that of their proposers.
	count, proposals int
	// urgentBytes is the part of commands that jumped the queue.
	urgentBytes int

	// The committer sets results or err, and then closes done.
	results []raftfsm.Result
	err     error
	done    chan struct{}
}

// queue collects proposals into batches while the committer is busy.
type queue struct {
	mu      sync.Mutex
	filled  sync.Cond
	batches []*batch
	spare   []byte // the buffer of a batch that has been committed
	closed  bool
	// large has a signal while the oldest batch is large.
	large chan struct{}
}

func newQueue() *queue {
	q := &queue{large: make(chan struct{}, 1)}
	q.filled.L = &q.mu
	return q
}

// add puts commands, together, in a batch. It returns that batch and the place
// of the first of them in it.
func (q *queue) add(commands []raftfsm.Command) (b *batch, first int, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, 0, ErrNotLeader
	}
	urgent := len(commands) > 0 && !slices.ContainsFunc(commands, func(c raftfsm.Command) bool { return !raftfsm.IsUrgent(c) })
	if b = q.batchWithRoom(urgent); b == nil {
		if len(q.batches) == maxBatches {
			return nil, 0, ErrOverloaded
		}
		b = &batch{commands: q.spare, done: make(chan struct{})}
		q.batches, q.spare = append(q.batches, b), nil
		q.filled.Signal()
	}

	first, before := b.count, len(b.commands)
	for _, command := range commands {
		b.commands = raftfsm.AppendCommand(b.commands, command)
	}
	if b.count += len(commands); urgent {
		b.urgentBytes += len(b.commands) - before
	}
	b.proposals++
	q.signalIfLarge()
	return b, first, nil
}

func (q *queue) signalIfLarge() {
	if len(q.batches) > 0 && (q.batches[0].count >= largeBatch || len(q.batches[0].commands) >= largeBytes) {
		wakeup.Send(q.large)
	}
}

// batchWithRoom returns the last batch, unless it is full. But every batch has
// as much room again for renewals and heartbeats, and they take the first: an
// overload must neither refuse them nor keep them until their lease has ended.
func (q *queue) batchWithRoom(urgent bool) *batch {
	for i, b := range q.batches {
		if urgent && b.urgentBytes < batchBytes || !urgent && i == len(q.batches)-1 && len(b.commands)-b.urgentBytes < batchBytes {
			return b
		}
	}
	return nil
}

// wait blocks until there is a batch, and returns false once the queue is
// closed and empty.
func (q *queue) wait() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.batches) == 0 && !q.closed {
		q.filled.Wait()
	}
	return len(q.batches) > 0
}

// awaitLarge blocks until the oldest batch is large, or for limit.
func (q *queue) awaitLarge(limit time.Duration) {
	select {
	case <-q.large:
		wakeup.Send(q.large) // the pacer looks for it too
	case <-time.After(limit):
	}
}

// take removes the oldest batch, which wait has seen.
func (q *queue) take() *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.batches[0]
	q.batches = slices.Delete(q.batches, 0, 1)
	select {
	case <-q.large:
	default:
	}
	q.signalIfLarge()
	return b
}

// recycle takes back the buffer of a batch that no longer needs it.
func (q *queue) recycle(b *batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if cap(b.commands) <= 2*batchBytes {
		q.spare = b.commands[:0]
	}
	b.commands = nil
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.filled.Signal()
}
