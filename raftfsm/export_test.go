package raftfsm

import (
	"math"
	"reflect"
	"slices"
)

// Looks returns how many nodes the advice that work asks for looks at.
func (f *FSM) Looks(work func()) int {
	before := f.index.looks
	work()
	return f.index.looks - before
}

// Shortlists returns how many shortlists are kept, and the length of the longest.
func (f *FSM) Shortlists() (kept, longest int) {
	for _, list := range f.index.shortlists {
		longest = max(longest, list.ranks.Len())
	}
	return len(f.index.shortlists), longest
}

// IndexSize returns how much the index has of the nodes, apart from its shortlists.
func (f *FSM) IndexSize() (size int) {
	x := f.index
	for c, ranks := range x.rankings {
		size += ranks.Len() + len(c.virtual)
	}
	for _, t := range []timeline{x.changes, x.room} {
		for range t.since(0) {
			size++
		}
	}
	return size + len(x.byTrait) + f.live.standingOrder.Len()
}

// PanickingExceptAt returns a copy of the view that panics at a look at any node but one.
func (v *View) PanickingExceptAt(name string) *View {
	trapped := v.share()
	for other := range v.nodes.Scan {
		if other != name {
			trapped.nodes.Set(other, nil)
		}
	}
	return trapped
}

// OfferOfEveryNode returns the candidate that each node is for a demand, in the
// order of their names. It does not use the index.
func (f *FSM) OfferOfEveryNode(demand Demand) (offer Offer) {
	offer.Invalid, offer.Obstacles = f.live.ranges.checkNames(demand.Ports), map[Obstacle]int{}
	for name, n := range f.live.nodes.Scan {
		obstacle, room := f.live.obstacleOn(n, &demand), f.room(n, &demand)
		byCPU, byMemory := n.roomInResources(demand.Requests)
		room = min(room, byCPU, byMemory)
		if obstacle == "" && room == 0 {
			obstacle = f.live.lackOn(n, &demand)
		}
		if obstacle != "" {
			if !n.gone && !n.isVirtual() {
				offer.Obstacles[obstacle]++
			}
			continue
		}
		candidate := Candidate{Node: name, Leases: n.leases.Len(), Room: room}
		candidate.AnySet = f.live.obstacleOn(n, &Demand{Selector: demand.Selector, Team: demand.Team, Set: "a set that no node names"}) == "" || demand.Set == ""
		switch {
		case n.isVirtual():
			offer.Virtual = append(offer.Virtual, candidate)
		case slices.Contains(demand.Avoid, name):
			offer.Avoided = append(offer.Avoided, candidate)
		default:
			offer.Real = append(offer.Real, candidate)
		}
	}
	offer.EmptyRoom = f.emptyRoom(&demand)
	return offer
}

// SearchAround searches the nodes that admit any set, and calls meanwhile once it has their ranks.
func (f *FSM) SearchAround(demand Demand, meanwhile func()) []Candidate {
	s := search{f: f, demand: &demand, shortlist: shortlist{shape: demand.shapeFor(class{})}}
	s.open()
	meanwhile()
	found, _ := s.walk(math.MaxInt)
	return found
}

// NodeSizes returns the bytes of a node, of its details and of its spec.
func NodeSizes() []uintptr {
	return []uintptr{reflect.TypeFor[node]().Size(), reflect.TypeFor[nodeDetails]().Size(), reflect.TypeFor[nodeSpec]().Size()}
}
