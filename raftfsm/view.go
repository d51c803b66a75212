package raftfsm

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/ports"
)

// View is the state of a shard at one point of its log. It never changes, and
// is safe for concurrent use.
type View struct {
	nodes        btree.Map[string, *node]
	ranges       rangeTable
	records      btree.Map[string, Record]
	kindVersions btree.Map[string, uint64]

	lastSerial   uint64
	leaseChanges uint64
	leaseCount   int
	needsSync    bool
}

// share returns a copy of v. The trees copy a page when it is next written.
func (v *View) share() *View {
	shared := *v
	shared.nodes = *v.nodes.Copy()
	shared.records = *v.records.Copy()
	shared.kindVersions = *v.kindVersions.Copy()
	return &shared
}

// successor returns the first string that sorts after s.
func successor(s string) string { return s + "\x00" }

// LeaseCount returns the number of leases.
func (v *View) LeaseCount() int { return v.leaseCount }

// NodeCount returns the number of nodes.
func (v *View) NodeCount() int { return v.nodes.Len() }

// RangesVersion returns the version of the last [SetRanges] that took effect.
func (v *View) RangesVersion() uint64 { return v.ranges.version }

// LeaseVersion returns a number that differs after every change to the leases
// of a node, or, if node is empty, of any node.
func (v *View) LeaseVersion(node string) uint64 {
	if node == "" {
		return v.leaseChanges
	}
	if n, ok := v.nodes.Get(node); ok {
		return n.version
	}
	return 0
}

// Leases yields the leases that match filter and sort after the given node and
// id, by node and then by id.
func (v *View) Leases(filter api.LeaseFilter, afterNode, afterID string) iter.Seq[api.Lease] {
	return func(yield func(api.Lease) bool) {
		more := true
		v.nodes.Ascend(max(afterNode, filter.Node), func(name string, n *node) bool {
			if filter.Node != "" && name != filter.Node {
				return false
			}
			fromID := filter.ID
			if name == afterNode {
				fromID = max(fromID, successor(afterID))
			}
			n.leases.Ascend(fromID, func(id string, lease packed.Lease) bool {
				if filter.ID != "" && id != filter.ID {
					return false
				}
				if matches(lease, &filter) {
					more = yield(lease.Unpack(name))
				}
				return more
			})
			return more
		})
	}
}

func matches(lease packed.Lease, filter *api.LeaseFilter) bool {
	if !lease.Header().Labels.Match(filter.Labels) {
		return false
	}
	var few [4]api.Port
	return filter.Port == 0 || slices.ContainsFunc(lease.Ports(few[:]), func(p api.Port) bool { return holds(p, filter.Port) })
}

func holds(p api.Port, port uint16) bool {
	return p.PortPolicy != api.None && p.HostPort <= int(port) && int(port) <= p.LastPort()
}

// Port says who holds a port number on a node.
func (v *View) Port(node string, port uint16) api.PortStatus {
	status := api.PortStatus{State: api.PortFree}
	for lease := range v.Leases(api.LeaseFilter{Node: node, Port: port}, "", "") {
		for _, p := range lease.Ports {
			if holds(p, port) {
				status.State = api.PortHeld
				status.Holders = append(status.Holders, api.PortHolder{Holder: lease.ID, Protocol: p.Protocol, HostIP: p.HostIP})
			}
		}
	}
	return status
}

// RangeUsage is how full a range is on the nodes of a shard.
type RangeUsage struct {
	Range string
	// Used is the held port numbers, summed over the nodes.
	Used int
	// Fullest is the share of the range that is held on the fullest node.
	Fullest float64
}

// Usage measures every range. It reads the live bitsets without a lock, so
// unlike the rest of a View it may include later commits, or part of one.
func (v *View) Usage() []RangeUsage {
	usage := make([]RangeUsage, len(v.ranges.ranges))
	for i, r := range v.ranges.ranges {
		usage[i].Range = r.name
		size := max(ports.Size(r.spans), 1)
		for _, n := range v.nodes.Scan {
			used := n.ports.Used(r.spans)
			usage[i].Used += used
			usage[i].Fullest = max(usage[i].Fullest, float64(used)/float64(size))
		}
	}
	return usage
}
