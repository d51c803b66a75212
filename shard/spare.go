package shard

import (
	"time"

	"github.com/hashicorp/raft"
)

// sparePause is how long a follower that the quorum did not need is sent no further entries. It then
// gets several in one message, with one sync. A commit waits this long at most if that follower is needed after all.
const sparePause = 25 * time.Millisecond

// pauseIfSpare holds up the replication to a follower that has just stored entries which were committed
// without it. The followers that made the quorum go on, so not all can be paused at once.
func (s *Shard) pauseIfSpare(stored []*raft.Log) {
	<-s.started
	if isSpare(stored[len(stored)-1].Index, s.raft.CommitIndex(), s.raft.LastIndex()) {
		s.pause(sparePause)
	}
}

// isSpare is false for a follower whose next message is half full already. One that
// is behind must get entries faster than they are written.
func isSpare(stored, committed, last uint64) bool {
	return stored <= committed && last < stored+entriesPerAppend/2
}
