package shard

import (
	"github.com/hashicorp/raft"

	"github.com/portd/portd/raftfsm/event"
)

// History keeps the events of a replica. Its failures are its own, and never stop the replica.
type History interface {
	// Restore is told the position of the state at the start, and after each snapshot from the leader.
	Restore(event.Position)
	// Append is passed the events of each entry before that is answered, and again if a restart replays it.
	Append(event.Batch)
	// Sync makes the events so far durable. It is called before a snapshot lets go of the entries that they came from.
	Sync()
}

func (m *machine) restoreHistory() {
	if m.history != nil {
		m.history.Restore(m.View().Events())
	}
}

// syncedSnapshot is stored only after the history.
type syncedSnapshot struct {
	raft.FSMSnapshot
	history History
}

func (s syncedSnapshot) Persist(sink raft.SnapshotSink) error {
	s.history.Sync()
	return s.FSMSnapshot.Persist(sink)
}
