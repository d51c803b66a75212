package shard_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// takeDoomedEntries gives a founder uncommitted entries right after its first
// snapshot. They are of the founding term, so any elected leader's conflict with them.
func (r *replica) takeDoomedEntries(count int) {
	r.t.Helper()
	request := raft.AppendEntriesRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("a"), Addr: []byte("a")},
		Term:      1, PrevLogEntry: 1, PrevLogTerm: 1,
	}
	for i := range count {
		entry := raftfsm.NewEntry(raftfsm.LatestRules, time.Now(), 0, raftfsm.AppendCommand(nil, allocate(fmt.Sprint("doomed-", i))))
		request.Entries = append(request.Entries, &raft.Log{Index: uint64(2 + i), Term: 1, Data: entry})
	}
	_, sender := raft.NewInmemTransport("a")
	sender.Connect(r.transport.LocalAddr(), r.transport)
	eventually(r.t, "the entries are stored", func() bool {
		_ = sender.AppendEntries(r.ID(), r.transport.LocalAddr(), &request, new(raft.AppendEntriesResponse)) // its progress tells
		return r.Progress().Stored == uint64(1+count)
	})
}

// Left to itself, Raft would send this follower the same snapshot for ever.
func TestFollowerThatConflictsRightAfterItsSnapshotCatchesUp(t *testing.T) {
	t.Parallel()
	for name, doomed := range map[string]int{"by one entry": 1, "past the end of the leader's log": 8} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var g group
			for _, id := range []raft.ServerID{"a", "b", "c"} {
				r, err := open(t, id, shard.Config{Dir: create(t, "a", "b", "c")})
				must(t, err)
				g = append(g, r)
			}
			majority, follower := g[:2], g[2]
			follower.takeDoomedEntries(doomed)
			majority.connect()
			leader, _ := majority.grant(t, "committed")

			g.connect()
			follower.awaitState(leader.Local())
			follower.stop()
			reopened, err := open(t, "c", shard.Config{Dir: follower.dir})
			must(t, err)
			if !sameState(t, reopened.Local(), leader.Local()) {
				t.Error("its state differs after a restart")
			}
		})
	}
}
