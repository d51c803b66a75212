package raftfsm

import (
	"slices"

	"github.com/portd/portd/bitmap"
)

// reserveIndex lets [Reserve] and [Advisor.Availability] answer without looking at
// every node and every reservation. It is derived, and built when first needed.
//
// Grants and frees only note which numbers they touch. The nodes are read again
// when one of those numbers is asked about, which is rare: services and leases
// usually draw on different ranges.
type reserveIndex struct {
	// byHolder has the reserved numbers of each holder.
	byHolder map[string][]uint16
	// unavailable has the numbers that are held by a lease, reserved, cooling or
	// busy on some node. It may be wrong about those in touched.
	unavailable, touched *bitmap.Set
}

func (f *FSM) reserveIndex() *reserveIndex {
	if f.reserves == nil {
		f.reserves = &reserveIndex{byHolder: f.live.Reservations(), unavailable: new(bitmap.Set), touched: new(bitmap.Set)}
		f.reserves.touched.Add(allPorts)
	}
	return f.reserves
}

// touch notes that some node has gained or lost a holding or a bar on these numbers. x may be nil.
func (x *reserveIndex) touch(spans ...bitmap.Span) {
	if x == nil {
		return
	}
	for _, span := range spans {
		x.touched.Add(span)
	}
}

// unavailableOnSomeNode returns [reserveIndex.unavailable], having made it right within spans.
func (f *FSM) unavailableOnSomeNode(spans []bitmap.Span) *bitmap.Set {
	x := f.reserveIndex()
	if slices.ContainsFunc(spans, func(span bitmap.Span) bool { return overlaps(x.touched, span) }) {
		x.unavailable, x.touched = new(bitmap.Set), new(bitmap.Set)
		for _, n := range f.live.nodes.Scan {
			n.ports.AddUnavailable(x.unavailable)
		}
	}
	return x.unavailable
}

func overlaps(set *bitmap.Set, span bitmap.Span) bool {
	_, found := set.First(span)
	return found
}
