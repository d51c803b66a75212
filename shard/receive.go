package shard

import "github.com/hashicorp/raft"

// Consumer implements [raft.Transport].
func (t *guardedTransport) Consumer() <-chan raft.RPC { return t.received }

// receiveLoop passes messages on to Raft.
func (t *guardedTransport) receiveLoop() {
	for arriving := t.Transport.Consumer(); ; {
		select {
		case <-t.shard.closing.Done():
			return
		case message := <-arriving:
			if _, ok := message.Command.(*raft.RequestPreVoteRequest); ok {
				t.followKnownLeader()
			}
			t.deliver(message)
		}
	}
}

// followKnownLeader makes a follower of a candidate that has a leader, by a heartbeat in that leader's name.
// Raft leaves a candidate so when it is sent a snapshot, or was told to stand and lost. Only a follower
// can miss its leader, so after that one's death the candidate would refuse every vote for good.
func (t *guardedTransport) followKnownLeader() {
	term := t.shard.raft.CurrentTerm()
	address, id := t.shard.raft.LeaderWithID()
	if id == "" || t.shard.raft.State() != raft.Candidate {
		return
	}
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(id), Addr: t.EncodePeer(id, address)}
	t.deliver(raft.RPC{Command: &raft.AppendEntriesRequest{RPCHeader: header, Term: term}, RespChan: make(chan raft.RPCResponse, 1)})
}

// deliver returns once Raft has begun to handle a message.
func (t *guardedTransport) deliver(message raft.RPC) {
	select {
	case t.received <- message:
	case <-t.shard.closing.Done():
	}
}
