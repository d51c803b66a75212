package raftfsm

import (
	"fmt"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/ports"
)

func refuseID(nodeName, id string) Result {
	return refuse(&api.Error{
		Code:    api.ErrIDConflict,
		Field:   "id",
		Message: fmt.Sprintf("node %s has a lease %q with other ports; free it first, or use another id", nodeName, id),
	})
}

func (n *node) portConflict(wanted *api.Port, index int) refusal {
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

func rangeExhausted(nodeName string, wanted api.Port, index, available int) refusal {
	return func() *api.Error {
		err := &api.Error{Code: api.ErrRangeExhausted, Field: portField(index, "range"), Reason: api.ReasonFull}
		count := max(wanted.Count, 1)
		if available < count {
			err.Message = fmt.Sprintf("range %q on node %s has %d free ports left for an entry that needs %d; free a lease, or widen the range",
				wanted.Range, nodeName, available, count)
			return err
		}
		err.Reason = api.ReasonFragmented
		err.Message = fmt.Sprintf("range %q on node %s has %d free ports, but not %d in a row from a multiple of %d; free a lease, or widen the range",
			wanted.Range, nodeName, available, count, max(wanted.Align, 1))
		return err
	}
}
