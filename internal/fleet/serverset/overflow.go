package serverset

import (
	"maps"
	"slices"

	"github.com/portd/portd/api"
)

// A set's allocationOverflow goes on the protected servers that it would stop if it could.

// overflow is what has been put on a server, and the values that this hid.
type overflow struct {
	Put    api.Metadata `json:"put"`
	Hidden api.Metadata `json:"hidden,omitzero"`
}

// overflowFor returns what a server that has not ended should carry, or nil.
func (set *setState) overflowFor(s *server) *api.Metadata {
	if set.AllocationOverflow != nil && s.State.Protected() && (s.Surplus || s.Revision != set.Revision || set.nodes[s.Node].Drain != "") {
		return set.AllocationOverflow
	}
	return nil
}

func (set *setState) hasRightOverflow(s *server) bool {
	wanted := set.overflowFor(s)
	if s.State.Ended() || wanted == nil || s.Overflow == nil {
		return s.State.Ended() || (wanted == nil) == (s.Overflow == nil)
	}
	return maps.Equal(wanted.Labels, s.Overflow.Put.Labels) && maps.Equal(wanted.Annotations, s.Overflow.Put.Annotations)
}

// syncOverflow puts the overflow on a server that is about to be saved, or takes it off.
func (set *setState) syncOverflow(s *server) {
	s.Surplus = s.Surplus && s.State.Protected()
	if set.hasRightOverflow(s) {
		return
	}
	if on := s.Overflow; on != nil {
		s.Labels = uncover(s.Labels, on.Put.Labels, on.Hidden.Labels)
		s.Annotations = uncover(s.Annotations, on.Put.Annotations, on.Hidden.Annotations)
		s.Overflow = nil
	}
	if wanted := set.overflowFor(s); wanted != nil {
		s.Overflow = &overflow{Put: *wanted}
		s.Labels, s.Overflow.Hidden.Labels = cover(s.Labels, wanted.Labels)
		s.Annotations, s.Overflow.Hidden.Annotations = cover(s.Annotations, wanted.Annotations)
	}
}

// cover returns a copy of entries with others put on them, and the entries that those replace.
func cover[M ~map[string]string](entries, put M) (covered, hidden M) {
	covered, hidden = M{}, M{}
	maps.Copy(covered, entries)
	for key, value := range put {
		if before, present := entries[key]; present {
			hidden[key] = before
		}
		covered[key] = value
	}
	return covered, hidden
}

// uncover undoes cover, but for the entries that have been changed since.
func uncover[M ~map[string]string](covered, put, hidden M) M {
	entries := maps.Clone(covered)
	for key, value := range put {
		if now, present := entries[key]; !present || now != value {
			continue
		}
		delete(entries, key)
		if before, present := hidden[key]; present {
			entries[key] = before
		}
	}
	return entries
}

// surplusWanted is how many protected servers the set has beyond its replicas, if it marks them.
func (set *setState) surplusWanted() int {
	if set.AllocationOverflow == nil {
		return 0
	}
	return max(0, set.totals.states[api.ServerAllocated]+set.totals.states[api.ServerReserved]-set.wanted())
}

// markSurplus marks as many protected servers as are surplus. It moves no mark while their
// number is right, since a match that has been told that it is the last should stay so.
func (c *controller) markSurplus(set *setState) {
	wanted := set.surplusWanted()
	missing := wanted - len(set.surplus)
	if missing == 0 || wanted > 0 && !c.knowsLoads(set) {
		return
	}
	var servers []*server
	if missing > 0 {
		servers = slices.DeleteFunc(set.withRole(protected, protected), func(s *server) bool { return s.Surplus || !s.State.Protected() })
	} else {
		for name := range set.surplus {
			servers = append(servers, set.servers[name])
		}
	}
	order := set.hosts.scaleDownOrder()
	switch missing {
	case 1:
		servers = []*server{slices.MinFunc(servers, order)}
	case -1:
		servers = []*server{slices.MaxFunc(servers, order)}
	default:
		slices.SortFunc(servers, order)
		if missing > 0 {
			servers = servers[:missing]
		} else {
			servers = servers[wanted:]
		}
	}
	for _, s := range servers {
		if c.full() {
			c.queuePass(set)
			return
		}
		next := *s
		next.Surplus = missing > 0
		c.save(set, next)
	}
}
