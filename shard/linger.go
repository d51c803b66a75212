package shard

import "time"

const (
	// busyProposals in one batch show that more proposers are about to come.
	busyProposals = 16
	// longestLinger bounds what lingering adds to a write.
	longestLinger = 2 * time.Millisecond
	// shortestLinger is the least that Go's timers can wait in an idle process.
	shortestLinger = time.Millisecond
)

// lingerAfter returns how long the next batch should wait for more proposals, given the last
// one's proposals and the time of its commit. Those who were just answered then
// join the batch, and need not wait for its whole commit and then their own.
func lingerAfter(proposals int, commit time.Duration) time.Duration {
	if proposals < busyProposals || commit/2 < shortestLinger {
		return 0
	}
	return min(commit/2, longestLinger)
}

// linger waits until the next batch is large, or for so long. It pays only in a
// group with followers, where a commit costs messages and syncs on every replica.
func (s *Shard) linger(wait time.Duration) {
	if wait > 0 && len(s.voters()) > 1 {
		s.queue.awaitLarge(wait)
	}
}
