package serverset

import (
	"strconv"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

// choresRecord is rewritten to wake the supplier.
var choresRecord = raftfsm.Record{Kind: "chores", Name: "sets"}

// batch is the transaction that a controller is building.
type batch struct {
	txn           raftfsm.Txn
	bytes, budget int
	// changed are the sets whose records it will write.
	changed   map[*setState]struct{}
	hasChores bool
}

func (c *controller) beginBatch() {
	c.batch = batch{txn: raftfsm.Txn{c.fence}, budget: batchBytes, changed: map[*setState]struct{}{}}
}

func (c *controller) endBatch() raftfsm.Txn {
	for p := range c.changed {
		c.write(setKind.Put(object.Stored[setRecord]{Name: p.Name, Value: p.record()}))
	}
	if c.hasChores {
		c.write(raftfsm.Write{Record: choresRecord})
	}
	defer c.beginBatch()
	return c.txn
}

func (r *batch) full() bool { return r.bytes >= r.budget }

func (r *batch) write(w raftfsm.Write) {
	w.Blind = true
	r.txn = append(r.txn, w)
	r.bytes += len(w.Name) + len(w.Value)
}

// touch notes a change to a set, and returns its new version.
func (c *controller) touch(p *setState) string {
	p.Changes++
	c.changed[p], c.needPass[p] = struct{}{}, struct{}{}
	return strconv.FormatUint(p.Changes, 10)
}

func (c *controller) note(p *setState, kind api.EventType, reason, message string) {
	p.Events = object.AddEvent(p.Events, api.Event{Type: kind, Reason: reason, Message: message}, time.Now())
	c.touch(p)
}

// save stores a new or changed server, and returns it as stored. A new state
// gets the alarm that goes with it.
func (c *controller) save(p *setState, next server) *server {
	var alarm *time.Duration
	if before := p.servers[next.Name]; before == nil || before.State != next.State {
		alarm = new(timeoutOf(next.State, &p.Set))
	}
	return c.saveWithAlarm(p, next, alarm)
}

// saveWithAlarm leaves the server's alarm as it is, if alarm is nil.
func (c *controller) saveWithAlarm(p *setState, next server, alarm *time.Duration) *server {
	if next.Version = c.touch(p); next.State != api.ServerAllocated {
		next.AllocatedAt = ""
		c.lapseClaims(p, next.Name)
	} else if next.AllocatedAt == "" {
		next.AllocatedAt = next.Version
	}
	next.unsynced = c.isUnsynced(&next)
	p.replace(p.servers[next.Name], &next)
	c.hasChores = c.hasChores || !next.hasLease() || next.State == api.ServerShutdown

	write := serverKind.Put(object.Stored[*server]{Name: within(p.Name, next.Name), Value: &next})
	write.Alarm = alarm
	c.write(write)
	return &next
}

func (c *controller) remove(p *setState, s *server) {
	c.touch(p)
	c.lapseClaims(p, s.Name)
	p.replace(s, nil)
	c.write(serverKind.Remove(object.Stored[*server]{Name: within(p.Name, s.Name)}))
}

// shutDown stops a server. One that has no lease has nothing to wait for, and goes.
func (c *controller) shutDown(p *setState, s server) *server {
	if s.State = api.ServerShutdown; s.hasLease() {
		return c.save(p, s)
	}
	c.remove(p, p.servers[s.Name])
	return &s
}
