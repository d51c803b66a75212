package manifest

import (
	"cmp"
	"slices"

	"github.com/portd/portd/api"
)

// inOrder returns the documents kind by kind, but so that portd does not pick a number that a later one names.
func (m *Manifest) inOrder() []document {
	return slices.SortedStableFunc(slices.Values(m.documents), func(a, b document) int { return cmp.Compare(m.rank(a), m.rank(b)) })
}

const ranksPerKind = 3

// placementsRank is that of the placements that only pick.
func placementsRank() int { return kindNamed("Placement") * ranksPerKind }

// rank puts the placements that have a static port before the others, and services that name
// none of their node ports last. The other services stay together, as one may hand a number to the next.
func (m *Manifest) rank(d document) int {
	placements := placementsRank()
	switch o := d.object.(type) {
	case *placementObject:
		if o.wasPending {
			return placements + 1
		}
		if slices.ContainsFunc(o.Ports, func(p api.Port) bool { return p.PortPolicy == api.Static }) {
			return placements - 2
		}
	case *serviceObject:
		if o.HoldsNodePorts() && len(o.NodePorts()) == 0 {
			return len(kinds) * ranksPerKind
		}
		if m.servicesFirst {
			return placements - 1
		}
	}
	return d.kind * ranksPerKind
}

// couldPickANodePort reports whether a service names a number in a range that another document
// picks from. ranges has the port list of each range.
func (m *Manifest) couldPickANodePort(ranges map[string]string) bool {
	var named []uint16
	pickedFrom := map[string]bool{}
	for _, d := range m.documents {
		switch o := d.object.(type) {
		case *serviceObject:
			named = append(named, o.NodePorts()...)
		case *placementObject, *setObject:
			for _, use := range o.ranges() {
				pickedFrom[use.name] = true
			}
		}
	}
	slices.Sort(named)
	for name := range pickedFrom {
		spans, _ := api.ParsePortList(ranges[name]) // it is normalized, or empty
		for _, span := range spans {
			if i, _ := slices.BinarySearch(named, span.First); i < len(named) && named[i] <= span.Last {
				return true
			}
		}
	}
	return false
}
