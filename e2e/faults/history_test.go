package faults

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

// span is measured from the start of the history, on the monotonic clock.
type span struct{ from, to time.Duration }

func (s span) took() time.Duration { return s.to - s.from }

func (s span) overlaps(other span) bool { return s.from <= other.to && other.from <= s.to }

// meetsAny reports whether a fault was injected or repaired during the span.
func (s span) meetsAny(episodes []episode) bool {
	return slices.ContainsFunc(episodes, func(e episode) bool { return s.overlaps(span{e.from, e.from}) || s.overlaps(span{e.to, e.to}) })
}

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
	return strings.TrimSpace(e.fault.name + " " + strings.Join(names, ","))
}

// history is what happened in one round. Read it once the workload has stopped.
type history struct {
	began time.Time

	mu sync.Mutex
	// operations are the workload's requests, and requests counts those of the visitors.
	operations  []operation
	requests    int
	visits      []visit
	inventories []inventory
	claims      claimLog
	rollouts    rolloutLog
	counts      []count
	episodes    []episode
	// notes count the events that clients have seen for themselves.
	notes tally
}

func newHistory() *history {
	return &history{began: time.Now(), claims: newClaimLog(), rollouts: rolloutLog{revisions: map[revisionShown]bool{}}, notes: tally{}}
}

func (h *history) now() time.Duration { return time.Since(h.began) }

// update runs change alone. While clients run, nothing else may touch the history.
func (h *history) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

func (h *history) addOperation(o operation) {
	h.update(func() { h.operations = append(h.operations, o) })
}

func (h *history) addEpisode(e episode) { h.update(func() { h.episodes = append(h.episodes, e) }) }

func (h *history) noteIf(event string, happened bool) {
	h.update(func() { h.notes.addIf(event, happened) })
}

func (h *history) noted(event string) (count int) {
	h.update(func() { count = h.notes[event] })
	return count
}

// anomalies returns all that is wrong with the history, except for what [checkLinearizable] finds.
func (h *history) anomalies() []error {
	return slices.Concat(judgeWaits(h.operations), judgeTenants(h.visits, h.inventories), h.claims.judge(), h.rollouts.judge(), judgeCounts(h.counts))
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
