package shard

import (
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/tick"
	"github.com/portd/portd/internal/wakeup"
)

// Transport is a Raft transport that can pre-vote and be closed, as Raft's own
// network and in-memory ones can.
type Transport interface {
	raft.Transport
	raft.WithPreVote
	raft.WithClose
}

const (
	// resendPause is how often replication tries a follower that is out of reach.
	resendPause = 100 * time.Millisecond
	// repeatNoticeAfter is how long a follower is spared a commit notice that it
	// has had. One that has restarted needs it again, and gets it as soon as a
	// message fails on its broken connection.
	repeatNoticeAfter = 8 * time.Second
)

// guardedTransport steers Raft v1.7 round its known faults, and spares an idle
// group the messages that say nothing.
type guardedTransport struct {
	Transport
	shard *Shard
	// received has the messages for Raft, from receiveLoop.
	received chan raft.RPC

	mu        sync.Mutex
	followers map[raft.ServerID]follower
}

// follower is what the transport remembers of its traffic with one.
type follower struct {
	// answeredAt is when it last accepted any append, heartbeats included.
	answeredAt  time.Time
	heartbeatAt time.Time // when the last was sent
	stuckAt     time.Time // when the append in flight is overdue, if there is one
	notice      notice    // the last that it accepted
	snapshot    uint64    // the index of the last one that it took
	// failed has a signal after a message that it did not accept.
	failed chan struct{}
}

// notice is all that an append without entries says.
type notice struct{ term, last, committed uint64 }

// hasHad reports whether a follower has had a notice, and has missed no heartbeat.
func (f follower) hasHad(said notice) bool {
	return f.notice == said && time.Since(f.answeredAt) < tick.Period*3/2
}

// update changes what is remembered of a follower, and returns that.
func (t *guardedTransport) update(id raft.ServerID, change func(*follower)) follower {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.followers[id]
	if f.failed == nil {
		f.failed = make(chan struct{}, 1)
	}
	change(&f)
	t.followers[id] = f
	return f
}

func (t *guardedTransport) follower(id raft.ServerID) follower {
	return t.update(id, func(*follower) {})
}

func (t *guardedTransport) noteFailure(id raft.ServerID) {
	wakeup.Send(t.update(id, func(f *follower) { f.notice = notice{} }).failed)
}

// SetHeartbeatHandler does nothing. Raft's fast path for heartbeats changes the
// term outside its main loop, and logs can diverge (hashicorp/raft#695).
func (*guardedTransport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline refuses. After a rejected append, a pipeline can stall
// for good (hashicorp/raft#612).
func (*guardedTransport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// AppendEntries thins Raft's heartbeats, which come up to ten to a timeout, to one
// a beat. It answers a repeated commit notice itself, for a follower that is
// answering heartbeats. No commit and no read depends on such an answer.
func (t *guardedTransport) AppendEntries(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	said := notice{request.Term, request.PrevLogEntry, request.LeaderCommitIndex}
	isNotice := len(request.Entries) == 0 && !isHeartbeat(request)
	if isHeartbeat(request) {
		if time.Since(t.follower(id).heartbeatAt) < tick.Period { // else it is late already
			t.shard.pause(tick.Until(tick.Period))
		}
		t.update(id, func(f *follower) { f.heartbeatAt = time.Now() })
		if t.isStuck(id) {
			return errStuckAppend
		}
	} else if isNotice && t.holdBack(id, said) {
		*response = raft.AppendEntriesResponse{Term: request.Term, LastLog: request.PrevLogEntry, Success: true}
		return nil
	}
	if len(request.Entries) > 0 {
		defer t.beginAppend(id, request.Entries)()
	}

	if err := t.persist(id, to, request, response); err != nil || !response.Success {
		t.noteFailure(id)
		return err
	}
	t.update(id, func(f *follower) {
		if f.answeredAt = time.Now(); isNotice {
			f.notice = said
		}
	})
	if len(request.Entries) > 0 {
		t.shard.pauseIfSpare(request.Entries)
	}
	return nil
}

// holdBack reports whether a notice need not be sent. While replication can have
// nothing else to say it blocks, or Raft would wake several times a second to say it again.
func (t *guardedTransport) holdBack(id raft.ServerID, said notice) bool {
	if f := t.follower(id); f.hasHad(said) && said.committed == said.last {
		select {
		case <-t.shard.store.appends.after(said.last):
		case <-f.failed:
		case <-t.shard.closing.Done():
		case <-time.After(tick.Until(repeatNoticeAfter)):
			return false
		}
	}
	return t.follower(id).hasHad(said)
}

// header begins a message that this replica sends without Raft.
func (s *Shard) header() raft.RPCHeader {
	transport := s.config.Transport
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(s.id), Addr: transport.EncodePeer(s.id, transport.LocalAddr())}
}

func isHeartbeat(request *raft.AppendEntriesRequest) bool {
	return request.PrevLogEntry == 0 && len(request.Entries) == 0
}

// persist keeps trying a follower that is out of reach. Told of each
// failure, Raft would back off for up to 10 s, and a follower that came back
// would count for nothing that long.
func (t *guardedTransport) persist(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	for {
		// A leader that cannot write falls silent, so that another is elected.
		err := t.shard.store.disk.trouble()
		if err == nil {
			err = t.Transport.AppendEntries(id, to, request, response)
		}
		if err == nil || isHeartbeat(request) || !t.shard.pause(resendPause) || !t.shard.replicatesTo(id, request.Term) {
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
	var looping bool
	t.update(id, func(f *follower) { looping, f.snapshot = f.snapshot == request.LastLogIndex, request.LastLogIndex })
	if looping {
		wakeup.Send(t.shard.snapshotWanted)
		t.shard.pause(resendPause)
	}
	return nil
}
