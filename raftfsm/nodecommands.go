package raftfsm

import (
	"maps"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// PutNode creates or replaces a node's spec. Its result is Changed unless the
// condition failed. Only replicas that have [Rules2] know a node with Resources.
//
// A node that a team creates is that team's, until an actor without a team writes it.
//
// A node's first spec counts as a heartbeat for all sets. Another heartbeatTTL starts
// the time again for those that are still heard from. No spec revives one that has lapsed.
type PutNode struct {
	// Node must have been normalized.
	Node api.Node
	// IfVersion, if given, is the SpecVersion that the node must have.
	IfVersion *uint64
}

func (*PutNode) kind() commandKind { return kindPutNode }

func (c *PutNode) appendBody(dst []byte) []byte {
	dst = wire.AppendString(dst, c.Node.Name)
	dst = wire.AppendOptional(dst, c.IfVersion)
	return appendNodeSpec(dst, &c.Node, false)
}

func (f *FSM) putNode(body *wire.Reader) Result {
	n := f.lookUp(body.Text())
	ifVersion, conditional := body.Optional()
	spec := readNodeSpec(body)
	t, err := f.actingTeam()
	switch {
	case body.Close() != nil || spec.virtual || spec.Team != "":
		return refuseMalformed()
	case err != nil:
		return refuse(err)
	case conditional && n.specVersion != ifVersion:
		return Result{}
	case n.isVirtual():
		return refuse(api.Errorf(api.ErrConflict, "%s is a virtual node, which portd keeps; register the real machine under a name of its own", n.name))
	case t != nil:
		if spec, err = t.specFor(n, spec); err != nil {
			return refuse(err)
		}
	}
	if n.spec != nil && n.spec.encoded == spec.encoded {
		return Result{Changed: true}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Ranges)) {
		// One that the node had already may stay, though its range has gone.
		if _, had := n.ranges()[name]; !had && f.live.ranges.find(name) == nil {
			return refuse(unknownRange("ranges."+name, name))
		}
	}

	action := api.ActionChanged
	if n.gone {
		action = api.ActionCreated
	}
	n = f.ownPresent(n)
	if n.spec == nil || n.spec.HeartbeatTTL != spec.HeartbeatTTL {
		n.lapsed = n.lapsed && spec.HeartbeatTTL != 0
		f.expectHeartbeat(n, spec)
		n.writeDetails().agents.restart(n.deadline)
	}
	f.logRoomAnywhere(n.name)
	f.setReserved(n, spec.reserved)
	n.spec = spec
	f.settle(n)
	n.specVersion = n.version
	f.madeRoom(n)
	f.announceNode(n, action)
	return Result{Changed: true}
}

// setReserved replaces the ports that no new lease may take on a node. n must still have its old spec.
func (f *FSM) setReserved(n *node, spans []bitmap.Span) {
	if n.spec != nil {
		f.reserves.touch(n.spec.reserved...)
	}
	f.reserves.touch(spans...)
	n.ports.Reserve(spans)
}

func (n *node) ranges() map[string]string {
	if n.spec == nil {
		return nil
	}
	return n.spec.Ranges
}

// NoSuchNode returns the error for a node that is not known.
func NoSuchNode(name string) *api.Error {
	return api.Errorf(api.ErrNotFound, "there is no node %q; register it with PUT /v1/nodes/%s", name, name)
}

// DeleteNode removes a node. Its result is Changed if there was one.
type DeleteNode struct {
	Node string
	// Force ends the node's leases. Without it, a node that has any is refused.
	Force bool
}

func (DeleteNode) kind() commandKind { return kindDeleteNode }

func (c DeleteNode) appendBody(dst []byte) []byte {
	return wire.AppendBool(wire.AppendString(dst, c.Node), c.Force)
}

func (f *FSM) deleteNode(body *wire.Reader) Result {
	n, force := f.lookUp(body.Text()), body.Bool()
	switch {
	case body.Close() != nil:
		return refuseMalformed()
	case n.gone:
		return Result{}
	case n.leases.Len() > 0 && !force:
		return refuse(api.Errorf(api.ErrConflict, "node %s has %d leases; free them first, or end them with force=true", n.name, n.leases.Len()))
	}
	n = f.own(n)
	for _, held := range slices.Collect(n.leases.All()) {
		f.endLease(n, held.Lease, api.LeaseForced)
	}
	f.madeRoom(n)
	f.forget(n)
	return Result{Changed: true}
}

// forget removes a node that f owns and that has no leases.
func (f *FSM) forget(n *node) {
	f.announceNode(n, api.ActionRemoved)
	f.setReserved(n, nil)
	n.spec, n.specVersion, n.lapsed, n.gone, n.cursors = nil, 0, false, true, nil
	if n.details != nil {
		n.details.agents.clear()
	}
	f.logRoomAnywhere(n.name)
	f.settle(n)
}
