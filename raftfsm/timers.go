package raftfsm

import (
	"cmp"
	"time"

	"github.com/tidwall/btree"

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

type timerKind uint8

const (
	leaseTimer timerKind = iota
	nodeTimer
	markTimer
	alarmTimer
)

// timer is a deadline that a node or a record holds. The set of them is derived
// from those and is in one total order, so every replica fires the same ones.
type timer struct {
	at   time.Duration
	node string
	id   string // of a lease, or the key of a record
	kind timerKind
	bar  ports.Bar // of a mark
	port uint16    // the first of a mark
}

func newTimers() *btree.BTreeG[timer] {
	return btree.NewBTreeGOptions(func(a, b timer) bool {
		if a.at != b.at {
			return a.at < b.at
		}
		if a.node != b.node {
			return a.node < b.node
		}
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.id, b.id), cmp.Compare(a.bar, b.bar), cmp.Compare(a.port, b.port)) < 0
	}, btree.Options{NoLocks: true, Degree: timersDegree})
}

// armAll enters the timers of a node that has been restored.
func (f *FSM) armAll(n *node) {
	for id, at := range n.deadlines.Scan {
		f.timers.Set(timer{at: at, node: n.name, kind: leaseTimer, id: id})
	}
	if n.deadline != 0 {
		f.timers.Set(timer{at: n.deadline, node: n.name, kind: nodeTimer})
	}
	for bar := range ports.Bars {
		for _, m := range n.marks[bar].Scan {
			f.timers.Set(m.timer(n, bar))
		}
	}
}

// setDeadline moves the node's own deadline; 0 clears it.
func (f *FSM) setDeadline(n *node, at time.Duration) {
	if n.deadline != 0 {
		f.timers.Delete(timer{at: n.deadline, node: n.name, kind: nodeTimer})
	}
	if n.deadline = at; at != 0 {
		f.timers.Set(timer{at: at, node: n.name, kind: nodeTimer})
	}
}

// setLeaseDeadline moves a lease's deadline; 0 clears it. It keeps id.
func (f *FSM) setLeaseDeadline(n *node, id string, at time.Duration) {
	var before time.Duration
	if at == 0 {
		before, _ = n.deadlines.Delete(id)
	} else {
		before, _ = n.deadlines.Set(id, at)
	}
	if before != 0 {
		f.timers.Delete(timer{at: before, node: n.name, kind: leaseTimer, id: id})
	}
	if at != 0 {
		f.timers.Set(timer{at: at, node: n.name, kind: leaseTimer, id: id})
	}
}

// fireTimers runs after an entry's commands, so that a renewal in the same
// entry is in time. Each case removes its timer.
func (f *FSM) fireTimers() {
	for range timersPerEntry {
		due, pending := f.timers.Min()
		if !pending || due.at > f.live.clock {
			return
		}
		if due.kind == alarmTimer {
			f.ring(due)
			continue
		}
		n := f.own(f.lookUp(due.node))
		switch {
		case due.kind == leaseTimer:
			lease, _ := n.leases.Get(due.id)
			f.endLease(n, lease)
			f.madeRoom(n)
		case due.kind == markTimer:
			f.liftMark(n, due.bar, due.port)
			f.madeRoom(n)
		case n.spec != nil:
			f.setDeadline(n, 0)
			n.lapsed = true
		default:
			f.forget(n)
			continue
		}
		f.settle(n)
	}
}

// nextDeadline returns the clock at which the next timer fires.
func (f *FSM) nextDeadline() (at time.Duration, pending bool) {
	next, pending := f.timers.Min()
	return next.at, pending
}
