package raftfsm

import (
	"cmp"
	"iter"
	"math"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
)

// rank is a node's entry in the order that placements walk, which spares them
// a look at every node. The zero rank is none.
type rank struct {
	virtual bool
	leases  int
	node    string
}

func newRanking() *btree.BTreeG[rank] {
	return btree.NewBTreeGOptions(func(a, b rank) bool {
		if a.virtual != b.virtual {
			return b.virtual
		}
		return cmp.Or(cmp.Compare(a.leases, b.leases), cmp.Compare(a.node, b.node)) < 0
	}, btree.Options{NoLocks: true})
}

// slots returns how many more leases the node's capacity allows.
func (n *node) slots() int {
	if n.spec == nil || n.spec.Capacity == nil {
		return math.MaxInt
	}
	return *n.spec.Capacity - n.leases.Len()
}

func (f *FSM) rerank(n *node) {
	var next rank
	if n.isVirtual() || n.isReady() && !n.spec.Cordoned && !n.spec.Draining && n.slots() > 0 {
		next = rank{n.isVirtual(), n.leases.Len(), n.name}
	}
	if next == n.rank {
		return
	}
	if n.rank != (rank{}) {
		f.ranking.Delete(n.rank)
	}
	if n.rank = next; next != (rank{}) {
		f.ranking.Set(next)
	}
}

// ranked yields the real, or the virtual, nodes that take placements, best first.
func ranked(ranking *btree.BTreeG[rank], virtual bool, scheduling api.Scheduling) iter.Seq[rank] {
	return func(yield func(rank) bool) {
		more := true
		ascend := func(least, most int) {
			ranking.Ascend(rank{virtual: virtual, leases: least}, func(r rank) bool {
				if r.virtual != virtual || r.leases > most {
					return false
				}
				more = yield(r)
				return more
			})
		}
		if scheduling == api.Distributed {
			ascend(0, math.MaxInt)
			return
		}
		// Down by the number of leases, but within each up by name.
		for above := math.MaxInt; more; {
			var next rank
			ranking.Descend(rank{virtual: virtual, leases: above}, func(r rank) bool { next = r; return false })
			if next == (rank{}) || next.virtual != virtual {
				return
			}
			ascend(next.leases, next.leases)
			above = next.leases
		}
	}
}

// Demand is a number of placements that are alike.
type Demand struct {
	// Ports, Selector and Set are as in [Place].
	Ports      []api.Port     `json:"ports"`
	Selector   api.Labels     `json:"selector,omitempty"`
	Set        string         `json:"set,omitzero"`
	Scheduling api.Scheduling `json:"scheduling"`
	Count      int            `json:"count"`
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

	// The rest is set only if Real is empty.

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
	Node    string `json:"node"`
	Address string `json:"address,omitzero"`
	Leases  int    `json:"leases"`
	// Room is the most that can fit. Fewer may, if its ranges are fragmented.
	Room int `json:"room"`
	// AnySet says that the node would do whatever the demand's Set were. It is true if the demand has none.
	AnySet bool `json:"anySet,omitzero"`
}

// maxRoom is the Room of a node on which nothing limits a demand. Sums of it do not overflow.
const maxRoom = 1 << 20

// Offer returns the shard's candidates for a demand. Commits go on between one
// node and the next, so it may miss room that is made meanwhile.
func (a Advisor) Offer(demand Demand) Offer {
	f := a.f
	f.lock()
	offer := Offer{Invalid: f.live.ranges.checkNames(demand.Ports)}
	ranking := f.ranking.Copy()
	f.mu.Unlock()
	if offer.Invalid != nil {
		return offer
	}
	offer.Real = f.candidates(demand, ranked(ranking, false, demand.Scheduling), demand.Scheduling)
	if len(offer.Real) > 0 {
		return offer
	}
	if demand.Explain || f.awaitsSync(&demand) {
		offer.Obstacles = f.View().obstacles(&demand)
	}
	if demand.Overflow {
		offer.EmptyRoom = f.emptyRoom(demand.Ports)
		offer.Virtual = f.candidates(demand, ranked(ranking, true, api.Packed), api.Packed)
	}
	return offer
}

// obstacles counts the real nodes by what keeps a demand off them, given that none fits.
func (v *View) obstacles(demand *Demand) map[Obstacle]int {
	counts := map[Obstacle]int{}
	for _, n := range v.nodes.Scan {
		if !n.gone && !n.isVirtual() {
			counts[cmp.Or(v.obstacleOn(n, demand.Selector, demand.Set), PortsNotFree)]++
		}
	}
	return counts
}

// awaitsSync reports whether some node's obstacle to a demand is [AwaitingSync].
func (f *FSM) awaitsSync(demand *Demand) bool {
	f.lock()
	needsSync := f.live.needsSync
	f.mu.Unlock()
	return needsSync && f.View().obstacles(demand)[AwaitingSync] > 0
}

func (f *FSM) candidates(demand Demand, ranks iter.Seq[rank], scheduling api.Scheduling) (found []Candidate) {
	wanted := demand.Count
	for r := range ranks {
		candidate := f.probe(r, &demand)
		if candidate.Room == 0 {
			continue
		}
		found = append(found, candidate)
		// Distributed may well put each on a node of its own.
		if scheduling == api.Distributed {
			wanted--
		} else {
			wanted -= candidate.Room
		}
		if wanted <= 0 {
			break
		}
	}
	return found
}

// probe looks at one node, which may have changed or gone since it was ranked. It has no Room if it is no candidate.
func (f *FSM) probe(r rank, demand *Demand) Candidate {
	f.lock()
	defer f.mu.Unlock()
	n, known := f.live.nodes.Get(r.node)
	if !known || n.isVirtual() != r.virtual || f.live.obstacleOn(n, demand.Selector, demand.Set) != "" {
		return Candidate{}
	}
	return Candidate{
		Node: n.name, Address: n.spec.Address, Leases: n.leases.Len(),
		Room: f.room(n, demand.Ports), AnySet: demand.Set == "" || n.spec.Sets == nil,
	}
}

func (f *FSM) emptyRoom(entries []api.Port) int {
	f.lock()
	defer f.mu.Unlock()
	return f.room(f.newNode(""), entries)
}

// room returns how many times entries fit on a node, at most. It is exact for 0.
func (f *FSM) room(n *node, entries []api.Port) int {
	if f.live.ranges.checkNames(entries) != nil || !f.fits(n, entries) {
		return 0
	}
	room := min(n.slots(), maxRoom)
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
