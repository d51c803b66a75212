package agent

import (
	"sync"
	"time"
)

const (
	// stableAfter is how long a process must run for its failure not to count as a crash loop.
	stableAfter  = 10 * time.Second
	firstDelay   = time.Second
	longestDelay = time.Minute
)

// crashBackoff delays the starts of a command that keeps crashing.
type crashBackoff struct {
	mu sync.Mutex
	// last is the delay that followed the failure at failedAt, or 0 once a process has run for
	// stableAfter.
	last                time.Duration
	failedAt, notBefore time.Time
}

// failed records a failure, and returns the delay that it causes, if any. Processes that were
// started together count as one failure, or ten of them would reach the longest delay at once.
func (p *crashBackoff) failed(startedAt, now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(startedAt) > stableAfter {
		return 0
	}
	if p.last == 0 || !startedAt.Before(p.failedAt) {
		p.last, p.failedAt = min(max(2*p.last, firstDelay), longestDelay), now
	}
	p.notBefore = now.Add(p.last)
	return p.last
}

// reset makes the next delay the shortest again.
func (p *crashBackoff) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = 0
}

// delay returns how long a start must still wait.
func (p *crashBackoff) delay(now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(p.notBefore.Sub(now), 0)
}
