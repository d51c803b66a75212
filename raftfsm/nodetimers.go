package raftfsm

import (
	"container/heap"
	"time"
)

// nodeTimers has one timer for each node that has a deadline, of its own or of a lease: the earliest.
// So a lease costs no timer, and to renew all the leases of a node moves one.
//
// It is a heap in the order of time and then name. Each node knows its place in it, so nothing is searched for.
type nodeTimers []nodeTimer

type nodeTimer struct {
	at   time.Duration
	node *node
}

// soonest returns the earliest of the node's own deadline and those of its leases and agents, or 0.
func (n *node) soonest() time.Duration {
	at := earlier(n.deadline, n.leases.Soonest())
	if n.details != nil {
		at = earlier(at, n.details.agents.soonest)
	}
	return at
}

// earlier returns the earlier of two deadlines, where 0 is none.
func earlier(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// update sets, moves or clears the timer of a node whose deadlines may have changed.
func (t *nodeTimers) update(n *node) {
	at, index := n.soonest(), int(n.timerPlace)-1
	switch {
	case index < 0 && at == 0:
	case index < 0:
		*t = append(*t, nodeTimer{at, n}) // heap.Push would allocate, to pass it as an interface
		n.timerPlace = int32(len(*t))
		heap.Fix(t, len(*t)-1)
	case at == 0:
		heap.Remove(t, index)
	case at != (*t)[index].at:
		(*t)[index].at = at
		heap.Fix(t, index)
	}
}

// follow hands the timer of a node, if it has one, to its copy.
func (t *nodeTimers) follow(copied *node) {
	if copied.timerPlace != 0 {
		(*t)[copied.timerPlace-1].node = copied
	}
}

// The rest is for package heap.

func (t *nodeTimers) Len() int { return len(*t) }

func (t *nodeTimers) Less(i, j int) bool {
	a, b := &(*t)[i], &(*t)[j]
	return a.at < b.at || a.at == b.at && a.node.name < b.node.name
}

func (t *nodeTimers) Swap(i, j int) {
	a, b := &(*t)[i], &(*t)[j]
	*a, *b = *b, *a
	a.node.timerPlace, b.node.timerPlace = int32(i+1), int32(j+1)
}

func (*nodeTimers) Push(any) { panic("raftfsm: a node's timer is added by update") }

func (t *nodeTimers) Pop() any {
	last := len(*t) - 1
	(*t)[last].node.timerPlace = 0
	(*t)[last] = nodeTimer{}
	*t = (*t)[:last]
	return nil
}
