package raftfsm_test

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// The model's rules for nodes, and for sync.

type modelNode struct {
	spec               api.Node
	registered, lapsed bool
	lastEnded          time.Duration
	// lastHeard has the sets that have not lapsed. "" stands for all.
	lastHeard map[string]time.Duration
}

func (n *modelNode) isReady() bool { return *n.spec.Ready && !n.lapsed }

func (m *model) ensureNode(name string) *modelNode {
	if m.nodes[name] == nil {
		m.nodes[name] = &modelNode{spec: api.Node{Name: name, Ready: new(false)}, lastHeard: map[string]time.Duration{}}
	}
	return m.nodes[name]
}

func (m *model) specOf(node string) api.Node { return cmp.Or(m.nodes[node], new(modelNode)).spec }

func (m *model) putNode(spec api.Node) outcome {
	if m.acting != nil && !m.mayPut(&spec) {
		return outcome{Code: api.ErrForbidden}
	}
	for name := range spec.Ranges {
		if _, known := m.ranges.Ranges[name]; !known {
			return outcome{Code: api.ErrInvalid, Field: "ranges." + name}
		}
	}
	n := m.ensureNode(spec.Name)
	switch {
	case n.spec.HeartbeatTTL == 0:
		n.lastHeard = map[string]time.Duration{"": m.now}
	case n.spec.HeartbeatTTL != spec.HeartbeatTTL:
		for set := range n.lastHeard {
			n.lastHeard[set] = m.now
		}
	}
	n.spec, n.registered, n.lapsed = spec, true, n.lapsed && spec.HeartbeatTTL != 0
	return outcome{Changed: true}
}

func (m *model) heartbeat(c raftfsm.Heartbeat) outcome {
	if m.acting != nil && slices.ContainsFunc(c.Sets, func(set string) bool { return !owns(m.acting, set) }) {
		return outcome{Code: api.ErrForbidden, Field: "sets"}
	}
	n, sets := m.nodes[c.Node], c.Sets
	switch {
	case n == nil:
		return outcome{Code: api.ErrNotFound}
	case m.acting != nil && n.spec.Team != "" && n.spec.Team != m.acting.Name:
		sets = nil
	case len(sets) > 0:
	case m.acting != nil:
		sets = m.heardFromTeam(n)
	default:
		sets = []string{""}
	}
	for _, set := range sets {
		n.lastHeard[set], n.lapsed = m.now, false
	}
	return outcome{Answer: api.HeartbeatResponse{Ready: n.isReady(), Draining: n.spec.Draining}}
}

func (n *modelNode) isReadyFor(set string) bool {
	_, forAll := n.lastHeard[""]
	forSet := slices.ContainsFunc(slices.Collect(maps.Keys(n.lastHeard)), func(heard string) bool { return matchesPattern(heard, set) })
	return n.isReady() && (n.spec.HeartbeatTTL == 0 || forAll || forSet)
}

func (m *model) deleteNode(c raftfsm.DeleteNode) outcome {
	leases := m.leasesOn(c.Node)
	switch {
	case m.nodes[c.Node] == nil:
		return outcome{}
	case len(leases) > 0 && !c.Force:
		return outcome{Code: api.ErrConflict}
	}
	for _, lease := range leases {
		m.end(onNode{c.Node, lease.ID})
	}
	m.forget(c.Node)
	return outcome{Changed: true}
}

func (m *model) forget(name string) {
	delete(m.nodes, name)
	maps.DeleteFunc(m.cursors, func(key onNode, _ int) bool { return key.node == name })
}

func numbersIn(list api.PortList) (numbers []int) {
	for _, span := range list {
		for port := int(span.First); port <= int(span.Last); port++ {
			numbers = append(numbers, port)
		}
	}
	return numbers
}

func parsed(list string) api.PortList {
	spans, err := api.ParsePortList(list)
	if err != nil {
		panic(err)
	}
	return spans
}

func (m *model) rangeOn(node, name string) []int {
	if list, replaced := m.specOf(node).Ranges[name]; replaced {
		return numbersIn(parsed(list))
	}
	return numbersIn(m.ranges.Ranges[name])
}

func (m *model) isReserved(node string, port int) bool {
	return slices.ContainsFunc(parsed(m.specOf(node).Reserved), func(s api.Span) bool { return int(s.First) <= port && port <= int(s.Last) })
}

func (m *model) portStatus(node string, held holdings, port int) api.PortStatus {
	left := max(m.busy[portOn{node, port}], m.cooling[portOn{node, port}]) - m.now
	freeIn := api.Duration(math.Ceil(left.Seconds())) * api.Duration(time.Second)
	switch {
	case held[port] != nil:
		return api.PortStatus{State: api.PortHeld, Holders: held[port]}
	case m.isReserved(node, port):
		return api.PortStatus{State: api.PortReserved}
	case m.busy[portOn{node, port}] != 0:
		return api.PortStatus{State: api.PortBusy, FreeIn: freeIn}
	case m.cooling[portOn{node, port}] != 0:
		return api.PortStatus{State: api.PortCooling, FreeIn: freeIn}
	default:
		return api.PortStatus{State: api.PortFree}
	}
}

func (m *model) shownNode(name string) api.Node {
	node, held := m.specOf(name), m.holdings(name)
	node.Status = api.NodeStatus{Ready: m.nodes[name].isReady(), Unregistered: !m.nodes[name].registered, Leases: len(m.leasesOn(name)), Ranges: map[string]api.RangeStatus{}}
	if requested := m.requested(name); requested != (api.Amounts{}) || node.Resources != (api.Resources{}) {
		node.Status.Requested = requested.Resources()
	}
	for rangeName := range m.ranges.Ranges {
		numbers, count := m.rangeOn(name, rangeName), map[api.PortState]int{}
		for _, port := range numbers {
			count[m.portStatus(name, held, port).State]++
		}
		node.Status.Ranges[rangeName] = api.RangeStatus{
			Size: len(numbers), Used: count[api.PortHeld], Reserved: count[api.PortReserved],
			Cooling: count[api.PortCooling] + count[api.PortBusy], Free: count[api.PortFree],
		}
	}
	return node
}

func (m *model) sync(c *raftfsm.Sync) outcome {
	answer := api.SyncResponse{Kept: []string{}, Freed: []string{}, Unreported: []string{}}
	for _, lease := range m.leasesOn(c.Node) {
		reported := slices.ContainsFunc(c.Leases, func(other api.Lease) bool { return other.ID == lease.ID })
		switch {
		case reported || api.IsOwnID(lease.ID) || !lease.Labels.Match(c.MatchLabels) || m.isAnothers(onNode{c.Node, lease.ID}):
		case lease.Serial <= c.UpToSerial:
			m.end(onNode{c.Node, lease.ID})
			answer.Freed = append(answer.Freed, lease.ID)
		default:
			answer.Unreported = append(answer.Unreported, lease.ID)
		}
	}

	var inUse []api.Port
	var turnsBusy bool
	for _, lease := range c.Leases {
		key, held := onNode{c.Node, lease.ID}, m.holdings(c.Node)
		conflict := func(code api.Code) {
			answer.Conflicts = append(answer.Conflicts, api.SyncConflict{ID: lease.ID, Error: &api.Error{Code: code}})
			if m.acting == nil {
				inUse, turnsBusy = append(inUse, lease.Ports...), true
			}
		}
		switch existing, idTaken := m.leases[key]; {
		case m.isAnothers(key):
			conflict(api.ErrForbidden)
		case idTaken && maps.Equal(socketsOf(existing), socketsOf(lease)):
			m.renew(key)
			answer.Kept = append(answer.Kept, lease.ID)
		case idTaken:
			conflict(api.ErrIDConflict)
		case m.refusalOfAdoption(c.Node, lease) != "":
			conflict(m.refusalOfAdoption(c.Node, lease))
		case slices.ContainsFunc(lease.Ports, func(p api.Port) bool { return p.PortPolicy != api.None && held.inTheWayOf(p) != nil }):
			conflict(api.ErrPortConflict)
		default:
			if lease.Node = c.Node; m.acting != nil && !api.IsOwnID(lease.ID) {
				lease.Requests = nil
			}
			answer.Adopted = append(answer.Adopted, m.grant(lease))
		}
	}

	held := m.holdings(c.Node)
	for _, p := range inUse {
		for _, port := range numbersOf(p) {
			if held.inTheWayOf(api.Port{Protocol: p.Protocol, HostIP: p.HostIP, HostPort: port}) == nil {
				m.turnBusy(c.Node, port)
			}
		}
	}
	return outcome{Changed: len(answer.Freed)+len(answer.Adopted) > 0 || turnsBusy, Answer: answer}
}

// socketsOf returns what a lease holds, however it was asked for.
func socketsOf(lease api.Lease) map[api.Port]bool {
	sockets := map[api.Port]bool{}
	for _, entry := range lease.Ports {
		for _, p := range shown(entry) {
			for _, port := range numbersOf(p) {
				sockets[api.Port{Protocol: p.Protocol, HostIP: p.HostIP, HostPort: port}] = true
			}
		}
	}
	return sockets
}
