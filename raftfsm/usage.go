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

// Survey measures every range, and the limit fullest nodes whose names contain
// a text. Like [View.Usage], it reads the live bitsets.
func (v *View) Survey(contains string, limit int) api.Usage {
	usage := api.Usage{Ranges: make([]api.RangeUsage, len(v.ranges.ranges)), Leases: v.leaseCount}
	for i := range usage.Ranges {
		usage.Ranges[i].Name = v.ranges.ranges[i].name
	}
	for name, n := range v.nodes.Scan {
		if n.gone {
			continue
		}
		fullest := api.NodeUsage{Name: name, Leases: n.leases.Len()}
		for i := range usage.Ranges {
			r, spans := &usage.Ranges[i], n.spansOf(&v.ranges.ranges[i])
			here := api.NodeUsage{Name: name, Leases: fullest.Leases, Range: r.Name, Size: ports.Size(spans), Used: n.ports.Used(spans)}
			if i == 0 || here.Share() > fullest.Share() {
				fullest = here
			}
			if !n.isVirtual() {
				r.Size, r.Used, r.Fullest = r.Size+here.Size, r.Used+here.Used, max(r.Fullest, here.Share())
			}
		}
		if strings.Contains(name, contains) {
			usage.Nodes = append(usage.Nodes, fullest)
		}
	}

	slices.SortFunc(usage.Nodes, FullestFirst)
	usage.Matching, usage.Nodes = len(usage.Nodes), usage.Nodes[:min(limit, len(usage.Nodes))]
	for i := range usage.Nodes {
		v.describe(&usage.Nodes[i])
	}
	return usage
}

func (v *View) describe(usage *api.NodeUsage) {
	n, _ := v.nodes.Get(usage.Name)
	if usage.State = string(NodeStates[n.state()]); n.spec != nil {
		usage.Address, usage.Resources, usage.Requested = n.spec.Address, n.spec.Resources, n.showRequested()
	}
	if r := v.ranges.find(usage.Range); r != nil {
		usage.Ports, usage.Held = portListOf(n.spansOf(r)).String(), portListOf(n.ports.Held(n.spansOf(r))).String()
	}
}
