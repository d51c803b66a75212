package shard

import (
	"context"
	"time"

	"github.com/portd/portd/raftfsm"
)

// A shard's clock is the time for which it has been able to commit. Each entry
// carries the monotonic time since the same leader's last one, capped at two
// ticks. So neither an outage nor a stalled disk nor a wrong wall clock ends a
// lease, and since every leader adds its own time, elections keep none alive.
const (
	shortestTick = 100 * time.Millisecond
	longestTick  = 5 * time.Second
	// firstTick is how soon a new leader ticks. It doubles up to the usual tick.
	firstTick = 10 * time.Millisecond
	// ticksPerDeadline makes the ticks rarer while the next deadline is far.
	ticksPerDeadline = 100
	// tickSlack makes a tick that is meant to reach a deadline land after it.
	tickSlack = 5 * time.Millisecond
)

// stamp is when this replica last made an entry that moved the clock.
type stamp struct {
	term uint64
	at   time.Time
}

func tickFor(remaining time.Duration) time.Duration {
	return min(max(remaining/ticksPerDeadline, shortestTick), longestTick)
}

// elapsed returns how far an entry made now would move the clock. That is not
// at all in a new term: another leader may have counted the time between.
func (s *Shard) elapsed(now time.Time) time.Duration {
	last := s.lastStamp.Load()
	if last == nil || last.term != s.raft.CurrentTerm() {
		return 0
	}
	remaining, _ := s.Advisor().NextDeadline()
	return min(now.Sub(last.at), 2*tickFor(remaining))
}

// tickLoop makes entries while a deadline is pending and nothing else does.
func (s *Shard) tickLoop(term context.Context) {
	closer := make(chan struct{}, 1)
	defer s.Advisor().Notify(raftfsm.DeadlineTopic(), closer)()
	for elected := time.Now(); ; {
		var due <-chan time.Time
		if wait, pending := s.untilTick(elected); pending && wait <= 0 {
			if _, err := s.Propose(term, raftfsm.Tick{}); err == nil {
				continue
			}
			due = time.After(shortestTick)
		} else if pending {
			due = time.After(wait)
		}
		select {
		case <-term.Done():
			return
		case <-closer:
		case <-due:
		}
	}
}

func (s *Shard) untilTick(elected time.Time) (wait time.Duration, pending bool) {
	remaining, pending := s.Advisor().NextDeadline()
	last := s.lastStamp.Load()
	if remaining <= 0 || last == nil || last.term != s.raft.CurrentTerm() {
		return 0, pending
	}
	// The time after a leader's last entry is lost with it. So a new leader
	// starts with short ticks, and the clock runs however brief the terms.
	tick := min(tickFor(remaining), max(last.at.Sub(elected), firstTick), remaining+tickSlack)
	return time.Until(last.at.Add(tick)), pending
}
