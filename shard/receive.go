package shard

import "github.com/hashicorp/raft"

// Consumer implements [raft.Transport].
func (t *guardedTransport) Consumer() <-chan raft.RPC { return t.received }

// receiveLoop passes messages on to Raft, and adds a heartbeat of its sender to a snapshot that meets a candidate.
// Raft would stay a candidate that has a leader. Such a one never misses that leader, and so votes for no other.
func (t *guardedTransport) receiveLoop() {
	for arriving := t.Transport.Consumer(); ; {
		select {
		case <-t.shard.closing.Done():
			return
		case message := <-arriving:
			t.deliver(message)
			if snapshot, ok := message.Command.(*raft.InstallSnapshotRequest); ok && t.shard.raft.State() == raft.Candidate {
				heartbeat := &raft.AppendEntriesRequest{RPCHeader: snapshot.RPCHeader, Term: snapshot.Term}
				t.deliver(raft.RPC{Command: heartbeat, RespChan: make(chan raft.RPCResponse, 1)})
			}
		}
	}
}

// deliver returns once Raft has begun to handle a message.
func (t *guardedTransport) deliver(message raft.RPC) {
	select {
	case t.received <- message:
	case <-t.shard.closing.Done():
	}
}
