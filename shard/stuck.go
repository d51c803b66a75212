package shard

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// slowestLink is the rate, in bytes a second, below which an append counts as stuck.
const slowestLink = 1 << 20

var errStuckAppend = errors.New("the follower is not receiving entries")

// A network can pass heartbeats and lose the larger packets of entries. Raft
// would then keep a leader that commits nothing. So a follower that is not
// getting its entries gets no heartbeats either: if a majority is in that state,
// the leader steps down and they elect another.

// beginAppend notes when an append will count as stuck, and returns the function to call at its end.
func (t *guardedTransport) beginAppend(id raft.ServerID, entries []*raft.Log) (end func()) {
	var size time.Duration
	for _, entry := range entries {
		size += time.Duration(len(entry.Data))
	}
	stuckAt := time.Now().Add(stallLimit + size*time.Second/slowestLink)
	t.update(id, func(f *follower) { f.stuckAt = stuckAt })
	return func() {
		t.update(id, func(f *follower) {
			if f.stuckAt.Equal(stuckAt) { // else it is that of a later term's append
				f.stuckAt = time.Time{}
			}
		})
	}
}

// isStuck reports whether an append to a follower is overdue.
func (t *guardedTransport) isStuck(id raft.ServerID) bool {
	stuckAt := t.follower(id).stuckAt
	return !stuckAt.IsZero() && time.Now().After(stuckAt)
}
