// Package raftfsm is portd's allocator as a deterministic [raft.FSM].
//
// The state is the leases of a shard's nodes, the shard's copy of the ranges,
// and opaque versioned records. It changes only by entries, each a run of
// commands. The same commands give the same state however they are divided
// among entries, and wherever snapshots and restores fall between them: apply
// reads no clock, no random source and no map order.
//
// An FSM is safe for concurrent use. Readers take a [View], which never
// changes, and hold up no commit however long they keep it.
package raftfsm

import (
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// FSM is the replicated state of one shard. The zero value is an empty one.
type FSM struct {
	mu   sync.Mutex
	live View
	// frozen is the View last handed out, until the next entry outdates it.
	frozen *View
	// epoch counts the Views handed out. A node of an earlier epoch is shared
	// with a View, and is copied before it is changed.
	epoch uint64

	// Scratch space, so that a grant allocates nothing but its lease.
	ports  []api.Port
	packer []byte
}

var _ raft.FSM = (*FSM)(nil)

// Apply applies an entry made by [NewEntry], and returns a []Result with one
// element for each of its commands.
//
// It panics on an entry that [CheckEntry] refuses: to skip one would leave
// this replica silently different from the others.
func (f *FSM) Apply(log *raft.Log) any {
	e, err := parseEntry(log.Data)
	if err != nil {
		panic(fmt.Sprintf("raftfsm: log entry %d: %v", log.Index, err))
	}
	results := make([]Result, e.count)

	f.mu.Lock()
	defer f.mu.Unlock()
	f.frozen = nil
	commands := wire.NewReader(e.commands)
	for i := range results {
		kind, body := commandKind(commands.Byte()), wire.NewReader(commands.Text())
		switch kind {
		case kindAllocate:
			results[i] = f.allocate(&body, e.wall)
		case kindFree:
			results[i] = f.free(&body)
		case kindSetRanges:
			results[i] = f.setRanges(&body)
		case kindTxn:
			results[i] = f.transact(&body)
		case kindResume:
			results[i] = f.resume(&body)
		}
	}
	return results
}

// Execute applies commands directly, without a log. It builds the state that a
// new group starts from.
func (f *FSM) Execute(wall time.Time, commands ...Command) []Result {
	var encoded []byte
	for _, command := range commands {
		encoded = AppendCommand(encoded, command)
	}
	return f.Apply(&raft.Log{Data: NewEntry(wall, encoded)}).([]Result)
}

// View returns the state as of the last entry applied. It takes constant time.
func (f *FSM) View() *View {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.frozen == nil {
		f.epoch++
		f.frozen = f.live.share()
	}
	return f.frozen
}

// Audit returns an error if the bitsets of a node differ from what its leases
// hold. It holds up commits for one node at a time.
func (f *FSM) Audit() error {
	for name := range f.View().nodes.Scan {
		if err := f.auditNode(name); err != nil {
			return fmt.Errorf("node %s: %w", name, err)
		}
	}
	return nil
}

func (f *FSM) auditNode(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if n, ok := f.live.nodes.Get(name); ok {
		return n.audit()
	}
	return nil
}
