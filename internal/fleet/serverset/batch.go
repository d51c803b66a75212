package serverset

import (
	"context"
	"strconv"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/raftfsm"
)

// batch is the transaction that a controller is building.
type batch struct {
	txn           raftfsm.Txn
	bytes, budget int
	// changed are the sets whose records it will write, and removing the removed servers.
	changed  map[*setState]struct{}
	removing map[*removedServers]struct{}
	// revised are the sets that the present job or pass has changed the settings of.
	revised []*setState

	// The rest is done once it has committed. The scheduler is told the wants of these sets, further wants, and these stops.
	wanting map[*setState]struct{}
	wants   []scheduler.Want
	stops   []raftfsm.Stop
	// changedHosts have watches to wake.
	changedHosts map[hostRef]struct{}
	onCommit     []func()
}

func (c *controller) beginBatch() {
	c.batch = batch{
		txn: raftfsm.Txn{c.fence}, budget: batchBytes, changed: map[*setState]struct{}{}, removing: map[*removedServers]struct{}{},
		wanting: map[*setState]struct{}{}, changedHosts: map[hostRef]struct{}{},
	}
}

func (c *controller) endBatch() batch {
	c.announceRevised()
	for set := range c.changed {
		c.timeAutoIDs(set)
		record := set.record()
		c.write(setKind.Put(object.Stored[setRecord]{Name: set.Name, Value: record}))
		if differBeyondSums(&set.announced, &record.Status) {
			c.announceSet(set, record)
		}
	}
	for removed := range c.removing {
		c.writeRemoved(removed)
	}
	defer c.beginBatch()
	return c.batch
}

// allow lets the batch grow by some bytes more, and no further.
func (b *batch) allow(bytes int) { b.budget = b.bytes + bytes }

func (b *batch) full() bool { return b.bytes >= b.budget }

func (b *batch) write(w raftfsm.Write) {
	w.Blind = true
	b.txn = append(b.txn, w)
	b.bytes += len(w.Name) + len(w.Value) + len(w.Announce)
}

func (b *batch) erase(kind, name string) {
	b.write(raftfsm.Write{Record: raftfsm.Record{Kind: kind, Name: name}, Delete: true})
}

// followUp asks something of other shards once the batch has committed, beside the next batches, so that
// no claim waits for them. The function that work returns is then run by the controller.
func (c *controller) followUp(work func(context.Context) func(*controller)) {
	c.onCommit = append(c.onCommit, func() {
		go func() {
			ctx, cancel := context.WithTimeout(c.lifetime, scheduler.CallTimeout)
			defer cancel()
			c.later(work(ctx))
		}()
	})
}

// touch notes a change to a set, and returns its new version.
func (c *controller) touch(set *setState) string {
	set.Changes++
	c.changed[set] = struct{}{}
	c.queuePass(set)
	return strconv.FormatUint(set.Changes, 10)
}

func (c *controller) note(set *setState, kind api.EventType, reason, message string) {
	set.Events = object.AddEvent(set.Events, api.Event{Type: kind, Reason: reason, Message: message}, time.Now())
	c.touch(set)
}
