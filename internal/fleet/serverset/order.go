package serverset

import (
	"cmp"
	"math"
	"slices"

	"github.com/portd/portd/api"
)

// counterOf returns the counter or the list that a priority names.
func counterOf(s *api.Server, of api.Priority) (_ api.Counter, present bool) {
	if of.Type == api.ByList {
		list, present := s.Lists[of.Key]
		return list.Counter(), present
	}
	counter, present := s.Counters[of.Key]
	return counter, present
}

// rankOf returns numbers that sort as the priorities ask. A server that lacks a key comes last.
func rankOf(s *api.Server, priorities []api.Priority) []int64 {
	rank := make([]int64, len(priorities))
	for i, priority := range priorities {
		switch counter, present := counterOf(s, priority); {
		case !present:
			rank[i] = math.MaxInt64
		case priority.Order == api.Descending:
			rank[i] = -counter.Available()
		default:
			rank[i] = counter.Available()
		}
	}
	return rank
}

func byPriority(a, b *server) int {
	if order := slices.Compare(a.rank, b.rank); order != 0 {
		return order
	}
	return cmp.Compare(a.Name, b.Name)
}

// nodeLoads has the number of leases on nodes, whoever holds them.
type nodeLoads map[string]int

// sortForScaleDown puts first the servers to stop first. Only Packed needs loads.
func sortForScaleDown(servers []*server, scheduling api.Scheduling, loads nodeLoads) {
	slices.SortFunc(servers, func(a, b *server) int {
		switch {
		case scheduling == api.Distributed:
			return cmp.Or(slices.Compare(a.rank, b.rank), a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Name, b.Name))
		case a.Node != b.Node:
			// No node has no load, and the least name.
			return cmp.Or(cmp.Compare(loads[a.Node], loads[b.Node]), cmp.Compare(a.Node, b.Node))
		case a.State.Serving() == b.State.Serving():
			return byPriority(a, b)
		case a.State.Serving():
			return 1
		default:
			return -1
		}
	})
}

// option is a server that a claim could take, with the numbers of its set's
// Allocated and Ready servers on the same node.
type option struct {
	*server
	allocated, ready int
}

// claimOrder puts first the option to take first. On one node it is byPriority.
func claimOrder(scheduling api.Scheduling) func(a, b option) int {
	return func(a, b option) int {
		var order int
		if scheduling == api.Distributed {
			order = cmp.Or(slices.Compare(a.rank, b.rank), cmp.Compare(a.allocated, b.allocated), cmp.Compare(b.ready, a.ready))
		} else {
			order = cmp.Or(cmp.Compare(b.allocated, a.allocated), cmp.Compare(b.ready, a.ready), slices.Compare(a.rank, b.rank))
		}
		if order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
	}
}
