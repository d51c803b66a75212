package raftfsm

import (
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/ports"
)

// StoredNode is a node as the API shows it, but for its shard's number.
type StoredNode struct {
	Node api.Node `json:"node"`
	// SpecVersion is the condition for a [PutNode]. It is 0 if the node does not
	// exist, or only an allocate created it.
	SpecVersion uint64 `json:"specVersion"`
}

// Node returns a node, if it is known. Its maps must not be changed.
func (v *View) Node(name string) (StoredNode, bool) {
	if n, ok := v.nodes.Get(name); ok && !n.gone {
		return StoredNode{v.showNode(n), n.specVersion}, true
	}
	return StoredNode{}, false
}

// HeartbeatTTL returns that of a node, or 0.
func (v *View) HeartbeatTTL(name string) api.Duration {
	if n, ok := v.nodes.Get(name); ok && n.spec != nil {
		return n.spec.HeartbeatTTL
	}
	return 0
}

// Nodes yields, in order, the nodes whose names sort after the given one.
func (v *View) Nodes(after string) iter.Seq[api.Node] {
	return func(yield func(api.Node) bool) {
		v.nodes.Ascend(successor(after), func(_ string, n *node) bool { return n.gone || yield(v.showNode(n)) })
	}
}

// RealNodeNames yields, in order, the names of the nodes that are not virtual.
func (v *View) RealNodeNames() iter.Seq[string] {
	return func(yield func(string) bool) {
		v.nodes.Scan(func(name string, n *node) bool { return n.gone || n.isVirtual() || yield(name) })
	}
}

func (v *View) showNode(n *node) api.Node { return v.showNodeWith(n, v.rangeStatus(n)) }

func (v *View) showNodeWith(n *node, ranges map[string]api.RangeStatus) api.Node {
	shown := api.Node{Ready: new(false)}
	if n.spec != nil {
		shown = n.spec.Node
	}
	shown.Name, shown.Version = n.name, strconv.FormatUint(v.nodeVersion(n.name), 10)
	shown.Status = api.NodeStatus{
		Ready: n.isReady(), Virtual: n.isVirtual(), Unregistered: n.spec == nil, NeedsSync: v.NodeNeedsSync(n.name) && !n.isVirtual(),
		Leases: n.leases.Len(), Ranges: ranges, Requested: n.showRequested(),
	}
	return shown
}

// idleStatus is the status of the ranges on a node that has nothing of its own in them.
type idleStatus struct {
	// everywhere is the [View.everywhere] that it is right for.
	everywhere *bitmap.Set
	ranges     map[string]api.RangeStatus
}

// rangeStatus returns the same map for all idle nodes, such as those that have just registered.
func (v *View) rangeStatus(n *node) map[string]api.RangeStatus {
	if v.ranges.idle == nil || !n.isIdle() {
		return v.countRanges(n)
	}
	idle := v.ranges.idle.Load()
	if idle == nil || idle.everywhere != v.everywhere {
		idle = &idleStatus{v.everywhere, v.countRanges(n)}
		v.ranges.idle.Store(idle)
	}
	return idle.ranges
}

func (n *node) isIdle() bool {
	if n.spec != nil && (len(n.spec.reserved) > 0 || len(n.spec.Ranges) > 0) {
		return false
	}
	return n.leases.Len() == 0 && n.marks.isEmpty()
}

func (v *View) countRanges(n *node) map[string]api.RangeStatus {
	status := make(map[string]api.RangeStatus, len(v.ranges.ranges))
	// The live bitsets have moved on; these are the view's own.
	table, _ := n.buildPorts()
	table.Everywhere = v.everywhere
	for i := range v.ranges.ranges {
		r := &v.ranges.ranges[i]
		status[r.name] = table.Status(n.spansOf(r))
	}
	return status
}

// NodeState sorts nodes for counting. A node is in the first that applies.
type NodeState string

// NodeStates lists every NodeState.
var NodeStates = [...]NodeState{"virtual", "not_ready", "draining", "cordoned", "ready"}

// state returns an index of NodeStates.
func (n *node) state() int {
	return slices.Index([]bool{n.isVirtual(), !n.isReady(), n.isDraining(), n.spec != nil && n.spec.Cordoned, true}, true)
}

// CountNodes returns how many nodes are in each of [NodeStates].
func (v *View) CountNodes() (counts [len(NodeStates)]int) {
	for _, n := range v.nodes.Scan {
		if !n.gone {
			counts[n.state()]++
		}
	}
	return counts
}

// NodeCount returns the number of nodes.
func (v *View) NodeCount() (total int) {
	for _, count := range v.CountNodes() {
		total += count
	}
	return total
}

// Port says what stands on a port number of a node.
func (v *View) Port(node string, port uint16) api.PortStatus {
	var holders []api.PortHolder
	for lease := range v.Leases(api.LeaseFilter{Node: node, Port: port}, "", "") {
		for _, p := range lease.Ports {
			if holds(p, port) {
				holders = append(holders, api.PortHolder{Holder: lease.ID, Protocol: p.Protocol, HostIP: p.HostIP})
			}
		}
	}
	if holder, reserved := v.reservations.Get(port); reserved {
		holders = append(holders, api.PortHolder{Holder: holder})
	}
	switch n, known := v.nodes.Get(node); {
	case len(holders) > 0:
		return api.PortStatus{State: api.PortHeld, Holders: holders}
	case !known:
	case n.spec != nil && slices.ContainsFunc(n.spec.reserved, func(s bitmap.Span) bool { return s.First <= port && port <= s.Last }):
		return api.PortStatus{State: api.PortReserved}
	case n.markedUntil(ports.Busy, port) != 0:
		return api.PortStatus{State: api.PortBusy, FreeIn: v.freeIn(n, port)}
	case n.markedUntil(ports.Cooling, port) != 0:
		return api.PortStatus{State: api.PortCooling, FreeIn: v.freeIn(n, port)}
	}
	return api.PortStatus{State: api.PortFree}
}

// freeIn returns how long a port stays marked. That is a second or more until a commit lifts the mark.
func (v *View) freeIn(n *node, port uint16) api.Duration {
	left := max(n.markedUntil(ports.Busy, port), n.markedUntil(ports.Cooling, port)) - v.clock
	return api.Duration(max(left+time.Second-1, time.Second).Truncate(time.Second))
}

// RangeUsage is how full a range is on the nodes of a shard.
type RangeUsage struct {
	Range string
	// Used is the held port numbers, summed over the nodes.
	Used int
	// Fullest is the share of the range that is held, cooling or busy on the fullest real node.
	// Ports that the node has reserved are no part of the range here.
	Fullest float64
}

// Usage measures every range. It reads the live bitsets without a lock, so
// unlike the rest of a View it may include later commits, or part of one.
func (v *View) Usage() []RangeUsage {
	usage := make([]RangeUsage, len(v.ranges.ranges))
	for i := range usage {
		usage[i].Range = v.ranges.ranges[i].name
	}
	for _, n := range v.nodes.Scan {
		var bars ports.Table
		n.addBars(&bars)
		for i := range usage {
			status := n.ports.StatusUnder(&bars, n.spansOf(&v.ranges.ranges[i]))
			usage[i].Used += status.Used
			if !n.isVirtual() && !n.gone {
				share := float64(status.Used+status.Cooling) / float64(max(status.Size-status.Reserved, 1))
				usage[i].Fullest = max(usage[i].Fullest, share)
			}
		}
	}
	return usage
}
