package httpapi

import (
	"container/list"
	"sync"
	"time"

	"github.com/portd/portd/api"
)

const (
	// Answers larger than smallAnswer count against answerBudget until they have been written
	// to the socket.
	smallAnswer  = 64 << 10
	answerBudget = 64 << 20
	// maxCharge is the most that one answer counts for, so that a large backup leaves room for others.
	maxCharge = answerBudget / 4
	// A client that has not accepted a chunk for readerTimeout counts as stalled.
	answerChunk   = 256 << 10
	readerTimeout = time.Second
)

// answers bounds the memory of large answers that wait for their clients to read them.
type answers struct {
	mu   sync.Mutex
	held int
	// sending holds *answer. The one that has waited longest for its client is first.
	sending list.List
}

// answer is one that counts against the budget. The mutex of [answers] guards its fields.
type answer struct {
	charge int
	// abort ends the connection, which frees the answer's memory.
	abort func()
	// progressAt is when the client last accepted a chunk.
	progressAt time.Time
	element    *list.Element // nil once it no longer counts
}

// room returns what is left of the budget.
func (all *answers) room(now time.Time) int {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.dropStalled(now)
	return max(answerBudget-all.held, 0)
}

func (all *answers) heldBytes() float64 {
	all.mu.Lock()
	defer all.mu.Unlock()
	return float64(all.held)
}

// admit counts the answer to a read, or refuses it. The caller must release one that is admitted.
func (all *answers) admit(now time.Time, size int, abort func()) (*answer, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.dropStalled(now)
	// The check ignores this answer's size, so that large answers are not starved by small ones.
	if all.held >= answerBudget {
		return nil, api.Errorf(api.ErrOverloaded, "this member has all the large answers that it can hold; try again after a pause, or ask for less")
	}
	return all.add(now, size, abort), nil
}

// force is like admit for an answer that cannot be refused, because its write has been applied.
// Past twice the budget, it aborts the answers that have waited longest.
func (all *answers) force(now time.Time, size int, abort func()) *answer {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.dropStalled(now)
	all.drop(2*answerBudget, now)
	return all.add(now, size, abort)
}

// progress notes that an answer's client has taken a chunk.
func (all *answers) progress(now time.Time, a *answer) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if a.element != nil {
		a.progressAt = now
		all.sending.MoveToBack(a.element)
	}
}

func (all *answers) release(a *answer) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.remove(a)
}

func (all *answers) add(now time.Time, size int, abort func()) *answer {
	a := &answer{charge: min(size, maxCharge), abort: abort, progressAt: now}
	a.element = all.sending.PushBack(a)
	all.held += a.charge
	return a
}

func (all *answers) remove(a *answer) {
	if a.element != nil {
		all.sending.Remove(a.element)
		all.held -= a.charge
		a.element = nil
	}
}

// dropStalled leaves at most half of the budget to clients that have stopped reading.
func (all *answers) dropStalled(now time.Time) { all.drop(answerBudget/2, now.Add(-readerTimeout)) }

// drop aborts answers that have made no progress since a time, oldest first, until at most keep
// bytes are held.
func (all *answers) drop(keep int, since time.Time) {
	for all.held > keep {
		oldest := all.sending.Front().Value.(*answer)
		if oldest.progressAt.After(since) {
			return
		}
		all.remove(oldest)
		oldest.abort()
	}
}
