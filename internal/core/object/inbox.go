package object

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/shard"
)

const (
	// maxQueued bounds the tickets that wait for a pass; past it they get a 429.
	maxQueued = 20000
	// queueTimeout gives a ticket back in time for its member to answer 503, not 504.
	queueTimeout = 3500 * time.Millisecond
)

// Ticket is the part of a request to a controller that its sender waits on. Embed it.
type Ticket struct {
	err  error
	done chan struct{}
}

func (t *Ticket) ticket() *Ticket { return t }

// Finish wakes the sender. Whoever takes a ticket must call it, once.
func (t *Ticket) Finish(err error) {
	t.err = err
	close(t.done)
}

type ticketed interface {
	comparable
	ticket() *Ticket
}

// Inbox queues requests for a controller's passes. Like a commit, a pass serves
// all that arrived during the one before.
type Inbox[T ticketed] struct {
	wakeup  Wakeup
	errLate error

	mu    sync.Mutex
	queue []T
}

// NewInbox returns an inbox that wakes a controller. A request that no pass takes in time fails with errLate.
func NewInbox[T ticketed](wakeup Wakeup, errLate error) *Inbox[T] {
	return &Inbox[T]{wakeup: wakeup, errLate: errLate}
}

// Submit queues a request at the replica that leads the controller's group, and
// waits until it is finished. After an error, a pass may still be using it.
func (in *Inbox[T]) Submit(ctx context.Context, replica *shard.Shard, request T) error {
	term, err := replica.Term()
	if err != nil {
		return err
	}
	t := request.ticket()
	if t.done = make(chan struct{}); !in.enqueue(request) {
		return shard.ErrOverloaded
	}
	for deposed, late := term.Done(), time.After(queueTimeout); ; {
		select {
		case <-t.done:
			return t.err
		case <-ctx.Done():
			if in.withdraw(request) {
				return in.errLate
			}
			return shard.ErrOutcomeUnknown
		case <-late:
			if in.withdraw(request) {
				return in.errLate
			}
		case <-deposed:
			if deposed = nil; in.withdraw(request) {
				return shard.ErrNotLeader
			}
		}
	}
}

func (in *Inbox[T]) enqueue(request T) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.queue) >= maxQueued {
		return false
	}
	in.queue = append(in.queue, request)
	in.wakeup.Wake()
	return true
}

// withdraw reports whether the request was still in the queue.
func (in *Inbox[T]) withdraw(request T) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	place := slices.Index(in.queue, request)
	if place >= 0 {
		in.queue = slices.Delete(in.queue, place, place+1)
	}
	return place >= 0
}

// Take removes the oldest requests, up to a limit, and reports whether any are left.
func (in *Inbox[T]) Take(limit int) (taken []T, more bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken = slices.Clone(in.queue[:min(limit, len(in.queue))])
	in.queue = slices.Delete(in.queue, 0, len(taken))
	return taken, len(in.queue) > 0
}
