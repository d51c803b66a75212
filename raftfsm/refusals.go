package raftfsm

import (
	"fmt"
	"iter"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/leases"
	"github.com/portd/portd/raftfsm/internal/ports"
)

func idConflict(nodeName, id string) *api.Error {
	return &api.Error{
		Code:    api.ErrIDConflict,
		Field:   "id",
		Message: fmt.Sprintf("node %s has a lease %q with other ports; free it first, or use another id", nodeName, id),
	}
}

func unknownRange(field, name string) *api.Error {
	return api.Invalidf(field, "%q is not a range; create it with PUT /v1/ranges/%s", name, name)
}

func needsSync(nodeName string) *api.Error {
	return api.Errorf(api.ErrNeedsSync,
		"this cluster was restored from a backup, which lacks later grants, so ports on node %s may be in use that portd takes for free; "+
			`report all that runs there with POST /v1/sync and "complete":true (portd sync --node %[1]s --complete), or run: portd cluster resume --node %[1]s`, nodeName)
}

// explanation words why a request does not fit on a node. It needs no lock.
// It is nil for a request that fits.
type explanation func(node string) *api.Error

func (e explanation) errorOn(node string) *api.Error {
	if e == nil {
		return nil
	}
	return e(node)
}

// explain says why [FSM.plan] stopped at an entry.
func (f *FSM) explain(n *node, entries []api.Port, index int, findHolder holderSearch) explanation {
	wanted := &entries[index]
	if wanted.PortPolicy.Picks() {
		return rangeExhausted(n, *wanted, index, f.spansLeftFor(n, entries, index))
	}
	if port, reserved := n.ports.FirstReserved(wanted); reserved && !n.ports.IsHeld(wanted) && !overlapsEarlierStatic(entries, index) {
		return func(node string) *api.Error { return reservedOn(node, index, port) }
	}
	return f.portConflict(n, wanted, index, findHolder)
}

func reservedOn(node string, index int, port uint16) *api.Error {
	return &api.Error{
		Code: api.ErrPortConflict, Field: portField(index, "hostPort"), Holder: api.HolderReserved,
		Message: fmt.Sprintf("port %d is reserved on node %s; ask for another, or change the node's reserved list", port, node),
	}
}

// holderSearch looks for the holding that conflicts with an entry. What it
// returns needs no lock, and tells of the node as it was at the call.
type holderSearch func(n *node, wanted api.Port) func() (ports.Holding, bool)

// holderByIndex is for apply, where a batch may have a thousand conflicts on one
// node. It builds the node's index, if this is its first.
func (n *node) holderByIndex(wanted api.Port) func() (ports.Holding, bool) {
	if n.ports.Holders == nil {
		n.ports.Holders = ports.NewHolders()
		for id, entries := range entriesOf(&n.leases) {
			n.ports.Holders.Add(id, entries)
		}
	}
	held, found := n.ports.Holders.Find(&wanted)
	return func() (ports.Holding, bool) { return held, found }
}

// holderByScan is for advice, which must not leave an index on every node that
// it is asked about. It puts the scan off until the lock has been released.
func (n *node) holderByScan(wanted api.Port) func() (ports.Holding, bool) {
	if n.ports.Holders != nil {
		return n.holderByIndex(wanted)
	}
	held := n.leases.Copy()
	return func() (ports.Holding, bool) { return ports.FindAmong(entriesOf(&held), &wanted) }
}

// entriesOf yields the id and the entries of each lease. It reuses the memory of the entries.
func entriesOf(table *leases.Table) iter.Seq2[string, []api.Port] {
	return func(yield func(string, []api.Port) bool) {
		var entries []api.Port
		for lease := range table.All() {
			entries = lease.Ports(entries)
			if !yield(lease.ID(), entries) {
				return
			}
		}
	}
}

func (f *FSM) portConflict(n *node, wanted *api.Port, index int, findHolder holderSearch) explanation {
	if port, reserved := f.everywhere.First(ports.SpanOf(wanted)); reserved {
		holder, _ := f.live.reservations.Get(port)
		return func(string) *api.Error { return heldEverywhere(port, holder, portField(index, "hostPort")) }
	}
	holding, firstWanted := findHolder(n, *wanted), wanted.HostPort
	return func(node string) *api.Error {
		held, found := holding()
		if !found {
			return api.Invalidf(portField(index, "hostPort"), "overlaps another entry of the same request")
		}
		return &api.Error{
			Code:   api.ErrPortConflict,
			Field:  portField(index, "hostPort"),
			Holder: held.Holder,
			Message: fmt.Sprintf("port %d/%s on node %s is held by the lease %q; free that lease, or ask for another port",
				max(held.First, firstWanted), held.Protocol, node, held.Holder),
		}
	}
}

// rangeExhausted takes the spans in which the pick failed.
func rangeExhausted(n *node, wanted api.Port, index int, spans []bitmap.Span) explanation {
	available, cooling := n.ports.Available(wanted.HostIP, spans), n.ports.FitsOnceLifted(&wanted, spans)
	return func(nodeName string) *api.Error {
		err := &api.Error{Code: api.ErrRangeExhausted, Field: portField(index, "range")}
		where, count := fmt.Sprintf("range %q on node %s", wanted.Range, nodeName), max(wanted.Count, 1)
		switch {
		case cooling:
			err.Reason = api.ReasonCooling
			err.Message = where + " has room only in ports that are cooling or busy; try again later, or ask with wait"
		case available < count:
			err.Reason = api.ReasonFull
			err.Message = fmt.Sprintf("%s has %d free ports left for an entry that needs %d; free a lease, or widen the range", where, available, count)
		default:
			err.Reason = api.ReasonFragmented
			err.Message = fmt.Sprintf("%s has %d free ports, but not %d in a row from a multiple of %d; free a lease, or widen the range",
				where, available, count, max(wanted.Align, 1))
		}
		return err
	}
}
