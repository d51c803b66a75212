package faults

import (
	"fmt"

	"github.com/portd/portd/api"
)

// inventory is the ports of one node's leases, at one moment of a span. It shows
// conflicts among holders that no client follows, such as unclaimed servers.
type inventory struct {
	span
	node string
	held []heldPort
}

type heldPort struct {
	lease string
	port  int
}

// listLeases returns the leases that match a query, and records an inventory of each node.
func (v *visitor) listLeases(query string) []api.Lease {
	leases, o := askList[api.Lease](v, "/v1/leases?"+query)
	v.history.update(func() { v.history.inventories = append(v.history.inventories, inventoriesOf(leases, o.span)...) })
	return leases
}

// inventoriesOf needs the leases in the order of a list.
func inventoriesOf(leases []api.Lease, when span) (all []inventory) {
	for i, l := range leases {
		if i == 0 || l.Node != leases[i-1].Node {
			all = append(all, inventory{span: when, node: l.Node})
		}
		latest := &all[len(all)-1]
		for _, port := range portsOf(l.Ports) {
			latest.held = append(latest.held, heldPort{l.ID, port})
		}
	}
	return all
}

// conflict returns the first port that a lease shares, with another or with a service that existed all the while.
func (inv inventory) conflict(services []*tenure) error {
	holders := map[int]string{}
	for _, s := range services {
		if s.from < inv.from && inv.to < s.to {
			for _, port := range s.ports {
				holders[port] = "the service " + s.tenant.name
			}
		}
	}
	for _, h := range inv.held {
		if other, taken := holders[h.port]; taken {
			return fmt.Errorf("%w: at %.3fs, %s and %s have %d on %s", errSharedPort, inv.to.Seconds(), other, h.lease, h.port, inv.node)
		}
		holders[h.port] = h.lease
	}
	return nil
}
