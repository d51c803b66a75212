package raftfsm

import (
	"iter"
	"math"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
)

// rank is a node's entry in a ranking. The zero rank is none.
type rank struct {
	leases int
	node   string
}

// A ranking keeps nodes in the order in which offers try them.
type ranking = btree.BTreeG[rank]

func newRanking() *ranking {
	return btree.NewBTreeGOptions(func(a, b rank) bool {
		if a.leases != b.leases {
			return a.leases < b.leases
		}
		return a.node < b.node
	}, btree.Options{NoLocks: true})
}

// bestFirst yields a ranking in the order of a scheduling.
func bestFirst(ranks *ranking, scheduling api.Scheduling) iter.Seq[rank] {
	if scheduling == api.Distributed {
		return ranks.Scan
	}
	// Down by the number of leases, but within each up by name.
	return func(yield func(rank) bool) {
		for above, more := math.MaxInt, true; more; {
			var fullest rank
			ranks.Descend(rank{leases: above}, func(r rank) bool { fullest = r; return false })
			if fullest == (rank{}) {
				return
			}
			above = fullest.leases
			ranks.Ascend(rank{leases: above}, func(r rank) bool {
				if r.leases != above {
					return false
				}
				more = yield(r)
				return more
			})
		}
	}
}
