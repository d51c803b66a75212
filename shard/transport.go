package shard

import (
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Transport is a Raft transport that can pre-vote and be closed, as Raft's own
// network and in-memory ones can.
type Transport interface {
	raft.Transport
	raft.WithPreVote
	raft.WithClose
}

// resendPause is how often replication tries a follower that is out of reach.
const resendPause = 100 * time.Millisecond

// guardedTransport steers Raft v1.7 round its known faults.
type guardedTransport struct {
	Transport
	shard *Shard

	mu        sync.Mutex
	installed map[raft.ServerID]uint64 // the last snapshot that each follower took
}

// SetHeartbeatHandler does nothing. Raft's fast path for heartbeats changes the
// term outside its main loop, and logs can diverge (hashicorp/raft#695).
func (*guardedTransport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline refuses. After a rejected append, a pipeline can stall
// for good (hashicorp/raft#612).
func (*guardedTransport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// AppendEntries keeps trying a follower that is out of reach. Told of each
// failure, Raft would back off for up to 10 s, and a follower that came back
// would count for nothing that long.
func (t *guardedTransport) AppendEntries(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	isHeartbeat := request.PrevLogEntry == 0 && len(request.Entries) == 0
	for {
		// A leader that cannot write falls silent, so that another is elected.
		err := t.shard.store.disk.trouble()
		if err == nil {
			err = t.Transport.AppendEntries(id, to, request, response)
		}
		if err == nil || isHeartbeat || !t.shard.pause(resendPause) || !t.shard.replicatesTo(id, request.Term) {
			return err
		}
	}
}

func (s *Shard) replicatesTo(id raft.ServerID, term uint64) bool {
	<-s.started
	return s.leadsIn(term) && slices.ContainsFunc(s.Replicas(), func(r Replica) bool { return r.ID == id })
}

// InstallSnapshot notices a follower that needs the same snapshot twice. It has
// entries just past it that conflict with the leader's, and Raft would send it
// for ever (hashicorp/raft#697). A snapshot past those entries ends that.
func (t *guardedTransport) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	if err := t.Transport.InstallSnapshot(id, to, request, response, data); err != nil || !response.Success {
		return err
	}
	t.mu.Lock()
	looping := t.installed[id] == request.LastLogIndex
	t.installed[id] = request.LastLogIndex
	t.mu.Unlock()
	if looping {
		notify(t.shard.snapshotWanted)
		t.shard.pause(resendPause)
	}
	return nil
}
