package serverset

import (
	"cmp"
	"math"
	"slices"
	"strings"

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

// appendRank appends numbers that sort as the priorities ask. A server that lacks a key comes last.
func appendRank(rank []int64, s *api.Server, priorities []api.Priority) []int64 {
	for _, priority := range priorities {
		switch counter, present := counterOf(s, priority); {
		case !present:
			rank = append(rank, math.MaxInt64)
		case priority.Order == api.Descending:
			rank = append(rank, -counter.Available())
		default:
			rank = append(rank, counter.Available())
		}
	}
	return rank
}

// nodeLoads has the number of leases on nodes, whoever holds them.
type nodeLoads map[string]int

// option is a server with what the orders need to know of its node: the numbers
// of its set's Allocated and Ready servers there, and the node's load.
type option struct {
	*server
	// rank is the server's own, unless a claim has other priorities.
	rank                   []int64
	allocated, ready, load int
	// These are copied from the server, so that most comparisons need not read it.
	node string
	tier int
}

func optionOf(s *server) option {
	return option{server: s, rank: s.rank, node: s.Node, tier: s.claimTier()}
}

// claimTier is what a claim looks at before all else: the set's revision comes first, and a draining node last.
func (s *server) claimTier() int {
	switch {
	case s.Stranded:
		return 2
	case s.outdated:
		return 1
	default:
		return 0
	}
}

// scaleDownOrder puts first the server to stop first.
func scaleDownOrder(scheduling api.Scheduling) func(a, b option) int {
	return func(a, b option) int {
		switch {
		case a.role != b.role:
			return cmp.Compare(a.role, b.role)
		case scheduling == api.Distributed:
			return orByName(cmp.Or(slices.Compare(a.rank, b.rank), a.CreatedAt.Compare(b.CreatedAt)), a, b)
		case a.load != b.load:
			return cmp.Compare(a.load, b.load)
		default:
			return orByName(cmp.Or(strings.Compare(a.node, b.node), slices.Compare(a.rank, b.rank)), a, b)
		}
	}
}

// orByName breaks a tie. Unlike [cmp.Or] it reads the names only then, as each is likely a cache miss.
func orByName(order int, a, b option) int {
	if order != 0 {
		return order
	}
	return strings.Compare(a.Name, b.Name)
}

// claimOrder puts first the server to take first.
func claimOrder(scheduling api.Scheduling) func(a, b option) int {
	return func(a, b option) int {
		order := cmp.Compare(a.tier, b.tier)
		if order != 0 {
			return order
		}
		if scheduling == api.Distributed {
			order = cmp.Or(slices.Compare(a.rank, b.rank), cmp.Compare(a.allocated, b.allocated), cmp.Compare(b.ready, a.ready))
		} else {
			order = cmp.Or(cmp.Compare(b.allocated, a.allocated), cmp.Compare(b.ready, a.ready), slices.Compare(a.rank, b.rank))
		}
		if order != 0 {
			return order
		}
		return orByName(strings.Compare(a.node, b.node), a, b)
	}
}
