package raftfsm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/ports"
)

// FullestFirst orders nodes by their share, then by their leases and names.
func FullestFirst(a, b api.NodeUsage) int {
	if order := cmp.Compare(b.Share(), a.Share()); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(b.Leases, a.Leases), cmp.Compare(a.Name, b.Name))
}

// Unregistered stands, in a survey, for the state of a node that only an allocate created.
const Unregistered NodeState = "unregistered"

// NodeFilter selects the nodes that a survey lists. Zero fields match every node.
type NodeFilter struct {
	// Contains is a part of the name.
	Contains string    `json:"contains,omitzero"`
	State    NodeState `json:"state,omitzero"`
}

// Survey measures every range, and the limit fullest nodes that match a filter.
// Like [View.Usage], it reads the live bitsets.
func (v *View) Survey(filter NodeFilter, limit int) api.Usage {
	usage := api.Usage{Ranges: make([]api.RangeUsage, len(v.ranges.ranges)), Leases: v.leaseCount, States: map[string]int{}}
	services := &ports.Table{Everywhere: v.everywhere}
	for i, r := range v.ranges.ranges {
		usage.Ranges[i] = api.RangeUsage{Name: r.name, Services: services.Used(r.spans)}
	}
	for name, n := range v.nodes.Scan {
		if n.gone {
			continue
		}
		measured, state := v.measure(n, services, usage.Ranges), NodeStates[n.state()]
		if n.spec == nil {
			state = Unregistered
		}
		usage.States[string(state)]++
		if strings.Contains(name, filter.Contains) && state == cmp.Or(filter.State, state) {
			usage.Nodes = append(usage.Nodes, measured)
		}
	}

	slices.SortFunc(usage.Nodes, FullestFirst)
	usage.Matching, usage.Nodes = len(usage.Nodes), usage.Nodes[:min(limit, len(usage.Nodes))]
	for i := range usage.Nodes {
		v.describe(&usage.Nodes[i])
	}
	return usage
}

// measure returns how full a node is, and adds it to the sums of the ranges.
func (v *View) measure(n *node, services *ports.Table, sums []api.RangeUsage) api.NodeUsage {
	usage := api.NodeUsage{Name: n.name, Leases: n.leases.Len(), Limit: "ports"}
	var bars ports.Table
	n.addBars(&bars)
	for i := range sums {
		sum, spans := &sums[i], n.spansOf(&v.ranges.ranges[i])
		status, ofServices := n.ports.StatusUnder(&bars, spans), services.Used(spans)
		taken := status.Size - status.Free
		share := float64(taken) / float64(max(status.Size, 1))
		if !n.isVirtual() {
			sum.Size += status.Size
			sum.Used += max(0, status.Used-ofServices)
			sum.Fullest = max(sum.Fullest, share)
		}
		if sum.Name == api.ServicesRange && taken <= ofServices {
			continue // that is alike on all nodes, and says nothing of this one
		}
		if usage.Range == "" || share > usage.Fullness {
			usage.Range, usage.Fullness = sum.Name, share
			usage.Size, usage.Used, usage.Reserved, usage.Cooling = status.Size, status.Used, status.Reserved, status.Cooling
		}
	}
	if n.spec != nil {
		measureLimits(n, &usage)
	}
	return usage
}

// measureLimits raises the fullness of a registered node to that of its capacity or its resources.
func measureLimits(n *node, usage *api.NodeUsage) {
	consider := func(limit string, taken, most int64) {
		share := 1.0
		if taken < most {
			share = float64(taken) / float64(most)
		}
		if share > usage.Fullness {
			usage.Limit, usage.Fullness = limit, share
		}
	}
	if n.spec.Capacity != nil {
		consider("capacity", int64(usage.Leases), int64(*n.spec.Capacity))
	}
	requested := n.readDetails().requested
	if n.spec.Resources.CPU != "" {
		consider("cpu", requested.MilliCPU, n.spec.parsed.amounts.MilliCPU)
	}
	if n.spec.Resources.Memory != "" {
		consider("memory", requested.MemoryBytes, n.spec.parsed.amounts.MemoryBytes)
	}
}

func (v *View) describe(usage *api.NodeUsage) {
	n, _ := v.nodes.Get(usage.Name)
	usage.State, usage.Unregistered = string(NodeStates[n.state()]), n.spec == nil
	if n.spec != nil {
		usage.Address, usage.Capacity = n.spec.Address, n.spec.Capacity
		usage.Resources, usage.Requested = n.spec.Resources, n.showRequested()
	}
	if r := v.ranges.find(usage.Range); r != nil {
		var bars ports.Table
		n.addBars(&bars)
		spans := n.spansOf(r)
		usage.Ports, usage.Held = portListOf(spans).String(), portListOf(n.ports.Held(spans)).String()
		usage.Barred = portListOf(bars.Barred(spans)).String()
	}
}
