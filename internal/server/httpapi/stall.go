package httpapi

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/internal/tick"
)

const (
	// stallLimit is the longest gap between two ticks that does not count as a stall.
	stallLimit = 3 * tick.Period
	// slowStart is how long clients may wait in the backlog of a member that is
	// starting before that counts as a stall.
	slowStart = 2 * time.Second
	// longestStallEffect is about how long a kernel keeps retransmitting for a closed socket.
	longestStallEffect = 2 * time.Minute
)

// stalls detects that the process was paused, as by SIGSTOP, heavy swapping or a pause of its
// virtual machine. The clients of requests that piled up meanwhile may have given up. Checking
// for that costs a system call, so it is done only shortly after a stall.
type stalls struct {
	// last is replaced whole. So a request that runs before the first tick after a stall sees
	// the old time, and one that runs later sees the new lateUntil.
	last    atomic.Pointer[lastTick]
	writing sync.Mutex
}

type lastTick struct {
	at time.Time
	// lateUntil is the time until which requests delayed by a stall may still arrive.
	lateUntil time.Time
}

// age uses the wall clock too, as the monotonic one stops while a machine is suspended.
func (t *lastTick) age(now time.Time) time.Duration {
	return max(now.Sub(t.at), time.Duration(now.UnixNano()-t.at.UnixNano()))
}

func newStalls(now time.Time) *stalls {
	s := new(stalls)
	s.last.Store(&lastTick{at: now})
	return s
}

// recent reports whether a request that is served now may have been delayed by a stall.
func (s *stalls) recent(now time.Time) bool {
	last := s.last.Load()
	return now.Before(last.lateUntil) || last.age(now) > stallLimit
}

// tick notes that the process runs, and a stall if the last tick is older than limit.
func (s *stalls) tick(now time.Time, limit time.Duration) {
	s.writing.Lock()
	defer s.writing.Unlock()
	next := *s.last.Load()
	// TCP doubles its retransmission timeout, so packets that a paused machine missed may take
	// as long as the pause again to arrive.
	if age := next.age(now); age > limit {
		next.extend(now.Add(min(2*age, longestStallEffect)))
	}
	next.at = now
	s.last.Store(&next)
}

func (t *lastTick) extend(lateUntil time.Time) {
	if lateUntil.After(t.lateUntil) {
		t.lateUntil = lateUntil
	}
}

// watch ticks until stop is closed.
func (s *stalls) watch(stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case <-time.After(tick.Until(tick.Period)):
			s.tick(time.Now(), stallLimit)
		}
	}
}
