package raftfsm

import (
	"cmp"
	"math"
	"slices"

	"github.com/portd/portd/api"
)

// Demand is a number of placements that are alike.
type Demand struct {
	// Ports, Selector, Set and Requests are as in [Place].
	Ports      []api.Port     `json:"ports"`
	Selector   api.Labels     `json:"selector,omitempty"`
	Set        string         `json:"set,omitzero"`
	Requests   api.Amounts    `json:"requests,omitzero"`
	Scheduling api.Scheduling `json:"scheduling"`
	Count      int            `json:"count"`
	// Team is the one whose leases they would be, if any.
	Team string `json:"team,omitzero"`
	// Avoid has, in order, nodes that are offered apart from the others.
	Avoid []string `json:"avoid,omitempty"`
	// Explain asks for Obstacles, if no real node fits. That takes a look at every node.
	Explain bool `json:"explain,omitzero"`
	// Overflow asks for Virtual and EmptyRoom, if no real node fits.
	Overflow bool `json:"overflow,omitzero"`
}

// Offer is what one shard has for a Demand.
type Offer struct {
	// Invalid is set if the demand can never be met as it stands.
	Invalid *api.Error `json:"invalid,omitzero"`
	// Real has the best candidates, best first, and enough for the whole demand if there are.
	Real []Candidate `json:"real,omitempty"`
	// Avoided has all the candidates among the demand's Avoid. They are not in Real.
	Avoided []Candidate `json:"avoided,omitempty"`

	// The rest is set only if both are empty.

	// Obstacles counts the shard's nodes by what is in their way. It is set if the
	// demand asks to explain, or if it would count a node as [AwaitingSync].
	Obstacles map[Obstacle]int `json:"obstacles,omitempty"`
	// Virtual is like Real, and always packed, so that there are as few as can be.
	Virtual []Candidate `json:"virtual,omitempty"`
	// EmptyRoom is the Room of a new virtual node.
	EmptyRoom int `json:"emptyRoom,omitzero"`
}

// Candidate is a node on which one placement of a demand fits.
type Candidate struct {
	Node   string `json:"node"`
	Leases int    `json:"leases"`
	// Room is the most that can fit. Fewer may, if its ranges are fragmented.
	Room int `json:"room"`
	// AnySet says that the node would do whatever the demand's Set were. It is true if the demand has none.
	AnySet bool `json:"anySet,omitzero"`
}

// maxRoom is the Room of a node on which nothing limits a demand. Sums of it do not overflow.
const maxRoom = 1 << 20

// Offer returns the shard's candidates for a demand. Commits go on between one
// node and the next, so it may miss room that is made meanwhile: [Advisor.RoomSince]
// tells of that, given a version from before the offer.
func (a Advisor) Offer(demand Demand) Offer {
	f := a.f
	f.lock()
	offer := Offer{Invalid: f.live.ranges.checkNames(demand.Ports)}
	f.mu.Unlock()
	if offer.Invalid != nil {
		return offer
	}
	offer.Real = f.candidates(&demand, realClasses...)
	offer.Avoided = f.avoidedCandidates(&demand)
	if len(offer.Real)+len(offer.Avoided) > 0 {
		return offer
	}
	if demand.Explain || f.awaitsSync(&demand) {
		offer.Obstacles = f.obstacles(&demand)
	}
	if demand.Overflow {
		offer.EmptyRoom = f.emptyRoom(&demand)
		demand.Scheduling, demand.Avoid = api.Packed, nil
		offer.Virtual = f.candidates(&demand, class{virtual: virtualSpec(demand.Selector).encoded})
	}
	return offer
}

// candidates returns the best of some classes, best first, and enough for the whole demand if there are.
func (f *FSM) candidates(demand *Demand, classes ...class) (best []Candidate) {
	var found []Candidate
	for _, c := range classes {
		found = append(found, f.search(c, demand)...)
	}
	slices.SortFunc(found, demand.compare)

	wanted, offered := demand.Count, map[string]bool{}
	for _, candidate := range found {
		if offered[candidate.Node] { // it changed during the search, and was found twice
			continue
		}
		offered[candidate.Node] = true
		best = append(best, candidate)
		wanted -= demand.metBy(candidate)
		if wanted <= 0 {
			break
		}
	}
	return best
}

func (f *FSM) avoidedCandidates(demand *Demand) (found []Candidate) {
	for _, name := range demand.Avoid {
		f.lock()
		if n, known := f.byName[name]; known && !n.isVirtual() {
			f.index.looks++
			if candidate := f.candidate(n, demand); candidate.Room > 0 {
				found = append(found, candidate)
			}
		}
		f.mu.Unlock()
	}
	return found
}

// candidate has no Room if the demand does not fit on the node.
func (f *FSM) candidate(n *node, demand *Demand) Candidate {
	if f.live.obstacleOn(n, demand) != "" {
		return Candidate{}
	}
	byCPU, byMemory := n.roomInResources(demand.Requests)
	return Candidate{
		Node: n.name, Leases: n.leases.Len(), Room: min(f.room(n, demand), byCPU, byMemory),
		AnySet: demand.Set == "" || !n.listing.class().namesSets,
	}
}

func (d *Demand) avoids(node string) bool {
	_, found := slices.BinarySearch(d.Avoid, node)
	return found
}

// compare orders candidates as [bestFirst] orders ranks.
func (d *Demand) compare(a, b Candidate) int {
	byLeases := cmp.Compare(a.Leases, b.Leases)
	if d.Scheduling != api.Distributed {
		byLeases = -byLeases
	}
	return cmp.Or(byLeases, cmp.Compare(a.Node, b.Node))
}

// metBy returns how many of the demand's placements a candidate is counted on for.
func (d *Demand) metBy(candidate Candidate) int {
	if d.Scheduling == api.Distributed { // which may well put each on a node of its own
		return 1
	}
	return candidate.Room
}

// obstacles counts the real nodes by what keeps a demand off them, given that none fits.
func (f *FSM) obstacles(demand *Demand) map[Obstacle]int {
	mayMatch, view := f.mayMatch(demand.Selector), f.View()
	counts, otherLabels := map[Obstacle]int{}, 0
	for name, n := range view.nodes.Scan {
		switch {
		case n.gone || n.isVirtual():
		case n.isReady() && !n.spec.Draining && !n.spec.Cordoned && !mayMatch(name):
			otherLabels++
		default:
			obstacle := view.obstacleOn(n, demand)
			if obstacle == "" {
				obstacle = view.lackOn(n, demand)
			}
			counts[obstacle]++
		}
	}
	if otherLabels > 0 {
		counts[OtherLabels] += otherLabels
	}
	return counts
}

// mayMatch returns a test that rules out the real nodes without the rarest label of a selector.
// It is much quicker than to read each node's labels.
func (f *FSM) mayMatch(selector api.Labels) func(node string) bool {
	if len(selector) == 0 {
		return func(string) bool { return true }
	}
	f.lock()
	defer f.mu.Unlock()
	names := map[string]bool{}
	for _, c := range realClasses {
		for l := range f.index.rarest(c.traits(selector)) {
			names[l.name] = true
		}
	}
	return func(node string) bool { return names[node] }
}

// awaitsSync reports whether some node's obstacle to a demand is [AwaitingSync].
func (f *FSM) awaitsSync(demand *Demand) bool {
	f.lock()
	defer f.mu.Unlock()
	if !f.live.needsSync {
		return false
	}
	for _, c := range realClasses {
		traits := append(c.traits(demand.Selector, demand.Set), trait{class: c, needsSync: true})
		for l := range f.index.rarest(traits) {
			f.index.looks++
			if f.live.obstacleOn(f.lookUp(l.name), demand) == AwaitingSync {
				return true
			}
		}
	}
	return false
}

func (f *FSM) emptyRoom(demand *Demand) int {
	f.lock()
	defer f.mu.Unlock()
	return f.room(f.newNode(""), demand)
}

// slots returns how many more leases the node's capacity allows.
func (n *node) slots() int {
	if n.spec == nil || n.spec.Capacity == nil {
		return math.MaxInt
	}
	return *n.spec.Capacity - n.leases.Len()
}

// room returns how many times the ports of a demand fit on a node, at most. It is exact for 0.
func (f *FSM) room(n *node, demand *Demand) int {
	entries, t := demand.Ports, f.live.teams.byName[demand.Team]
	byQuota := f.live.roomInQuota(t, n, entries)
	if byQuota == 0 || f.live.overriddenOn(t, n, entries) || f.live.ranges.checkNames(entries) != nil || !f.fits(n, entries) {
		return 0
	}
	room := min(n.slots(), byQuota)
	for i := range entries {
		switch p := &entries[i]; {
		case p.PortPolicy == api.None:
		case p.HostPort != 0:
			return 1
		default:
			room = min(room, n.ports.Available(p.HostIP, f.spansFor(n, p))/neededLike(p, entries))
		}
	}
	return max(room, 1)
}

// neededLike counts the numbers that entries pick from the same range and address as p.
func neededLike(p *api.Port, entries []api.Port) (needed int) {
	for i := range entries {
		if other := &entries[i]; other.PortPolicy.Picks() && other.Range == p.Range && other.HostIP == p.HostIP {
			needed += max(other.Count, 1)
		}
	}
	return max(needed, 1)
}
