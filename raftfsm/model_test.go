package raftfsm_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// model is the API's rules done the slow way: it keeps leases as the API shows
// them, and asks all of them about one number at a time. It shares no logic
// with the allocator or with package api.
type model struct {
	ranges   raftfsm.SetRanges
	leases   map[onNode]api.Lease
	requests map[onNode][]api.Port
	cursors  map[onNode]int
	serial   uint64
}

// onNode is a lease id or a range name on one node.
type onNode struct{ node, name string }

// outcome is what a caller can see of a result, its message aside.
type outcome struct {
	Changed bool
	Lease   api.Lease
	Code    api.Code
	Field   string
	Reason  api.Reason
	// Holders has every lease in the way. The allocator may name any one.
	Holders []string
}

func newModel() *model {
	return &model{leases: map[onNode]api.Lease{}, requests: map[onNode][]api.Port{}, cursors: map[onNode]int{}}
}

func (m *model) apply(command raftfsm.Command) outcome {
	switch c := command.(type) {
	case *raftfsm.Allocate:
		return m.allocate(c)
	case *raftfsm.Free:
		key := onNode{c.Node, c.ID}
		lease, ok := m.leases[key]
		if !ok || c.Serial != nil && *c.Serial != lease.Serial {
			return outcome{}
		}
		delete(m.leases, key)
		delete(m.requests, key)
		return outcome{Changed: true}
	case raftfsm.SetRanges:
		if c.Version <= m.ranges.Version {
			return outcome{}
		}
		m.ranges = c
		return outcome{Changed: true}
	default:
		panic(fmt.Sprintf("the model has no rule for %T", command))
	}
}

func (m *model) allocate(c *raftfsm.Allocate) outcome {
	key := onNode{c.Node, c.ID}
	existing, idTaken := m.leases[key]
	if idTaken && slices.Equal(m.requests[key], c.Ports) {
		return outcome{Lease: existing}
	}
	for i, p := range c.Ports {
		if _, known := m.ranges.Ranges[p.Range]; p.Range != "" && !known {
			return outcome{Code: api.ErrInvalid, Field: fmt.Sprintf("ports[%d].range", i)}
		}
	}
	if idTaken {
		return outcome{Code: api.ErrIDConflict, Field: "id"}
	}

	entries, cursors := slices.Clone(c.Ports), maps.Clone(m.cursors)
	held := m.holdings(c.Node)
	for i, p := range entries {
		if p.PortPolicy != api.Static {
			continue
		}
		if holders := held.inTheWayOf(p); holders != nil {
			return outcome{Code: api.ErrPortConflict, Field: fmt.Sprintf("ports[%d].hostPort", i), Holders: holders}
		}
		held.add(c.ID, p)
	}
	for i := range entries {
		p := &entries[i]
		if p.PortPolicy == api.Static || p.PortPolicy == api.None {
			continue
		}
		cursor := onNode{c.Node, p.Range}
		if reason := held.pick(p, m.ranges.Ranges[p.Range], cursors[cursor]); reason != "" {
			return outcome{Code: api.ErrRangeExhausted, Field: fmt.Sprintf("ports[%d].range", i), Reason: reason}
		}
		held.add(c.ID, *p)
		cursors[cursor] = p.HostPort + blockSize(*p)
	}

	m.serial++
	lease := api.Lease{Node: c.Node, ID: c.ID, Serial: m.serial, CreatedAt: wall, Ports: []api.Port{}, Labels: c.Labels}
	for _, p := range entries {
		lease.Ports = append(lease.Ports, shown(p)...)
	}
	m.leases[key], m.requests[key], m.cursors = lease, c.Ports, cursors
	return outcome{Changed: true, Lease: lease}
}

func (m *model) sortedLeases() []api.Lease {
	return slices.SortedFunc(maps.Values(m.leases), func(a, b api.Lease) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.ID, b.ID))
	})
}

func blockSize(p api.Port) int { return max(p.Count, 1) }

// shown returns the entries that p is answered with.
func shown(p api.Port) []api.Port {
	if p.Protocol != api.TCPUDP {
		return []api.Port{p}
	}
	tcp, udp := p, p
	tcp.Name, tcp.Protocol = strings.TrimPrefix(p.Name+"-tcp", "-"), api.TCP
	udp.Name, udp.Protocol = strings.TrimPrefix(p.Name+"-udp", "-"), api.UDP
	return []api.Port{tcp, udp}
}

// holdings is who holds each number of one node.
type holdings map[int][]api.PortHolder

func (m *model) holdings(node string) holdings {
	held := holdings{}
	for _, lease := range m.sortedLeases() {
		for _, p := range lease.Ports {
			if lease.Node == node && p.PortPolicy != api.None {
				held.add(lease.ID, p)
			}
		}
	}
	return held
}

func (h holdings) add(id string, entry api.Port) {
	for _, p := range shown(entry) {
		for port := p.HostPort; port < p.HostPort+blockSize(p); port++ {
			h[port] = append(h[port], api.PortHolder{Holder: id, Protocol: p.Protocol, HostIP: p.HostIP})
		}
	}
}

func addressesOverlap(a, b string) bool { return a == b || a == "" || b == "" }

// inTheWayOf is the conflict rule.
func (h holdings) inTheWayOf(entry api.Port) (ids []string) {
	for _, p := range shown(entry) {
		for port := p.HostPort; port < p.HostPort+blockSize(p); port++ {
			for _, other := range h[port] {
				if other.Protocol == p.Protocol && addressesOverlap(other.HostIP, p.HostIP) {
					ids = append(ids, other.Holder)
				}
			}
		}
	}
	return ids
}

// pick is the pick rule. It fills in p, or says why it cannot.
func (h holdings) pick(p *api.Port, list api.PortList, cursor int) api.Reason {
	var free []int
	for _, span := range list {
		for port := int(span.First); port <= int(span.Last); port++ {
			if !slices.ContainsFunc(h[port], func(other api.PortHolder) bool { return addressesOverlap(other.HostIP, p.HostIP) }) {
				free = append(free, port)
			}
		}
	}
	size := blockSize(*p)
	if len(free) < size {
		return api.ReasonFull
	}
	var starts []int
	for i, port := range free[:len(free)-size+1] {
		if port%max(p.Align, 1) == 0 && free[i+size-1] == port+size-1 {
			starts = append(starts, port)
		}
	}
	if starts == nil {
		return api.ReasonFragmented
	}
	ahead, _ := slices.BinarySearch(starts, cursor)
	p.HostPort = starts[ahead%len(starts)]
	if p.PortPolicy == api.Passthrough {
		p.ContainerPort = p.HostPort
	}
	return ""
}
