package placement

import (
	"errors"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/raftfsm/event"
)

// update is what the scheduler's events make of one placement. Its methods do no I/O.
type update struct {
	// found starts as the placement is stored, and ends as it is to be.
	found
	before record
	events []scheduler.Event
	// request waits to create the placement, if it is not nil.
	request *request

	changed bool
	// endedBy is the name of the token that ended its lease.
	endedBy string
	// spare are the leases to free once the record is written.
	spare []scheduler.LeaseRef
	// answered says that the request is over, with a refusal or not.
	answered, created bool
	refusal           error
}

func (u *update) exists() bool { return u.Value.Lease != scheduler.LeaseRef{} }

// wouldReplaceLease reports whether the events offer the placement another lease, by a move or from a backup.
func (u *update) wouldReplaceLease() (moves, recovers bool) {
	for _, e := range u.events {
		if e.Granted != nil && u.exists() && e.Lease != u.Value.Lease {
			moves, recovers = moves || u.isMove(e), recovers || e.Granted.Restored
		}
	}
	return moves, recovers
}

// isMove reports whether an event grants the real lease that the pending placement wants.
func (u *update) isMove(e scheduler.Event) bool {
	return e.Granted != nil && e.Lease != u.Value.Lease && e.Token == u.Version
}

func (u *update) decide() {
	// An event may tell of the lease too, but only one that was looked up is known to be held, and renewed.
	mayMove := u.lease != nil
	for _, e := range u.events {
		answers := u.request != nil && !u.answered && e.Token == u.request.token
		switch {
		case e.Granted != nil:
			u.takeLease(e, answers, mayMove)
		case e.Refused != nil && answers:
			u.answered, u.refusal = true, explain(e)
		case e.Refused == nil && e.Lease == u.Value.Lease:
			u.Value, u.lease, u.changed, u.endedBy = record{}, nil, true, e.By
		}
	}
}

func explain(e scheduler.Event) error {
	if errors.Is(e.Refused, api.ErrIDConflict) {
		return api.Errorf(api.ErrConflict, "node %s has a lease %s that no placement owns, as a sync adopted it; free it first", e.Lease.Node, e.Lease.ID)
	}
	return e.Refused
}

func (u *update) takeLease(e scheduler.Event, answers, mayMove bool) {
	granted, isPending := e.Granted, u.lease != nil && u.lease.Virtual
	u.answered = u.answered || answers
	switch {
	case e.Lease == u.Value.Lease:
		u.lease = granted
	case answers && (!u.exists() || u.Version == u.request.Replaces):
		u.bind(granted, record{Request: u.request.Placement, Created: time.Now()})
		u.created = true
	case mayMove && isPending && e.Token == u.Version:
		u.bind(granted, u.Value)
	case granted.Restored && u.prefers(granted):
		u.bind(granted, recoverRecord(u.Name, granted))
		u.answered = u.request != nil // it is overtaken, and its sender finds this placement
	case !granted.Restored || granted.Virtual: // a real one from a backup may be in use, and stays
		u.spare = append(u.spare, e.Lease)
	}
}

// prefers reports whether a lease from a backup is more likely the placement's than the one that it has.
func (u *update) prefers(restored *raftfsm.Owned) bool {
	switch {
	case u.lease == nil:
		return true
	case u.lease.Virtual != restored.Virtual:
		return u.lease.Virtual
	default:
		return u.Value.Recovered && restored.Lease.CreatedAt.After(u.lease.Lease.CreatedAt)
	}
}

func (u *update) bind(granted *raftfsm.Owned, to record) {
	if u.lease != nil && u.lease.Virtual {
		u.spare = append(u.spare, u.Value.Lease)
	}
	to.Lease, to.Granted, to.Pending = scheduler.RefOf(granted.Lease), granted.Lease.Ports, granted.Virtual
	u.Value, u.lease, u.changed = to, granted, true
}

// recoverRecord returns a record for a lease whose own is missing from the backup.
func recoverRecord(name string, owned *raftfsm.Owned) record {
	lease := owned.Lease
	return record{Created: lease.CreatedAt, Recovered: true, Request: api.Placement{
		Name: name, Ports: api.Unresolve(lease.Ports), Labels: lease.Labels, TTL: lease.TTL,
		NodeSelector: owned.Selector, Scheduling: api.Packed, Overflow: owned.Virtual,
	}}
}

func (u *update) write() raftfsm.Write {
	write := kind.Remove(u.Stored)
	if u.exists() {
		write = kind.Put(u.Stored)
	}
	write.Announce = u.announce()
	return write
}

// announce returns the events of the write. A new placement may replace the record of one whose lease has ended.
func (u *update) announce() (all event.Announcement) {
	existed := u.before.Lease != scheduler.LeaseRef{}
	isSame := existed && u.exists() && u.Value.Created.Equal(u.before.Created)
	if existed && !isSame {
		all = u.before.announceRemoval(u.endedBy)
	}
	switch {
	case isSame:
		all += event.Announce(api.ActionChanged, "", new(show(u.Stored, *u.lease)))
	case u.exists() && u.created:
		all += event.Announce(api.ActionCreated, u.request.actor.Name, new(show(u.Stored, *u.lease)))
	case u.exists():
		all += event.Announce(api.ActionCreated, "", new(show(u.Stored, *u.lease)))
	}
	return all
}

// written takes the result of write, which fails only if the placement was deleted meanwhile.
func (u *update) written(result raftfsm.Result) {
	if u.Version = result.Version; !result.Changed && u.exists() {
		u.spare = append(u.spare, u.Value.Lease)
		u.Value, u.lease, u.created = record{}, nil, false
	}
}

func (u *update) outcome() outcome {
	if !u.created || u.lease == nil {
		return outcome{Overtaken: true}
	}
	return outcome{Placement: show(u.Stored, *u.lease)}
}

// want returns what the placement wants now, unless that is as before. A pending one wants a real node.
func (u *update) want() (_ scheduler.Want, changed bool) {
	if u.lease == nil || !u.lease.Virtual {
		return scheduler.Want{Name: api.PlacementPrefix + u.Name}, u.changed || !u.exists()
	}
	want := wantOf(u.Value.Request)
	want.Moves, want.Since, want.Token = 1, u.Value.Created, u.Version
	want.Pinned, want.From = scheduler.Pin(want.Ports, u.lease.Lease.Ports), u.Value.Lease.Node
	return want, true
}

func wantOf(p api.Placement) scheduler.Want {
	id := api.PlacementPrefix + p.Name
	return scheduler.Want{
		Name: id, IDs: []string{id}, Ports: p.Ports, Selector: p.NodeSelector, Scheduling: p.Scheduling, Overflow: p.Overflow, Labels: p.Labels, TTL: p.TTL,
	}
}
