package serverset

import (
	"cmp"
	"strconv"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

// batch is the transaction that a controller is building.
type batch struct {
	txn           raftfsm.Txn
	bytes, budget int
	// changed are the sets whose records it will write.
	changed map[*setState]struct{}
	// Once it has committed, the scheduler is told the wants of these sets, and these stops.
	wanting map[*setState]struct{}
	stops   []raftfsm.Stop
}

func (c *controller) beginBatch() {
	c.batch = batch{txn: raftfsm.Txn{c.fence}, budget: batchBytes, changed: map[*setState]struct{}{}, wanting: map[*setState]struct{}{}}
}

func (c *controller) endBatch() batch {
	for set := range c.changed {
		c.write(setKind.Put(object.Stored[setRecord]{Name: set.Name, Value: set.record()}))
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
	b.bytes += len(w.Name) + len(w.Value)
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

// replace takes out before and puts in after, which it comes to own. Either may be nil.
func (c *controller) replace(set *setState, before, after *server) {
	if after != nil {
		after.unsynced = after.Node != "" && c.isFromBackup(after)
	}
	set.replace(before, after)
	switch node := cmp.Or(after, before).Node; {
	case set.hosts.byNode[node] == nil:
		if delete(c.setsOn[node], set); len(c.setsOn[node]) == 0 {
			delete(c.setsOn, node)
		}
	case node == "":
	case c.setsOn[node] == nil:
		c.setsOn[node] = map[*setState]struct{}{set: {}}
	default:
		c.setsOn[node][set] = struct{}{}
	}
}

// save stores a new or changed server, and returns it as stored. A new state
// gets the alarm that goes with it.
func (c *controller) save(set *setState, next server) *server {
	var alarm *time.Duration
	if before := set.servers[next.Name]; before == nil || before.State != next.State {
		alarm = new(timeoutOf(next.State, &set.Set))
	}
	return c.saveWithAlarm(set, next, alarm)
}

// saveWithAlarm leaves the server's alarm as it is, if alarm is nil.
func (c *controller) saveWithAlarm(set *setState, next server, alarm *time.Duration) *server {
	next.Version = c.touch(set)
	if next.State != api.ServerAllocated {
		next.AllocatedAt = ""
		c.lapseClaims(set, next.Name)
	} else if next.AllocatedAt == "" {
		next.AllocatedAt = next.Version
	}
	before := set.servers[next.Name]
	c.replace(set, before, &next)
	c.tellScheduler(set, before, &next)

	write := serverKind.Put(object.Stored[*server]{Name: within(set.Name, next.Name), Value: &next})
	write.Alarm = alarm
	c.write(write)
	return &next
}

func (c *controller) remove(set *setState, s *server) {
	c.touch(set)
	c.lapseClaims(set, s.Name)
	c.replace(set, s, nil)
	c.tellScheduler(set, s, nil)
	c.write(serverKind.Remove(object.Stored[*server]{Name: within(set.Name, s.Name)}))
}

// shutDown stops a server. One that has no lease has nothing to wait for, and goes.
func (c *controller) shutDown(set *setState, s server) *server {
	s.State = api.ServerShutdown
	if s.hasLease() {
		return c.save(set, s)
	}
	c.remove(set, set.servers[s.Name])
	return &s
}
