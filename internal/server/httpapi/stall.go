package httpapi

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/internal/tick"
)

const (
	// stallLimit is the longest time between two ticks of a process that runs.
	stallLimit = 3 * tick.Period
	// slowStart is how long clients may wait in the backlog of a member that is
	// starting before that counts as a stall.
	slowStart = 2 * time.Second
	// longestAftermath is about how long a kernel resends for a closed socket.
	longestAftermath = 2 * time.Minute
)

// stalls notices that the process has stood still, as after SIGSTOP, heavy
// swapping or a pause of its virtual machine. Requests that piled up meanwhile
// may have been given up by their clients. To ask the kernel about that costs a
// system call, so it is done only shortly after a stall.
type stalls struct {
	// last is replaced whole, so a request that runs before the first tick after a
	// stall sees the old tick, and one that runs later sees the aftermath.
	last    atomic.Pointer[lastTick]
	writing sync.Mutex
}

type lastTick struct {
	at time.Time
	// aftermath is until when delayed requests may still turn up.
	aftermath time.Time
}

// age also goes by the wall clock, as the monotonic one stops while a machine is suspended.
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
	return now.Before(last.aftermath) || last.age(now) > stallLimit
}

// tick notes that the process runs, and a stall if the last tick is older than limit.
func (s *stalls) tick(now time.Time, limit time.Duration) {
	s.writing.Lock()
	defer s.writing.Unlock()
	next := *s.last.Load()
	// TCP doubles its pause, so what a paused machine missed may take as long again to arrive.
	if age := next.age(now); age > limit {
		next.extend(now.Add(min(2*age, longestAftermath)))
	}
	next.at = now
	s.last.Store(&next)
}

func (t *lastTick) extend(aftermath time.Time) {
	if aftermath.After(t.aftermath) {
		t.aftermath = aftermath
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
