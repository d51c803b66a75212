package raftfsm

import (
	"cmp"
	"errors"
	"time"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/ports"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// timersPerEntry bounds the work of one entry when many deadlines fall
// together. The leader ticks again at once while more are due.
const timersPerEntry = 500

// timersDegree keeps the pages of the tree small, as each insertion moves half of one.
const timersDegree = 16

// Tick is a command that does nothing. Like any entry, the one that carries it
// moves the shard's clock.
type Tick struct{}

func (Tick) kind() commandKind            { return kindTick }
func (Tick) appendBody(dst []byte) []byte { return dst }

func (*FSM) tick(body *wire.Reader) Result {
	if body.Close() != nil {
		return refuseMalformed()
	}
	return Result{}
}

// timer is the deadline of a mark, or of a record's alarm. Those of leases and nodes are in [nodeTimers].
//
// All are derived from the state and fire in one total order, so every replica fires the same ones:
// by time, then by node, and within a node its leases by id, its own deadline, and its marks.
type timer struct {
	at   time.Duration
	node string
	// alarm is the key of a record. It is empty for a mark.
	alarm string
	bar   ports.Bar // of a mark
	port  uint16    // the first of a mark
}

func newTimers() *btree.BTreeG[timer] {
	return btree.NewBTreeGOptions(func(a, b timer) bool {
		if a.at != b.at {
			return a.at < b.at
		}
		if a.node != b.node {
			return a.node < b.node
		}
		return cmp.Or(cmp.Compare(a.alarm, b.alarm), cmp.Compare(a.bar, b.bar), cmp.Compare(a.port, b.port)) < 0
	}, btree.Options{NoLocks: true, Degree: timersDegree})
}

// armAll enters the timers of a node that has been restored.
func (f *FSM) armAll(n *node) {
	f.nodeTimers.update(n)
	for bar := range ports.Bars {
		for _, m := range n.marks.of(bar).Scan {
			f.timers.Set(m.timer(n, bar))
		}
	}
}

// nextTimer returns the timer that fires next, if one is pending. If that is one of
// f.nodeTimers, only its time is filled in, and its node is returned too.
func (f *FSM) nextTimer() (next timer, n *node, pending bool) {
	next, pending = f.timers.Min()
	if len(f.nodeTimers) == 0 {
		return next, nil, pending
	}
	first := f.nodeTimers[0]
	if pending && (next.at < first.at || next.at == first.at && next.node < first.node.name) {
		return next, nil, true
	}
	return timer{at: first.at}, first.node, true
}

// fireTimers runs after an entry's commands, so that a renewal in the same
// entry is in time. Each case removes or moves its timer.
func (f *FSM) fireTimers() {
	for range timersPerEntry {
		switch due, n, pending := f.nextTimer(); {
		case !pending || due.at > f.live.clock:
			return
		case n != nil:
			f.expire(f.own(n), due.at)
		case due.alarm != "":
			f.ring(due)
		default:
			n = f.own(f.lookUp(due.node))
			f.liftMark(n, due.bar, due.port)
			f.madeRoom(n)
			f.settle(n)
		}
	}
}

// expire ends one lease whose deadline is at or, if there is none, acts on the node's own.
func (f *FSM) expire(n *node, at time.Duration) {
	switch {
	case n.leases.Soonest() == at:
		lease, reason := n.leases.FirstToEnd().Lease, api.LeaseExpired
		if lease.Header().Stopping {
			reason = api.LeaseReleased
		}
		f.endLease(n, lease, reason)
		f.madeRoom(n)
		f.settle(n)
	case n.spec != nil:
		f.missHeartbeat(n, at)
	default:
		f.forget(n)
	}
}

// nextDeadline returns the clock at which the next timer fires.
func (f *FSM) nextDeadline() (at time.Duration, pending bool) {
	next, _, pending := f.nextTimer()
	return next.at, pending
}

// auditTimer returns an error unless a node's timer is at its earliest deadline.
func (f *FSM) auditTimer(n *node) error {
	var got, want nodeTimer
	if n.timerPlace != 0 {
		got = f.nodeTimers[n.timerPlace-1]
	}
	if at := n.soonest(); at != 0 {
		want = nodeTimer{at, n}
	}
	if got != want {
		return errors.New("its timer differs from its deadlines")
	}
	return nil
}
