package lease

import (
	"fmt"
	"strings"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// queue finds the oldest waiter of a node that fits, without trying the others.
//
// Waiters are grouped by need: ports that all of the group's waiters require. While a need does
// not fit, its group is blocked and costs nothing. A release reopens only the groups that it
// could help, and one try can block a group again.
//
// A waiter first joins the group of the part of its request that did not fit, which
// many different requests may share. If it still does not fit once that part does,
// it moves to the group of the requests that ask for the same as it does.
//
// A queue is not safe for concurrent use.
type queue struct {
	node    string
	advisor advisor
	// changes returns what has happened on the node since its last call.
	changes func() raftfsm.Room

	groups map[groupKey]*group
	// open has the groups that are not known to be blocked, by their oldest waiters.
	open    *btree.BTreeG[*group]
	blocked blockedGroups
	byID    map[string]map[*waiter]struct{}
}

// advisor is the part of [raftfsm.Advisor] that a queue asks.
type advisor interface {
	WouldAnswer(*raftfsm.Allocate) bool
	Blocker(node string, entries []api.Port) (raftfsm.Blocker, bool)
}

// groupKind says what a group's need is.
type groupKind uint8

const (
	untried     groupKind = iota // there is no need yet, and the group is never blocked
	samePart                     // the need is a [raftfsm.Blocker]'s
	sameRequest                  // the need is all that they ask for
)

type groupKey struct {
	kind groupKind
	need string
}

// group is never empty.
type group struct {
	key     groupKey
	need    []api.Port
	waiters *btree.BTreeG[*waiter] // oldest first
	// blocker is nil while the group is open.
	blocker *raftfsm.Blocker
}

func (g *group) oldest() *waiter {
	w, _ := g.waiters.Min()
	return w
}

func newQueue(node string, advisor advisor, changes func() raftfsm.Room) *queue {
	return &queue{
		node: node, advisor: advisor, changes: changes,
		groups: map[groupKey]*group{}, byID: map[string]map[*waiter]struct{}{},
		open: btree.NewBTreeGOptions(func(a, b *group) bool { return a.oldest().isOlderThan(b.oldest()) }, btree.Options{NoLocks: true}),
	}
}

// add queues a waiter that is not in the queue.
func (q *queue) add(w *waiter) {
	id := w.request.ID
	if q.byID[id] == nil {
		q.byID[id] = map[*waiter]struct{}{}
	}
	q.byID[id][w] = struct{}{}
	q.enterGroup(w, untried, nil)
}

// remove takes a waiter out, if it is in the queue.
func (q *queue) remove(w *waiter) {
	if w.group == nil {
		return
	}
	q.leaveGroup(w)
	id := w.request.ID
	delete(q.byID[id], w)
	if len(q.byID[id]) == 0 {
		delete(q.byID, id)
	}
}

// step tries the oldest waiter that may fit. If it does, step takes it out and
// returns it. more is false once no waiter is left to try.
func (q *queue) step() (fits *waiter, more bool) {
	q.reopen(q.changes())
	g, found := q.open.Min()
	if !found {
		return nil, false
	}
	if blocker, blocked := q.advisor.Blocker(q.node, g.need); blocked {
		q.open.Delete(g)
		q.blocked.add(g, blocker)
		return nil, true
	}
	w := g.oldest()
	if !q.advisor.WouldAnswer(w.request) {
		q.regroup(w)
		return nil, true
	}
	// The room that it fits in may be new, and then an older waiter may fit too.
	q.reopen(q.changes())
	if first, _ := q.open.Min(); first.oldest() != w {
		return nil, true
	}
	q.remove(w)
	return w, true
}

// regroup moves a waiter that does not fit, although the need of its group does.
func (q *queue) regroup(w *waiter) {
	wasUntried := w.group.key.kind == untried
	q.leaveGroup(w)
	if wasUntried {
		if blocker, blocked := q.advisor.Blocker(q.node, w.request.Ports); blocked {
			q.enterGroup(w, samePart, []api.Port{blocker.Need})
		} else { // room has been made this moment
			q.enterGroup(w, untried, nil)
		}
		return
	}
	q.enterGroup(w, sameRequest, w.request.Ports)
}

// reopen unblocks the groups and waiters that the changes could help.
func (q *queue) reopen(changes raftfsm.Room) {
	for _, release := range changes.Released {
		q.unblock(q.blocked.helpedBy(release))
	}
	// A grant moves the cursor, and whether several picks fit together depends on where the first falls.
	if len(changes.Granted) > 0 {
		q.unblock(q.blocked.helpedByGrant())
	}
	// A waiter whose id has a lease gets an answer, whether or not its ports are free.
	for _, id := range changes.Granted {
		q.retryID(id)
	}
	if changes.Anywhere {
		for id := range q.byID {
			q.retryID(id)
		}
	}
}

func (q *queue) unblock(groups []*group) {
	for _, g := range groups {
		q.blocked.remove(g)
		q.open.Set(g)
	}
}

func (q *queue) retryID(id string) {
	for w := range q.byID[id] {
		if w.group.key.kind != untried {
			q.leaveGroup(w)
			q.enterGroup(w, untried, nil)
		}
	}
}

// enterGroup adds a waiter to the group for a need. A blocked group stays blocked, because any
// release since it was blocked is still to be read from q.changes.
func (q *queue) enterGroup(w *waiter, kind groupKind, need []api.Port) {
	key := groupKey{kind, describeNeed(need)}
	g := q.groups[key]
	switch {
	case g == nil:
		g = &group{key: key, need: need, waiters: btree.NewBTreeGOptions((*waiter).isOlderThan, btree.Options{NoLocks: true})}
		q.groups[key] = g
	case g.blocker == nil:
		q.open.Delete(g) // as its place may change
	}
	w.group = g
	g.waiters.Set(w)
	if g.blocker == nil {
		q.open.Set(g)
	}
}

func (q *queue) leaveGroup(w *waiter) {
	g := w.group
	if g.blocker == nil {
		q.open.Delete(g) // as its place may change
	}
	w.group = nil
	g.waiters.Delete(w)
	switch {
	case g.waiters.Len() == 0:
		delete(q.groups, g.key)
		q.blocked.remove(g)
	case g.blocker == nil:
		q.open.Set(g)
	}
}

// describeNeed returns the same text for entries that differ only in what does not decide whether they fit.
func describeNeed(entries []api.Port) string {
	var text strings.Builder
	for i := range entries {
		if p := &entries[i]; p.PortPolicy != api.None {
			fmt.Fprintf(&text, "%s %s %s %d %d %d,", p.Protocol, p.Range, p.HostIP, p.HostPort, p.Count, p.Align)
		}
	}
	return text.String()
}
