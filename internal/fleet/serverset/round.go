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

// round is the transaction that a keeper is building.
type round struct {
	txn           raftfsm.Txn
	bytes, budget int
	// changed are the sets whose records it will write.
	changed   map[*pool]struct{}
	hasChores bool
}

func (k *keeper) beginRound() {
	k.round = round{txn: raftfsm.Txn{k.fence}, budget: roundBytes, changed: map[*pool]struct{}{}}
}

func (k *keeper) endRound() raftfsm.Txn {
	for p := range k.changed {
		k.write(setKind.Put(object.Stored[setRecord]{Name: p.Name, Value: p.record()}))
	}
	if k.hasChores {
		k.write(raftfsm.Write{Record: choresRecord})
	}
	defer k.beginRound()
	return k.txn
}

func (r *round) full() bool { return r.bytes >= r.budget }

func (r *round) write(w raftfsm.Write) {
	w.Blind = true
	r.txn = append(r.txn, w)
	r.bytes += len(w.Name) + len(w.Value)
}

// touch notes a change to a set, and returns its new version.
func (k *keeper) touch(p *pool) string {
	p.Changes++
	k.changed[p], k.unsettled[p] = struct{}{}, struct{}{}
	return strconv.FormatUint(p.Changes, 10)
}

func (k *keeper) note(p *pool, kind api.EventType, reason, message string) {
	p.Events = object.AddEvent(p.Events, api.Event{Type: kind, Reason: reason, Message: message}, time.Now())
	k.touch(p)
}

// save stores a new or changed server, and returns it as stored. A new state
// gets the alarm that goes with it.
func (k *keeper) save(p *pool, next server) *server {
	var alarm *time.Duration
	if before := p.servers[next.Name]; before == nil || before.State != next.State {
		alarm = new(timeoutOf(next.State, &p.Set))
	}
	return k.saveWithAlarm(p, next, alarm)
}

// saveWithAlarm leaves the server's alarm as it is, if alarm is nil.
func (k *keeper) saveWithAlarm(p *pool, next server, alarm *time.Duration) *server {
	if next.Version = k.touch(p); next.State != api.ServerAllocated {
		next.AllocatedAt = ""
		k.lapseClaims(p, next.Name)
	} else if next.AllocatedAt == "" {
		next.AllocatedAt = next.Version
	}
	next.unsynced = k.isUnsynced(&next)
	p.replace(p.servers[next.Name], &next)
	k.hasChores = k.hasChores || !next.hasLease() || next.State == api.ServerShutdown

	write := serverKind.Put(object.Stored[*server]{Name: within(p.Name, next.Name), Value: &next})
	write.Alarm = alarm
	k.write(write)
	return &next
}

func (k *keeper) remove(p *pool, s *server) {
	k.touch(p)
	k.lapseClaims(p, s.Name)
	p.replace(s, nil)
	k.write(serverKind.Remove(object.Stored[*server]{Name: within(p.Name, s.Name)}))
}

// shutDown stops a server. One that has no lease has nothing to wait for, and goes.
func (k *keeper) shutDown(p *pool, s server) *server {
	if s.State = api.ServerShutdown; s.hasLease() {
		return k.save(p, s)
	}
	k.remove(p, p.servers[s.Name])
	return &s
}
