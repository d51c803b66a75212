package raftfsm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/leases"
	"github.com/portd/portd/raftfsm/internal/ports"
)

// forgetAfter is how long a node that only an allocate created outlasts its last lease.
const forgetAfter = time.Hour

// node is the state of one machine. A copy shares the pages of its leases and marks
// until one is written. Its fields fill 192 bytes, and one more would cost 16.
type node struct {
	name    string
	leases  leases.Table
	cursors []cursor
	marks   *marks
	details *nodeDetails

	// spec is nil on a node that only an allocate created.
	spec *nodeSpec
	// deadline is when the next heartbeat is due or, with no spec, when the node
	// is forgotten. It is 0 if neither is.
	deadline time.Duration
	// lapsed is set from a missed heartbeat until the next.
	lapsed bool
	// gone hides a node that was deleted or forgotten, while its marks run out.
	gone bool
	// common is [node.isCommon] as of when it was last settled. It is derived.
	common bool
	// timerPlace is 1 more than its index in [nodeTimers], or 0. It is derived, and is not for Views.
	timerPlace int32
	// misses counts the frees that found no lease. See [Retry].
	misses uint64

	// These are the shard's counts of changes at the last change to this node's
	// leases, to anything that it shows, to its spec, and to its standing.
	leaseVersion, version, specVersion, standingVersion uint64

	// The rest is derived. All copies of a node share its ports, so in a View
	// they show the present, and are only advice.
	ports *ports.Table
	// listing is nil without a spec. It is not for Views.
	listing *listing
	epoch   uint64
}

// nodeDetails is the part of a node that those which only an allocate created mostly lack. It fits in 128 bytes.
type nodeDetails struct {
	agents agents
	// noted is the node's standing when it was last settled. It is derived.
	noted storedStanding
	// requested sums the requests of its leases. It is derived.
	requested api.Amounts
	// shares is nil until a team has had something on the node. It is derived.
	shares *[]teamShare
}

// noDetails stands for those of a node that has none.
var noDetails nodeDetails

// readDetails returns details that must not be changed.
func (n *node) readDetails() *nodeDetails { return cmp.Or(n.details, &noDetails) }

// writeDetails takes a node that no View shares.
func (n *node) writeDetails() *nodeDetails {
	if n.details == nil {
		n.details = new(nodeDetails)
	}
	return n.details
}

func (f *FSM) newNode(name string) *node {
	return &node{name: strings.Clone(name), ports: &ports.Table{Everywhere: f.everywhere}, epoch: f.epoch}
}

// own returns a copy of n that no View shares, which may be n itself.
func (f *FSM) own(n *node) *node {
	if n.epoch == f.epoch {
		return n
	}
	owned := *n
	owned.leases, owned.marks = n.leases.Copy(), n.marks.copy()
	owned.cursors, owned.epoch = slices.Clone(n.cursors), f.epoch
	if n.details != nil {
		owned.details = new(*n.details)
		owned.details.agents.heard = slices.Clone(n.details.agents.heard)
		if n.details.shares != nil {
			owned.details.shares = new(slices.Clone(n.shares()))
		}
	}
	f.store(&owned)
	f.nodeTimers.follow(&owned)
	return &owned
}

// store puts a node in the state, in place of any of its name.
func (f *FSM) store(n *node) {
	f.live.nodes.Set(n.name, n)
	f.byName[n.name] = n
}

// lookUp returns the named node, or a new one that is not in the state. Like
// any that is gone, that one is brought in by [FSM.ownPresent].
func (f *FSM) lookUp(name string) *node {
	n, known := f.byName[name]
	if !known {
		n = f.newNode(name)
		n.gone = true
	}
	return n
}

func (f *FSM) ownPresent(n *node) *node {
	if n = f.own(n); n.gone {
		n.gone = false
		f.store(n)
	}
	return n
}

// ownForLease is ownPresent for a lease that names its node, and so creates one that is not known.
func (f *FSM) ownForLease(n *node) *node {
	isNew := n.gone
	if n = f.ownPresent(n); isNew {
		f.announceNode(n, api.ActionCreated)
	}
	return n
}

// settle finishes a change to a node that f owns.
func (f *FSM) settle(n *node) {
	f.live.nodeChanges++
	n.version = f.live.nodeChanges
	switch empty := n.leases.Len() == 0; {
	case empty && n.isVirtual():
		n.spec, n.gone = nil, true
	case n.spec != nil:
	case !empty || n.gone:
		n.deadline = 0
	case n.deadline == 0:
		n.deadline = f.live.clock + forgetAfter
	}
	f.recountShares(n)
	f.nodeTimers.update(n)
	f.reindex(n)
	f.noteStanding(n)
	if n.gone && n.marks.isEmpty() {
		f.live.nodes.Delete(n.name)
		delete(f.byName, n.name)
	}
	f.watchers.wakeBoth(NodesTopic(n.name))
}

func (n *node) isVirtual() bool { return n.spec != nil && n.spec.virtual }

func (n *node) isDraining() bool { return n.spec != nil && n.spec.Draining }

func (n *node) isReady() bool { return n.spec != nil && *n.spec.Ready && !n.lapsed }

// cursor is where the next pick from a range starts to look.
type cursor struct {
	rangeName string
	next      uint16
}

func (n *node) cursorIndex(rangeName string) int {
	return slices.IndexFunc(n.cursors, func(c cursor) bool { return c.rangeName == rangeName })
}

func (n *node) cursor(rangeName string) uint16 {
	if i := n.cursorIndex(rangeName); i >= 0 {
		return n.cursors[i].next
	}
	return 0
}

// cursorAfter wraps from the highest port to 0, where a search starts over.
func cursorAfter(pick *api.Port) uint16 { return uint16(pick.LastPort() + 1) }

// moveCursor records a pick. A first pick from a range also drops the cursors
// of ranges that have gone, so that they do not pile up.
func (n *node) moveCursor(pick *api.Port, ranges rangeTable) {
	if i := n.cursorIndex(pick.Range); i >= 0 {
		n.cursors[i].next = cursorAfter(pick)
		return
	}
	n.cursors = slices.DeleteFunc(n.cursors, func(c cursor) bool { return ranges.find(c.rangeName) == nil })
	n.cursors = append(n.cursors, cursor{strings.Clone(pick.Range), cursorAfter(pick)})
}

// buildPorts returns the bitsets that the node's leases, marks and spec call for.
func (n *node) buildPorts() (*ports.Table, error) {
	table := new(ports.Table)
	for id, entries := range entriesOf(&n.leases) {
		if err := claimLease(table, id, entries); err != nil {
			return nil, err
		}
	}
	n.addBars(table)
	return table, nil
}

func claimLease(table *ports.Table, id string, entries []api.Port) error {
	for i := range entries {
		if !table.Claim(&entries[i]) {
			return fmt.Errorf("lease %q conflicts with another at port %d", id, entries[i].HostPort)
		}
	}
	return nil
}

// addBars enters the node's marks and reserved ports in a table.
func (n *node) addBars(table *ports.Table) {
	for bar := range ports.Bars {
		for _, m := range n.marks.of(bar).Scan {
			table.Bar(bar, m.span)
		}
	}
	if n.spec != nil {
		table.Reserve(n.spec.reserved)
	}
}

func (n *node) audit() error {
	rebuilt, err := n.buildPorts()
	if err == nil && !rebuilt.Equal(n.ports) {
		err = errors.New("its bitsets differ from its leases")
	}
	var recounted node
	for lease := range n.leases.All() {
		recounted.addRequests(lease.Header().Requests, 1)
	}
	if err == nil && recounted.readDetails().requested != n.readDetails().requested {
		err = errors.New("its sum of requests differs from its leases")
	}
	return err
}
