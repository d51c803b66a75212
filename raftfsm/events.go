package raftfsm

import (
	"iter"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/event"
	"github.com/portd/portd/raftfsm/internal/packed"
)

// Apply derives events from what it changes. The state holds only their number, so every replica
// gives each event the same sequence number, whether it keeps a history or not.

// maxKeptEvents is the largest buffer of events that is kept for the next entry.
const maxKeptEvents = 1 << 20

// Observer is told what each entry has changed, while the FSM is locked.
type Observer struct {
	// Events, if it is not nil, is passed the events of each entry that has any, and the empty batch that begins the history.
	Events func(event.Batch)
	// LeaseEnded, if it is not nil, is told of each lease on a real node that ends.
	LeaseEnded func(api.LeaseReason)
}

// Observe sets the observer. Call it before the first entry is applied.
func (f *FSM) Observe(observer Observer) { f.observer = observer }

// Events returns how far the shard's events have come.
func (v *View) Events() event.Position { return v.events }

// No record has beforeHistoryKind, so for a replica of the first release [BeforeHistory] always holds.
const beforeHistoryKind = "before-history"

// BeforeHistory returns a condition that has its [Txn] refused once the shard's history has begun.
func BeforeHistory() Write { return Write{Record: Record{Kind: beforeHistoryKind}, OnlyCheck: true} }

// beginEvents starts the history at the first entry that has a time, and that no replica of the first release will apply.
func (f *FSM) beginEvents() (before event.Position) {
	if f.live.events.Time == 0 && f.rules >= Rules2 && f.wall != 0 {
		f.live.events.Time = f.wall
		f.endEvents(event.Position{Time: f.wall})
	}
	return f.live.events
}

func (f *FSM) endEvents(before event.Position) {
	if f.observer.Events != nil {
		f.observer.Events(event.Batch{Before: before, After: f.live.events, Data: f.events})
	}
	if f.events = f.events[:0]; cap(f.events) > maxKeptEvents {
		f.events = nil
	}
}

// countEvents reports whether the events are to be encoded too.
func (f *FSM) countEvents(count uint64) bool {
	if f.live.events.Time == 0 {
		return false
	}
	f.live.events.Count += count
	if f.wall != 0 {
		f.live.events.Time = f.wall
	}
	return f.observer.Events != nil
}

// announceLease takes no reason for a grant.
func (f *FSM) announceLease(n *node, lease packed.Lease, reason api.LeaseReason) {
	if n.isVirtual() {
		return
	}
	if reason != "" && f.observer.LeaseEnded != nil {
		f.observer.LeaseEnded(reason)
	}
	if f.countEvents(1) {
		f.events = event.AppendLease(f.events, f.wall, reason, f.actor.Name, n.name, string(lease))
	}
}

// announceNode leaves the ranges out of the status, since to count them would take a pass over the node's leases.
func (f *FSM) announceNode(n *node, action api.Action) {
	if n.isVirtual() || !f.countEvents(1) {
		return
	}
	shown := f.live.showNodeWith(n, map[string]api.RangeStatus{})
	f.events = event.Announce(action, f.actor.Name, &shown).AppendEvents(f.events, f.wall, 0, "")
}

func (f *FSM) announceWrite(w *Write, version uint64) {
	if w.Announce != "" && f.countEvents(w.Announce.Count()) {
		f.events = w.Announce.AppendEvents(f.events, f.wall, version, w.Value)
	}
}

// Holdings yields the leases on real nodes that match a filter, and were granted by a time, unless that is zero.
func (v *View) Holdings(filter api.LeaseFilter, grantedBy time.Time) iter.Seq[api.Holding] {
	return func(yield func(api.Holding) bool) {
		for lease := range v.Leases(filter, "", "") {
			n, _ := v.nodes.Get(lease.Node)
			held, _ := n.leases.Get(lease.ID)
			header := held.Header()
			if n.isVirtual() || !grantedBy.IsZero() && header.CreatedMillis() > grantedBy.UnixMilli() {
				continue
			}
			if !yield(api.Holding{Lease: lease, By: header.By}) {
				return
			}
		}
	}
}
