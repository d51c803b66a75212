package serverset

import (
	"cmp"
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
)

// A set's servers are kept in three lists: those that a claim may take in each
// of the claimable states, in claim order, and all of them in scale-down order.
const (
	readyList = iota
	allocatedList
	scaleDownList
	lists // how many there are
)

// claimable are the states that a selector can ask for, each at the number of its list.
var claimable = []api.ServerState{api.ServerReady, api.ServerAllocated}

// host is a set's servers on one node, or those without a node.
type host struct {
	lists [lists]*btree.BTreeG[*server]
	// load is the number of leases that the node had when the present scale-down began.
	load int
}

func (h *host) option(s *server) option {
	return option{server: s, ready: h.lists[readyList].Len(), allocated: h.lists[allocatedList].Len(), load: h.load}
}

// hosts finds the next server to claim or to stop without a look at the others.
// Both orders depend on counts for each node. So each host keeps its own servers
// in order, and only the first of each host moves when such a count changes.
type hosts struct {
	byNode map[string]*host
	orders [lists]func(a, b option) int
	firsts [lists]*btree.BTreeG[option]
}

func newTree[T any](compare func(a, b T) int) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(func(a, b T) bool { return compare(a, b) < 0 }, btree.Options{NoLocks: true})
}

func newHosts(scheduling api.Scheduling) *hosts {
	all := &hosts{byNode: map[string]*host{}}
	all.orders = [lists]func(a, b option) int{claimOrder(scheduling), claimOrder(scheduling), scaleDownOrder(scheduling)}
	for list, order := range all.orders {
		all.firsts[list] = newTree(order)
	}
	return all
}

// change changes the host of a node, and keeps its firsts in order.
func (all *hosts) change(node string, do func(*host)) {
	h := all.byNode[node]
	if h == nil {
		h = new(host)
		for list, order := range all.orders {
			h.lists[list] = newTree(func(a, b *server) int { return order(option{server: a}, option{server: b}) })
		}
		all.byNode[node] = h
	}
	eachFirst := func(do func(*btree.BTreeG[option], option) (option, bool)) {
		for list, servers := range h.lists {
			if first, exists := servers.Min(); exists {
				do(all.firsts[list], h.option(first))
			}
		}
	}
	eachFirst((*btree.BTreeG[option]).Delete)
	do(h)
	eachFirst((*btree.BTreeG[option]).Set)
	if h.lists[scaleDownList].Len() == 0 {
		delete(all.byNode, node)
	}
}

// replace takes out before and puts in after. Either may be nil.
func (all *hosts) replace(before, after *server) {
	if before != nil && after != nil && before.Node != after.Node {
		all.replace(before, nil)
		before = nil
	}
	all.change(cmp.Or(before, after).Node, func(h *host) {
		h.eachList(before, (*btree.BTreeG[*server]).Delete)
		h.eachList(after, (*btree.BTreeG[*server]).Set)
	})
}

func (h *host) eachList(s *server, do func(*btree.BTreeG[*server], *server) (*server, bool)) {
	if s == nil {
		return
	}
	do(h.lists[scaleDownList], s)
	if list := slices.Index(claimable, s.State); list >= 0 && !s.Stranded && !s.unsynced {
		do(h.lists[list], s)
	}
}

func (all *hosts) setLoads(loads nodeLoads) {
	for node, h := range all.byNode {
		if h.load != loads[node] {
			all.change(node, func(h *host) { h.load = loads[node] })
		}
	}
}

// serversOn yields the servers on a node, or with "" those without one, in scale-down order.
func (all *hosts) serversOn(node string) iter.Seq[*server] {
	if h := all.byNode[node]; h != nil {
		return h.lists[scaleDownList].Scan
	}
	return slices.Values([]*server{})
}

func (all *hosts) nextToStop() *server {
	first, _ := all.firsts[scaleDownList].Min()
	return first.server
}

// choose returns the best server that matches, or nil.
func (all *hosts) choose(selector *api.Selector) *server {
	var chosen option
	list := slices.Index(claimable, selector.GameServerState)
	order := all.orders[list]
	for first := range all.firsts[list].Scan {
		// No host has better than its first, and the hosts come in that order.
		if chosen.server != nil && order(chosen, first) < 0 {
			break
		}
		h := all.byNode[first.Node]
		for s := range h.lists[list].Scan {
			if !selector.Matches(&s.Server) {
				continue
			}
			if match := h.option(s); chosen.server == nil || order(match, chosen) < 0 {
				chosen = match
			}
			break
		}
	}
	return chosen.server
}
