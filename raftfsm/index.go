package raftfsm

import (
	"maps"
	"slices"
	"strings"

	"github.com/portd/portd/api"
)

// index finds the nodes for a demand without a look at every node. It is
// derived from the live state, and is read and written under the FSM's lock.
type index struct {
	// rankings has the nodes that take placements.
	rankings map[class]*ranking
	// byTrait changes only when a node gets another spec, hears from other sets, or syncs.
	byTrait map[trait]listings
	// changes and room have the ranked nodes, by their last change and by when they last gained room.
	changes, room timeline
	// shortlists are those of recent demands, the last used at the end.
	shortlists []*shortlist
	// looks counts the nodes that advice has looked at, for the tests of its cost.
	looks int
}

func newIndex() *index {
	return &index{rankings: map[class]*ranking{}, byTrait: map[trait]listings{}}
}

// A class is nodes that are ranked apart, so that a search among them skips none of the others.
type class struct {
	// namesSets is set for the real nodes that admit only the sets they name, or only those whose agents are heard from.
	namesSets bool
	// byPrefix is set for those among them that admit all sets whose names start alike. They have no traits of sets.
	byPrefix bool
	// virtual is, for the virtual nodes of one selector, their encoded spec.
	virtual string
}

var realClasses = []class{{}, {namesSets: true}, {namesSets: true, byPrefix: true}}

func (l *listing) class() class {
	if l.spec.virtual {
		return class{virtual: l.spec.encoded}
	}
	return class{namesSets: l.spec.Sets != nil || l.onlySets != "", byPrefix: l.spec.Sets == nil && strings.Contains(l.onlySets, "*")}
}

// admittedSets returns, in order, the sets that a node admits if its class names them. If that is byPrefix, some end in "*".
func (l *listing) admittedSets() []string {
	if l.spec.Sets == nil && l.onlySets != "" {
		return strings.Split(l.onlySets, ",")
	}
	heard := api.Standing{OnlySets: l.onlySets}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.spec.Sets)), func(set string) bool { return !l.spec.Sets[set] || heard.LapsedFor(set) })
}

// A trait is one thing that real nodes of a class may have in common: a label,
// a set that they admit, or that they need a sync.
type trait struct {
	class
	label, value string
	set          string
	needsSync    bool
}

// traits returns those of some labels and sets. Virtual nodes have none, as their class says all.
func (c class) traits(labels api.Labels, sets ...string) (traits []trait) {
	if c.virtual != "" {
		return nil
	}
	for label, value := range labels {
		traits = append(traits, trait{class: c, label: label, value: value})
	}
	for _, set := range sets {
		if c.namesSets && !c.byPrefix && set != "" {
			traits = append(traits, trait{class: c, set: set})
		}
	}
	return traits
}

// listing is the index's entry for a node with a spec. All copies of the node share it.
type listing struct {
	name string
	spec *nodeSpec
	// onlySets is as in [api.Standing].
	onlySets string
	ranking  *ranking // of its class
	// rank is zero unless the node takes placements.
	rank         rank
	change, room moment
}

type listings map[*listing]struct{}

func (l *listing) traits() []trait {
	return l.class().traits(l.spec.Labels, l.admittedSets()...)
}

func (l *listing) syncTrait() trait { return trait{class: l.class(), needsSync: true} }

// reindex is part of settling a node.
func (f *FSM) reindex(n *node) {
	x := f.index
	if l := n.listing; l != nil && (l.spec != n.spec || l.onlySets != n.readDetails().agents.only) {
		x.remove(l)
		n.listing = nil
	}
	if n.spec == nil {
		return
	}
	if n.listing == nil {
		n.listing = x.add(n)
	}

	l, ranked := n.listing, n.takesPlacements()
	if ranked {
		l.moveTo(rank{n.leases.Len(), n.name})
		x.changes.record(&l.change, n.version)
	} else {
		x.unrank(l)
	}
	if f.live.needsSync && !n.isVirtual() {
		x.setTrait(l, l.syncTrait(), ranked && f.live.NodeNeedsSync(n.name))
	}
}

func (n *node) takesPlacements() bool {
	return n.isVirtual() || n.isReady() && !n.spec.Cordoned && !n.spec.Draining && n.slots() > 0
}

func (x *index) add(n *node) *listing {
	l := &listing{name: n.name, spec: n.spec, onlySets: n.readDetails().agents.only}
	c := l.class()
	if x.rankings[c] == nil {
		x.rankings[c] = newRanking()
	}
	l.ranking = x.rankings[c]
	l.change.listing, l.room.listing = l, l
	for _, t := range l.traits() {
		x.setTrait(l, t, true)
	}
	return l
}

func (x *index) remove(l *listing) {
	x.unrank(l)
	for _, t := range append(l.traits(), l.syncTrait()) {
		x.setTrait(l, t, false)
	}
	// A virtual node is always ranked, so its class has no other if the ranking is empty.
	if l.spec.virtual && l.ranking.Len() == 0 {
		delete(x.rankings, l.class())
	}
}

func (x *index) unrank(l *listing) {
	l.moveTo(rank{})
	x.changes.remove(&l.change)
	x.room.remove(&l.room)
}

func (l *listing) moveTo(next rank) {
	if next == l.rank {
		return
	}
	if l.rank != (rank{}) {
		l.ranking.Delete(l.rank)
	}
	if next != (rank{}) {
		l.ranking.Set(next)
	}
	l.rank = next
}

func (x *index) setTrait(l *listing, t trait, has bool) {
	if has {
		if x.byTrait[t] == nil {
			x.byTrait[t] = listings{}
		}
		x.byTrait[t][l] = struct{}{}
		return
	}
	delete(x.byTrait[t], l)
	if len(x.byTrait[t]) == 0 {
		delete(x.byTrait, t)
	}
}

// rarest returns the nodes with the rarest of one or more traits. Those that have all are among them.
func (x *index) rarest(traits []trait) listings {
	rarest := x.byTrait[traits[0]]
	for _, t := range traits[1:] {
		if len(x.byTrait[t]) < len(rarest) {
			rarest = x.byTrait[t]
		}
	}
	return rarest
}
