package raftfsm_test

import (
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// The model's rules for owned leases on real nodes, and for their requests.

func (m *model) requested(node string) (sum api.Amounts) {
	for _, lease := range m.leasesOn(node) {
		if lease.Requests != nil {
			sum.MilliCPU += lease.Requests.Amounts().MilliCPU
			sum.MemoryBytes += lease.Requests.Amounts().MemoryBytes
		}
	}
	return sum
}

func (m *model) admits(c *raftfsm.Place) bool {
	n := m.nodes[c.Lease.Node]
	if n == nil {
		return false
	}
	has, requested := n.spec.Resources, m.requested(c.Lease.Node)
	owner := m.ownerOf(c.Lease.ID)
	overQuota, _ := m.excess(owner, c.Lease.Node, c.Lease.Ports, 0)
	return !slices.Contains([]bool{
		!overQuota, !m.overridden(owner, c.Lease.Node, c.Lease.Ports), n.spec.Team == "" || n.spec.Team == nameOf(owner),
		n.isReady(), !n.spec.Cordoned, !n.spec.Draining, n.spec.Labels.Match(c.Selector),
		c.Set == "" || n.isReadyFor(c.Set) && (n.spec.Sets == nil || n.spec.Sets[c.Set]),
		n.spec.Capacity == nil || len(m.leasesOn(c.Lease.Node)) < *n.spec.Capacity,
		has.CPU == "" || c.Requests.MilliCPU == 0 || requested.MilliCPU+c.Requests.MilliCPU <= has.Amounts().MilliCPU,
		has.Memory == "" || c.Requests.MemoryBytes == 0 || requested.MemoryBytes+c.Requests.MemoryBytes <= has.Amounts().MemoryBytes,
	}, false)
}

func (m *model) place(c *raftfsm.Place) outcome {
	for i, p := range c.Lease.Ports {
		if _, known := m.ranges.Ranges[p.Range]; p.Range != "" && !known {
			return outcome{Code: api.ErrInvalid, Field: fieldOf(i, "range")}
		}
	}
	if _, taken := m.leases[onNode{c.Lease.Node, c.Lease.ID}]; taken {
		return outcome{Code: api.ErrIDConflict, Field: "id"}
	}
	if !m.admits(c) {
		return outcome{Code: api.ErrNoNodeFits}
	}
	granted := m.allocate(&c.Lease)
	if granted.Code != "" {
		return outcome{Code: api.ErrNoNodeFits}
	}
	return m.withRequests(granted.Lease, c.Requests)
}

func (m *model) withRequests(lease api.Lease, requests api.Amounts) outcome {
	if requests != (api.Amounts{}) {
		lease.Requests = new(requests.Resources())
		m.leases[onNode{lease.Node, lease.ID}] = lease
	}
	return outcome{Changed: true, Lease: lease}
}

func (m *model) takeBack(c *raftfsm.TakeBack) outcome {
	key := onNode{c.Lease.Node, c.Lease.ID}
	if m.nodes[key.node] == nil {
		return outcome{Code: api.ErrNotFound}
	}
	held := m.holdings(key.node)
	for i, p := range c.Lease.Ports {
		others := slices.DeleteFunc(held.inTheWayOf(p), func(id string) bool { return id == key.name })
		if p.PortPolicy != api.None && len(others) > 0 {
			return outcome{Code: api.ErrPortConflict, Field: fieldOf(i, "hostPort"), Holders: others}
		}
	}
	var replaced int
	if request, replaces := m.requests[key]; replaces {
		replaced = costOf(request)
	}
	if perNode, inAll := m.excess(m.ownerOf(key.name), key.node, c.Lease.Ports, replaced); perNode || inAll {
		return outcome{Code: api.ErrQuotaExceeded}
	}
	if replaced > 0 {
		m.end(key)
	}
	granted := m.grant(api.Lease{Node: key.node, ID: key.name, Ports: c.Lease.Ports, Labels: c.Lease.Labels, TTL: c.Lease.TTL})
	return m.withRequests(granted, c.Requests)
}
