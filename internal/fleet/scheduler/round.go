package scheduler

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// A round takes no more wants once it has this many demands or leases.
const (
	maxDemands = 64
	maxLeases  = 1024
)

// round chooses nodes for some wants, from one offer of each shard. Its leases are
// granted before the next round begins, so each round sees all earlier ones. That
// keeps Distributed even, and virtual nodes few.
type round struct {
	plans   []*plan
	demands []*demand
	// shared has the demand that counts all the leases of a class.
	shared map[*class]*demand
	leases int
}

// plan is a want, and what its round makes of it.
type plan struct {
	Want
	entry *entry
	// nodes has one node for each of the first IDs.
	nodes   []string
	virtual bool
	// why is the [Event.Why] of its leases.
	why     string
	refusal *api.Error
	// again says that other wants took the nodes that were offered, and there may be more.
	again           bool
	needsExplaining bool

	// team is the entry's when the round began, and elsewhere is as in [raftfsm.Beside].
	team      string
	elsewhere int
	// overQuota tells the kind that the team has no ports left. deferred says that other wants of the round have the last.
	overQuota *Event
	deferred  bool
}

// demand is a question to the shards. A want has one of its own only if the
// nodes of its set, or its numbers, set it apart from its class.
type demand struct {
	raftfsm.Demand
	shared *demand
	pinned bool
	plans  []*plan
	// offer is that of all the shards that have answered.
	offer raftfsm.Offer
}

func (r *round) full() bool { return len(r.demands) >= maxDemands || r.leases >= maxLeases }

// add takes a want into the round. One that cannot be granted now only finds out whether its class has room.
func (r *round) add(e *entry, grantable bool) {
	p := &plan{Want: e.Want, entry: e, team: e.team}
	r.plans, r.leases = append(r.plans, p), r.leases+len(p.IDs)
	if p.Node != "" {
		if grantable {
			p.nodes = []string{p.Node}
		}
		return
	}
	newDemand := func() *demand {
		d := &demand{Demand: e.class.demand}
		d.Set, d.Overflow, r.demands = p.Set, false, append(r.demands, d)
		return d
	}
	d := r.shared[e.class]
	if d == nil {
		d = newDemand()
		d.shared, r.shared[e.class] = d, d
	}
	overflows := p.Overflow && p.Moves < len(p.IDs)
	d.Count, d.Overflow = d.Count+len(p.IDs), d.Overflow || overflows
	if !grantable {
		return
	}
	// A move first tries its numbers on the nodes that its class is offered, where they are mostly free.
	// The class's demand is met before any move's own. So once one move has its own, each
	// younger move of the round needs one too, or it would take the room of the older.
	e.searchPinned = e.searchPinned || slices.ContainsFunc(r.demands, func(own *demand) bool { return own.pinned && own.shared == d })
	pinned := p.Pinned != nil && e.searchPinned
	if pinned || p.Set != d.Set {
		own := newDemand()
		own.shared, own.Count, own.Overflow = d, len(p.IDs), overflows
		if pinned {
			// Each earlier lease of the class may take one of its candidates.
			own.Ports, own.Count, own.pinned = p.Pinned, d.Count, true
		}
		d = own
	}
	d.plans, d.Explain = append(d.plans, p), d.Explain || e.explain && p.Moves < len(p.IDs)
}

// addOffers takes one shard's offer for each demand.
func (r *round) addOffers(offers []raftfsm.Offer) {
	for i, offer := range offers {
		all := &r.demands[i].offer
		all.Invalid, all.EmptyRoom = cmp.Or(all.Invalid, offer.Invalid), max(all.EmptyRoom, offer.EmptyRoom)
		all.Real, all.Virtual = append(all.Real, offer.Real...), append(all.Virtual, offer.Virtual...)
		all.Avoided = append(all.Avoided, offer.Avoided...)
		for obstacle, nodes := range offer.Obstacles {
			if all.Obstacles == nil {
				all.Obstacles = map[raftfsm.Obstacle]int{}
			}
			all.Obstacles[obstacle] += nodes
		}
	}
}

// decide fills in the plans. Unless the offers show all the room that there is, it cannot know
// that no node fits, and so refuses nothing and uses no virtual node: users buy machines for those.
func (r *round) decide(seesAllRoom bool) {
	given, founded := tally{}, map[string]bool{}
	for _, d := range r.demands {
		d.assignPreferred(given)
		nodes := r.realNodes(d)
		if len(nodes) == 0 {
			nodes = d.offer.Avoided
		}
		if len(nodes) > 0 {
			d.assign(given, d.Scheduling, nodes, false)
			continue
		}
		if !seesAllRoom || d.refuse() {
			continue
		}
		d.explainOverflow()
		// In a round, only one class creates virtual nodes for a selector, so that the others fill those first.
		selector := fmt.Sprint(d.Selector)
		if len(d.offer.Virtual)+len(d.shared.offer.Virtual) == 0 && d.Overflow && !founded[selector] {
			d.shared.offer.Virtual, founded[selector] = newVirtualNodes(d.shared.Count, d.offer.EmptyRoom), true
		}
		d.assign(given, api.Packed, withShared(d.offer.Virtual, d.shared.offer.Virtual), true)
	}
}

// postponeUnmet leaves the wants that lack a node or quota to the next round, by when stray leases may have been freed.
func (r *round) postponeUnmet() {
	for _, p := range r.plans {
		p.again = p.again || p.overQuota != nil || p.Node == "" && len(p.nodes) < len(p.IDs)-p.Moves
		p.overQuota = nil
	}
}

// realNodes returns a demand's candidates. Pinned numbers fit a node only once,
// but beside those of other moves, so there the room is that of the class.
func (r *round) realNodes(d *demand) []raftfsm.Candidate {
	if !d.pinned {
		return withShared(d.offer.Real, d.shared.offer.Real)
	}
	room := map[string]int{}
	for _, c := range d.shared.offer.Real {
		room[c.Node] = c.Room
	}
	for _, p := range r.plans {
		if len(p.nodes) > 0 && slices.EqualFunc(p.Pinned, d.Ports, func(a, b api.Port) bool { return a.HostPort == b.HostPort }) {
			room[p.nodes[0]] = 0 // it has been given those numbers
		}
	}
	for i, c := range d.offer.Real {
		if left, known := room[c.Node]; known {
			d.offer.Real[i].Room = left
		}
	}
	return d.offer.Real
}

// withShared adds to a demand's candidates those of its class that take any set.
func withShared(own, shared []raftfsm.Candidate) []raftfsm.Candidate {
	all := slices.Concat(own, slices.DeleteFunc(slices.Clone(shared), func(c raftfsm.Candidate) bool { return !c.AnySet }))
	slices.SortStableFunc(all, func(a, b raftfsm.Candidate) int { return cmp.Compare(a.Node, b.Node) })
	return slices.CompactFunc(all, func(a, b raftfsm.Candidate) bool { return a.Node == b.Node })
}

// assignPreferred gives each preferred node that has room one lease of the want that prefers it.
func (d *demand) assignPreferred(given tally) {
	for _, p := range d.plans {
		for _, c := range d.offer.Avoided {
			if len(p.nodes) < len(p.IDs) && slices.Contains(p.Prefer, c.Node) {
				p.nodes = append(p.nodes, given.choose(1, d.Scheduling, []raftfsm.Candidate{c})...)
			}
		}
	}
}

// explainOverflow notes why the leases of sets go to virtual nodes. If the shards
// have not been asked that, those leases wait for the next round.
func (d *demand) explainOverflow() {
	for _, p := range d.plans {
		switch {
		case p.Set == "" || p.Moves == len(p.IDs):
		case d.Explain:
			p.why = d.whyVirtual()
		default:
			p.needsExplaining = true
		}
	}
}

func (d *demand) assign(given tally, scheduling api.Scheduling, candidates []raftfsm.Candidate, virtual bool) {
	wanted := func(p *plan) int {
		switch {
		case p.needsExplaining:
			return 0
		case virtual:
			return len(p.IDs) - p.Moves
		}
		return len(p.IDs) - len(p.nodes)
	}
	total := 0
	for _, p := range d.plans {
		total += wanted(p)
	}
	nodes := given.choose(total, scheduling, candidates)
	for _, p := range d.plans {
		share := min(wanted(p), len(nodes))
		p.virtual, p.again = virtual, share < wanted(p)
		p.nodes, nodes = append(p.nodes, nodes[:share]...), nodes[share:]
	}
}

func (d *demand) whyVirtual() string {
	return fmt.Sprintf("no node fits (%s); add or free one", d.countNodes())
}

// countNodes words the obstacles that the shards have counted.
func (d *demand) countNodes() string {
	var counts []string
	for _, obstacle := range slices.Sorted(maps.Keys(d.offer.Obstacles)) {
		counts = append(counts, fmt.Sprintf("%d %s", d.offer.Obstacles[obstacle], obstacle))
	}
	return cmp.Or(strings.Join(counts, ", "), "0 are known")
}

// refuse reports whether a demand that no real node fits cannot have virtual nodes either.
func (d *demand) refuse() bool {
	nodes, refusal := d.countNodes(), d.offer.Invalid
	switch {
	case refusal != nil:
	case d.offer.Obstacles[raftfsm.AwaitingSync] > 0:
		refusal = api.Errorf(api.ErrNeedsSync, `no node fits (%s); this cluster was restored, so sync its nodes with "complete":true, or run: portd cluster resume`, nodes)
	case !d.Overflow:
		refusal = api.Errorf(api.ErrNoNodeFits, "no node fits (%s); add or free one, or ask with overflow:true", nodes)
	case d.offer.EmptyRoom == 0:
		refusal = api.Errorf(api.ErrNoNodeFits, "no node fits (%s), and neither would an empty one; ask for fewer ports, or widen the range", nodes)
	default:
		return false
	}
	for _, p := range d.plans {
		switch {
		case p.Moves == len(p.IDs): // it keeps what it has
		case d.Explain:
			p.refusal = refusal
		default:
			p.needsExplaining = true // which takes a look at every node, and so is not done before
		}
	}
	return true
}

// tally counts the leases that a round has given each node so far.
type tally map[string]int

// choose returns a node for each of count leases, as if they came one at a
// time, or for fewer if the candidates have no more room.
func (t tally) choose(count int, scheduling api.Scheduling, candidates []raftfsm.Candidate) (chosen []string) {
	var open []raftfsm.Candidate
	for _, c := range candidates {
		c.Leases, c.Room = c.Leases+t[c.Node], c.Room-t[c.Node]
		if c.Room > 0 {
			open = append(open, c)
		}
	}
	better := func(a, b raftfsm.Candidate) int {
		if scheduling == api.Packed {
			a.Leases, b.Leases = b.Leases, a.Leases
		}
		return cmp.Or(cmp.Compare(a.Leases, b.Leases), cmp.Compare(a.Node, b.Node))
	}
	slices.SortFunc(open, better)

	for len(chosen) < count && len(open) > 0 {
		best := open[0]
		chosen, open = append(chosen, best.Node), open[1:]
		t[best.Node]++
		best.Leases, best.Room = best.Leases+1, best.Room-1
		if best.Room > 0 {
			place, _ := slices.BinarySearchFunc(open, best, better)
			open = slices.Insert(open, place, best)
		}
	}
	return chosen
}

// newVirtualNodes returns as few empty candidates as count leases need. The first grant on one creates it.
func newVirtualNodes(count, room int) (nodes []raftfsm.Candidate) {
	for ; count > 0; count -= room {
		nodes = append(nodes, raftfsm.Candidate{Node: "virtual-" + strings.ToLower(rand.Text()[:10]), Room: room, AnySet: true})
	}
	return nodes
}
