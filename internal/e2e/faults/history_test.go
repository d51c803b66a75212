package faults

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

// span is measured from the start of the history, on the monotonic clock.
type span struct{ from, to time.Duration }

func (s span) took() time.Duration { return s.to - s.from }

func (s span) overlaps(other span) bool { return s.from <= other.to && other.from <= s.to }

// operation is one request and what came of it.
type operation struct {
	span
	client, member int
	node           string
	request        request
	// answer is nil for a failed read, and for a write that was certainly not applied.
	answer answer
	err    error
}

func (o operation) String() string {
	var outcome any = o.answer
	if o.err != nil {
		outcome = o.err
	}
	return fmt.Sprintf("%v on %s through %s: %v", o.request, o.node, portdtest.NameOf(o.member), outcome)
}

func (o operation) tookBeyondWait() time.Duration { return o.took() - waitOf(o.request) }

func byNode(operations []operation) map[string][]operation {
	grouped := map[string][]operation{}
	for _, o := range operations {
		grouped[o.node] = append(grouped[o.node], o)
	}
	return grouped
}

// episode is one fault, from its injection to its repair.
type episode struct {
	span
	fault   fault
	victims []int
}

func (e episode) String() string {
	var names []string
	for _, victim := range e.victims {
		names = append(names, portdtest.NameOf(victim))
	}
	return fmt.Sprintf("%s %v", e.fault.name, names)
}

// history is what happened in one round. Read it once the workload has stopped.
type history struct {
	began time.Time

	mu         sync.Mutex
	operations []operation
	visits     []visit
	episodes   []episode
}

func newHistory() *history { return &history{began: time.Now()} }

func (h *history) now() time.Duration { return time.Since(h.began) }

func (h *history) addOperation(o operation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, o)
}

func (h *history) addVisit(v visit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.visits = append(h.visits, v)
}

// soFar may be called while the clients run.
func (h *history) soFar() ([]operation, []visit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clip(h.operations), slices.Clip(h.visits)
}

func (h *history) addEpisode(e episode) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.episodes = append(h.episodes, e)
}

// slowestAnswer is for the log alone, since a busy machine can make any answer late.
func (h *history) slowestAnswer() (slowest operation) {
	for _, o := range h.operations {
		if o.tookBeyondWait() <= slowest.tookBeyondWait() || errors.Is(o.err, errNotSent) || errors.Is(o.err, errNoAnswer) {
			continue
		}
		if !slices.ContainsFunc(h.episodes, func(e episode) bool {
			return e.fault.suspends && e.overlaps(o.span) && slices.Contains(e.victims, o.member)
		}) {
			slowest = o
		}
	}
	return slowest
}
