package agent

import (
	"sync"
	"time"
)

const (
	// lasting is how long a process must run for its failure not to delay the next.
	lasting      = 10 * time.Second
	firstDelay   = time.Second
	longestDelay = time.Minute
)

// pace delays the starts of a command that keeps crashing.
type pace struct {
	mu sync.Mutex
	// last is the delay that followed the failure at failedAt, or 0 once a process has lasted.
	last                time.Duration
	failedAt, notBefore time.Time
}

// failed returns the delay that a failure causes, if any. The processes that
// were started together count once, or ten of them would reach the limit at once.
func (p *pace) failed(startedAt, now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(startedAt) > lasting {
		return 0
	}
	if p.last == 0 || !startedAt.Before(p.failedAt) {
		p.last, p.failedAt = min(max(2*p.last, firstDelay), longestDelay), now
	}
	p.notBefore = now.Add(p.last)
	return p.last
}

// lasted starts the delays over.
func (p *pace) lasted() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = 0
}

// delay returns how long a start must still wait.
func (p *pace) delay(now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(p.notBefore.Sub(now), 0)
}
