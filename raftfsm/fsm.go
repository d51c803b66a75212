// Package raftfsm is portd's allocator as a deterministic [raft.FSM].
//
// The state is a shard's nodes with their leases, its copy of the ranges and teams, its
// clock, and opaque versioned records. It changes only by entries, each a step
// of the clock and a run of commands. The same entries give the same state,
// wherever snapshots and restores fall between them: apply reads no real
// clock, no random source and no map order.
//
// An FSM is safe for concurrent use. Readers take a [View], which never
// changes, and hold up no commit however long they keep it.
package raftfsm

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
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

	// These are derived from live, and so are in no View or snapshot.
	timers     *btree.BTreeG[timer]
	nodeTimers nodeTimers
	index      *index
	// byName has the nodes of live again, as hashing a name takes a fraction of a search of the tree.
	byName map[string]*node
	// everywhere has the reserved numbers, for the tables of all nodes.
	everywhere *bitmap.Set
	// reserves is nil until a service needs it.
	reserves *reserveIndex
	// wasReserved is a copy of everywhere as of the last change to all nodes.
	wasReserved *bitmap.Set
	// roomEverywhere is the last version of RoomTopic("") at which any node may have gained room.
	roomEverywhere uint64
	// teamRoom has, for each team, the last such version at which it came to hold fewer ports.
	teamRoom map[string]uint64

	watchers watchers
	// roomLogs has, by node, the logs that somebody follows.
	roomLogs map[string][]*RoomLog
	// marked has ports that the entry being applied has marked already. It is nil between entries.
	marked map[markScope]*bitmap.Set
	// rules and wall, in Unix milliseconds, are those of the entry being applied, and actor is that of the command.
	rules Rules
	wall  int64
	actor Actor
	// elsewhere is that of the command: see [Beside].
	elsewhere int
	// events are those of the entry so far, if the observer wants them.
	events   []byte
	observer Observer
	// Scratch space, so that a grant allocates nothing but its lease.
	ports  []api.Port
	packer []byte
	spans  []bitmap.Span
}

var _ raft.FSM = (*FSM)(nil)

// lock takes f.mu, and readies a zero FSM.
func (f *FSM) lock() {
	f.mu.Lock()
	if f.timers == nil {
		f.timers, f.index, f.everywhere, f.watchers = newTimers(), newIndex(), new(bitmap.Set), watchers{}
		f.byName = map[string]*node{}
		f.noteReserved()
	}
}

var appliers = [kindEnd]func(*FSM, *wire.Reader) Result{
	kindAllocate:           (*FSM).allocate,
	kindFree:               (*FSM).free,
	kindSetRanges:          (*FSM).setRanges,
	kindTxn:                (*FSM).transact,
	kindResume:             (*FSM).resume,
	kindTick:               (*FSM).tick,
	kindRenew:              (*FSM).renewIDs,
	kindRetry:              (*FSM).retry,
	kindSync:               (*FSM).sync,
	kindPutNode:            (*FSM).putNode,
	kindHeartbeat:          (*FSM).heartbeat,
	kindDeleteNode:         (*FSM).deleteNode,
	kindPlace:              (*FSM).place,
	kindStop:               (*FSM).stop,
	kindReserve:            (*FSM).reserve,
	kindRenewSerials:       (*FSM).renewSerials,
	kindGuardedStop:        (*FSM).guardedStop,
	kindPlaceWithRequests:  (*FSM).placeWithRequests,
	kindTakeBack:           (*FSM).takeBack,
	kindSetTeams:           (*FSM).setTeams,
	kindReserveWithinQuota: (*FSM).reserveWithinQuota,
}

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

	f.lock()
	defer f.mu.Unlock()
	f.frozen, f.rules, f.wall = nil, e.rules, e.wall
	f.live.clock += e.elapsed
	before, wasPending := f.nextDeadline()
	eventsBefore := f.beginEvents()

	commands, body := wire.NewReader(e.commands), new(wire.Reader)
	for i := range results {
		kind := commandKind(commands.Byte())
		*body = wire.NewReader(commands.Text())
		results[i] = f.applyCommand(kind, body)
	}
	f.fireTimers()
	f.marked = nil
	if f.live.events.Count != eventsBefore.Count {
		f.endEvents(eventsBefore)
	}

	if after, pending := f.nextDeadline(); pending && (!wasPending || after < before) {
		f.watchers.wake(DeadlineTopic())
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
	return f.Apply(&raft.Log{Data: NewEntry(LatestRules, wall, 0, encoded)}).([]Result)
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

// Audit returns an error if the bitsets or the timer of a node differ from what its leases
// call for. It holds up commits for one node at a time.
func (f *FSM) Audit() error {
	for name := range f.View().nodes.Scan {
		if err := f.auditNode(name); err != nil {
			return fmt.Errorf("node %s: %w", name, err)
		}
	}
	return errors.Join(f.auditReservations(), f.View().auditTeamUse())
}

func (f *FSM) auditNode(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch n, known := f.live.nodes.Get(name); {
	case n != f.byName[name] || len(f.byName) != f.live.nodes.Len():
		return errors.New("the index by name differs from the nodes")
	case known:
		return errors.Join(n.audit(), n.auditShares(), f.auditTimer(n))
	}
	return nil
}
