package agent

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/portd/portd/internal/retry"
)

const (
	// stableAfter is how long a process must run for its exit not to count as a crash loop.
	stableAfter  = 10 * time.Second
	firstDelay   = time.Second
	longestDelay = time.Minute
	// forgetDelayAfter bounds the delays that are kept of programs that are no longer started.
	forgetDelayAfter = time.Hour
)

// programID tells apart what servers run. The revision alone does not, as a set that is created
// again starts its numbers over.
type programID struct {
	Revision int    `json:"revision,omitzero"`
	Build    string `json:"build,omitzero"`
	Image    string `json:"image,omitzero"`
}

// crashBackoff delays the starts of a program that keeps ending early, and of no other.
type crashBackoff struct {
	mu     sync.Mutex
	delays map[programID]startDelay
}

type startDelay struct {
	// last is the delay that followed the failure at failedAt, or 0 once a process has lasted.
	last                time.Duration
	failedAt, notBefore time.Time
}

// failed records a failure, and returns the delay that it causes, if any. Processes that were
// started together count as one failure, or ten of them would reach the longest delay at once.
func (b *crashBackoff) failed(program programID, startedAt, endedAt time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if endedAt.Sub(startedAt) > stableAfter {
		return 0
	}
	if b.delays == nil {
		b.delays = map[programID]startDelay{}
	}
	maps.DeleteFunc(b.delays, func(_ programID, d startDelay) bool { return endedAt.Sub(d.notBefore) > forgetDelayAfter })
	d := b.delays[program]
	if d.last == 0 || !startedAt.Before(d.failedAt) {
		d.last, d.failedAt = min(max(2*d.last, firstDelay), longestDelay), endedAt
	}
	if notBefore := endedAt.Add(d.last); notBefore.After(d.notBefore) {
		d.notBefore = notBefore
	}
	b.delays[program] = d
	return d.last
}

// reset makes the next delay the shortest again.
func (b *crashBackoff) reset(program programID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if d, found := b.delays[program]; found {
		d.last = 0
		b.delays[program] = d
	}
}

// resetOnceStable resets the delay when a process has run for stableAfter, unless ctx ends first.
func (b *crashBackoff) resetOnceStable(ctx context.Context, program programID, startedAt time.Time) {
	if left := stableAfter - time.Since(startedAt); left > 0 && retry.Sleep(ctx, left) {
		b.reset(program)
	}
}

// delay returns how long a start must still wait.
func (b *crashBackoff) delay(program programID, now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	d, found := b.delays[program]
	if !found {
		return 0
	}
	return max(d.notBefore.Sub(now), 0)
}

func (a *agent) delayStarts(program programID, startedAt, endedAt time.Time) {
	if delay := a.crashBackoff.failed(program, startedAt, endedAt); delay > 0 {
		a.Log.Warn("delaying the next start", "delay", delay, "revision", program.Revision)
	}
}
