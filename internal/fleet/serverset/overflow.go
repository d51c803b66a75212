package serverset

import (
	"maps"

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

// markSurplus marks the first protected servers in scale-down order, as many as are surplus, and no others.
func (c *controller) markSurplus(set *setState) {
	wanted := set.surplusWanted()
	if wanted > 0 && !c.knowsLoads(set) {
		return
	}
	for set.surplus != wanted || set.hosts.hasSurplusOutOfOrder() {
		if c.full() {
			c.queuePass(set)
			return
		}
		list := unmarkedList
		if set.surplus > wanted {
			list = surplusList
		}
		next := *set.hosts.first(list)
		next.Surplus = !next.Surplus
		c.save(set, next)
	}
}
