package raftfsm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/ports"
)

// leaseTree maps ids to leases. A copy shares its pages until one is written.
type leaseTree = btree.Map[string, packed.Lease]

// node is the state of one machine.
type node struct {
	name    string
	leases  leaseTree
	cursors []cursor
	// version is the shard's count of changes when this node last changed.
	version uint64

	// ports is derived from the leases. All copies of a node share it, so in a
	// View it shows the present, and is only advice.
	ports *ports.Table
	epoch uint64
}

// cursor is where the next pick from a range starts to look.
type cursor struct {
	rangeName string
	next      uint16
}

func newNode(name string, epoch uint64) *node {
	return &node{name: strings.Clone(name), ports: new(ports.Table), epoch: epoch}
}

// own returns a copy of n that no View shares, which may be n itself.
func (f *FSM) own(n *node) *node {
	if n.epoch == f.epoch {
		return n
	}
	owned := &node{
		name: n.name, leases: *n.leases.Copy(), cursors: slices.Clone(n.cursors),
		version: n.version, ports: n.ports, epoch: f.epoch,
	}
	f.live.nodes.Set(owned.name, owned)
	return owned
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

// claimLease enters a stored lease's ports into a table.
func claimLease(table *ports.Table, lease packed.Lease) error {
	var few [4]api.Port
	entries := lease.Ports(few[:])
	for i := range entries {
		if !table.Claim(&entries[i]) {
			return fmt.Errorf("lease %q conflicts with another at port %d", lease.Header().ID, entries[i].HostPort)
		}
	}
	return nil
}

func (n *node) audit() error {
	var rebuilt ports.Table
	for _, lease := range n.leases.Scan {
		if err := claimLease(&rebuilt, lease); err != nil {
			return err
		}
	}
	if !rebuilt.Equal(n.ports) {
		return errors.New("its bitsets differ from its leases")
	}
	return nil
}
