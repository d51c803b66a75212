package raftfsm

import (
	"fmt"

	"github.com/portd/portd/api"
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
			`report all that runs there with POST /v1/sync and "complete":true, or run: portd cluster resume`, nodeName)
}

// explain says why an entry cannot be taken.
func (f *FSM) explain(n *node, wanted *api.Port, index int) refusal {
	if wanted.PortPolicy.Picks() {
		return f.rangeExhausted(n, *wanted, index)
	}
	if port, reserved := n.ports.FirstReserved(wanted); reserved && !n.ports.IsHeld(wanted) {
		return refusalOf(&api.Error{
			Code: api.ErrPortConflict, Field: portField(index, "hostPort"), Holder: api.HolderReserved,
			Message: fmt.Sprintf("port %d is reserved on node %s; ask for another, or change the node's reserved list", port, n.name),
		})
	}
	return f.portConflict(n, wanted, index)
}

func (f *FSM) portConflict(n *node, wanted *api.Port, index int) refusal {
	if port, reserved := f.everywhere.First(ports.SpanOf(wanted)); reserved {
		holder, _ := f.live.reservations.Get(port)
		return refusalOf(heldEverywhere(port, holder, portField(index, "hostPort")))
	}
	if n.ports.Holders == nil {
		n.ports.Holders = ports.NewHolders()
		var entries []api.Port
		for id, lease := range n.leases.Scan {
			entries = lease.Ports(entries)
			n.ports.Holders.Add(id, entries)
		}
	}
	held, found := n.ports.Holders.Find(wanted)
	nodeName, port := n.name, max(held.First, wanted.HostPort)
	return func() *api.Error {
		if !found {
			return api.Invalidf(portField(index, "hostPort"), "overlaps another entry of the same request")
		}
		return &api.Error{
			Code:   api.ErrPortConflict,
			Field:  portField(index, "hostPort"),
			Holder: held.Holder,
			Message: fmt.Sprintf("port %d/%s on node %s is held by %q; free that lease, or ask for another port",
				port, held.Protocol, nodeName, held.Holder),
		}
	}
}

func (f *FSM) rangeExhausted(n *node, wanted api.Port, index int) refusal {
	spans := f.spansFor(n, &wanted)
	nodeName, available, cooling := n.name, n.ports.Available(wanted.HostIP, spans), n.ports.FitsOnceLifted(&wanted, spans)
	return func() *api.Error {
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
