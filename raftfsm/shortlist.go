package raftfsm

import (
	"math"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/packed"
)

const (
	// maxShortlists bounds the memory of shortlists. The one unused for longest makes way.
	maxShortlists = 64
	// fewSkips is the most nodes that are cheaper to skip again than to remember.
	fewSkips = 16
)

// A shortlist has every node of a class that may fit demands of one shape.
//
// It starts as a copy of the class's ranking, which takes constant time. A search
// strikes off the nodes that do not fit, and a node is put back when it changes.
// So a node that is full is looked at once, not at every offer.
type shortlist struct {
	shape shape
	// ranks may also have earlier ranks of the nodes that were put back.
	ranks *ranking
	// version is the count of changes to nodes up to which they have been put back.
	version uint64
}

// shape is all of a demand that decides whether it fits on a node of a class.
type shape struct {
	class     class
	ports     string
	selector  packed.Labels
	set, team string
	requests  api.Amounts
}

func (d *Demand) shapeFor(c class) shape {
	entries := slices.Clone(d.Ports)
	for i := range entries {
		entries[i].Name, entries[i].ContainerPort = "", 0
	}
	s := shape{class: c, ports: string(packed.AppendRequest(nil, entries)), selector: packed.LabelsOf(d.Selector), team: d.Team, requests: d.Requests}
	if c.namesSets {
		s.set = d.Set
	}
	return s
}

// search is one look for a demand's candidates in one class. It has its shortlist
// to itself, and holds the FSM's lock for one step at a time.
type search struct {
	f      *FSM
	demand *Demand
	// index stays the same if a restore replaces the FSM's, so that the shortlist goes with it.
	index *index
	// traits are those that a node needs for the demand.
	traits []trait
	shortlist
	// worthKeeping is set once the shortlist has spared, or would spare, many looks.
	worthKeeping bool
}

// search returns the best candidates in a class, and enough for the whole demand if there are.
//
// Where many nodes fit, the quickest way is down the ranking. Where few have the demand's
// labels or set, it is through those few. So it goes down the ranking until it has
// skipped as many nodes as have the rarest trait, and then starts over with only those.
func (f *FSM) search(c class, demand *Demand) []Candidate {
	s := search{f: f, demand: demand, traits: c.traits(demand.Selector, demand.Set), shortlist: shortlist{shape: demand.shapeFor(c)}}
	maxSkips := s.open()
	if maxSkips == 0 {
		return nil
	}
	found, finished := s.walk(maxSkips)
	if !finished {
		s.narrow()
		found, _ = s.walk(math.MaxInt)
	}
	if s.worthKeeping {
		s.keep()
	}
	return found
}

// open takes the shape's shortlist and brings it up to date, or starts one.
// It returns how many nodes are worth skipping, which is 0 if none can fit.
func (s *search) open() (maxSkips int) {
	s.f.lock()
	defer s.f.mu.Unlock()
	s.index = s.f.index
	all := s.index.rankings[s.shape.class]
	if all == nil || all.Len() == 0 {
		return 0
	}
	maxSkips = math.MaxInt
	if len(s.traits) > 0 {
		maxSkips = len(s.index.rarest(s.traits))
	}

	kept := s.index.takeShortlist(s.shape)
	// Earlier ranks pile up in the part that no search reaches, so a shortlist that has grown long is dropped.
	s.worthKeeping = kept != nil && kept.version >= s.f.live.allNodesVersion && kept.ranks.Len() <= 2*all.Len() &&
		s.index.putBack(kept, min(maxSkips, all.Len()))
	if s.worthKeeping {
		s.ranks = kept.ranks
	} else {
		s.ranks = all.Copy()
	}
	s.version = s.f.live.nodeChanges
	return maxSkips
}

// putBack adds the nodes that have changed to a shortlist. It gives up if they are more than a limit.
func (x *index) putBack(list *shortlist, limit int) (done bool) {
	for l := range x.changes.since(list.version) {
		if limit == 0 {
			return false
		}
		limit--
		x.looks++
		if l.class() == list.shape.class {
			list.ranks.Set(l.rank)
		}
	}
	return true
}

// walk tries the shortlist in order, and strikes off the nodes that it skips.
// It gives up when they are more than maxSkips.
func (s *search) walk(maxSkips int) (found []Candidate, finished bool) {
	var skipped []rank
	wanted := s.demand.Count
	for r := range bestFirst(s.ranks, s.demand.Scheduling) {
		if s.demand.avoids(r.node) {
			continue // it stays on the shortlist, which other demands share
		}
		candidate := s.probe(r)
		if candidate.Room == 0 {
			skipped = append(skipped, r)
			if len(skipped) > maxSkips {
				break
			}
			continue
		}
		found = append(found, candidate)
		wanted -= s.demand.metBy(candidate)
		if wanted <= 0 {
			break
		}
	}
	s.worthKeeping = s.worthKeeping || len(skipped) > fewSkips
	if s.worthKeeping {
		for _, r := range skipped {
			s.ranks.Delete(r)
		}
	}
	return found, len(skipped) <= maxSkips
}

// probe looks at one node, which may have changed or gone since it was ranked. It has no Room if it is no candidate.
func (s *search) probe(r rank) Candidate {
	f, demand := s.f, s.demand
	f.lock()
	defer f.mu.Unlock()
	s.index.looks++
	n, known := f.byName[r.node]
	if !known || n.listing == nil || n.listing.class() != s.shape.class {
		return Candidate{}
	}
	if n.version <= s.version && n.leases.Len() != r.leases {
		return Candidate{} // an earlier rank: the shortlist has the present one too
	}
	return f.candidate(n, demand)
}

// narrow replaces the shortlist with the nodes that have the demand's rarest trait.
func (s *search) narrow() {
	s.f.lock()
	defer s.f.mu.Unlock()
	s.ranks, s.version = newRanking(), s.f.live.nodeChanges
	for l := range s.index.rarest(s.traits) {
		s.index.looks++
		if l.rank != (rank{}) {
			s.ranks.Set(l.rank)
		}
	}
}

// keep leaves the shortlist for the next search of its shape.
func (s *search) keep() {
	s.f.lock()
	defer s.f.mu.Unlock()
	x := s.index
	x.takeShortlist(s.shape) // another search may have left one meanwhile
	if len(x.shortlists) == maxShortlists {
		x.shortlists = slices.Delete(x.shortlists, 0, 1)
	}
	x.shortlists = append(x.shortlists, new(s.shortlist))
}

// takeShortlist removes and returns the shortlist of a shape, or returns nil.
func (x *index) takeShortlist(of shape) *shortlist {
	for i, list := range x.shortlists {
		if list.shape == of {
			x.shortlists = slices.Delete(x.shortlists, i, i+1)
			return list
		}
	}
	return nil
}
