package shard_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/shard"
)

// slowPath can keep a follower's answer to an append until the test lets it go.
type slowPath struct {
	*raft.InmemTransport
	to raft.ServerID
	// answered gets a function that lets go of the answer, for each append with a lease in it.
	answered chan func()
}

func (p slowPath) AppendEntries(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	err := p.InmemTransport.AppendEntries(id, to, request, response)
	if id == p.to && slices.ContainsFunc(request.Entries, func(log *raft.Log) bool { return bytes.Contains(log.Data, []byte("late")) }) {
		letGo := make(chan struct{})
		p.answered <- func() { close(letGo) }
		<-letGo
	}
	return err
}

func TestAFollowerThatWasNotNeededIsSparedForAWhile(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		answered := make(chan func(), 1)
		// Each replica has a slow path to the next, so the leader has one whichever it is.
		next := map[raft.ServerID]raft.ServerID{"a": "b", "b": "c", "c": "a"}
		leader, _ := startGroupOver(t, func(from *raft.InmemTransport) shard.Transport {
			return slowPath{from, next[raft.ServerID(from.LocalAddr())], answered}
		}).grant(t, "first")

		leader.commit(allocate("late-1"))
		letGo := <-answered
		leader.commit(allocate("late-2"))
		start := time.Now()
		letGo()
		(<-answered)()
		if waited := time.Since(start); waited < 20*time.Millisecond {
			t.Errorf("the follower was sent the next entry after %v", waited)
		}
	})
}
