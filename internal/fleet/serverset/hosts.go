package serverset

import (
	"cmp"
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
)

// A set's servers are kept in these lists.
const (
	// These have the servers that a claim may take in each of the claimable states, in claim order.
	readyList = iota
	allocatedList
	// These are in scale-down order: all servers, the old Ready ones, and those that may yet be marked as surplus.
	scaleDownList
	oldList
	unmarkedList
	// This has the servers that are marked as surplus, in the reverse order.
	surplusList
	lists // how many there are
)

// claimable are the states that a selector can ask for, each at the number of its list.
var claimable = []api.ServerState{api.ServerReady, api.ServerAllocated}

// host is a set's servers on one node, or those without a node.
type host struct {
	lists [lists]*btree.BTreeG[*server]
	// load is the number of leases that the node had when the present scale-down began.
	load int
	// version is the sum of its servers' versions. Those only rise, so it differs after every change.
	version uint64
	// placed has its first of each list as that stands in [hosts.firsts]. moved says that it may have changed since.
	placed [lists]option
	moved  [lists]bool
}

func (h *host) option(s *server) option {
	o := optionOf(s)
	o.ready, o.allocated, o.load = h.lists[readyList].Len(), h.lists[allocatedList].Len(), h.load
	return o
}

// first returns the first of a list, which has no server if the list is empty.
func (h *host) first(list int) option {
	if first, exists := h.lists[list].Min(); exists {
		return h.option(first)
	}
	return option{}
}

// hosts finds the next server to claim or to stop without a look at the others.
// Both orders depend on counts for each node. So each host keeps its own servers
// in order, and only the first of each host moves when such a count changes.
// It moves when its list is next read, so claims do no work for the order of scale-down.
type hosts struct {
	byNode map[string]*host
	orders [lists]func(a, b option) int
	// Read firsts through [hosts.ordered]. moved has the hosts whose place in it may be out of date.
	firsts [lists]*btree.BTreeG[option]
	moved  [lists][]*host
	// marksSurplus is false for a set without allocationOverflow, whose claims are spared the work of unmarkedList.
	marksSurplus bool
}

func newTree[T any](compare func(a, b T) int) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(func(a, b T) bool { return compare(a, b) < 0 }, btree.Options{NoLocks: true})
}

func newHosts(scheduling api.Scheduling, marksSurplus bool) *hosts {
	all := &hosts{byNode: map[string]*host{}, marksSurplus: marksSurplus}
	claim, scaleDown := claimOrder(scheduling), scaleDownOrder(scheduling)
	all.orders = [lists]func(a, b option) int{
		readyList: claim, allocatedList: claim, scaleDownList: scaleDown, oldList: scaleDown, unmarkedList: scaleDown,
		surplusList: func(a, b option) int { return scaleDown(b, a) },
	}
	for list, order := range all.orders {
		all.firsts[list] = newTree(order)
	}
	return all
}

// change changes the host of a node.
func (all *hosts) change(node string, do func(*host)) {
	h := all.byNode[node]
	if h == nil {
		h = new(host)
		for list, order := range all.orders {
			h.lists[list] = newTree(func(a, b *server) int { return order(optionOf(a), optionOf(b)) })
		}
		all.byNode[node] = h
	}
	do(h)
	if h.lists[scaleDownList].Len() == 0 {
		delete(all.byNode, node)
	}
	for list := range lists {
		if !h.moved[list] {
			h.moved[list], all.moved[list] = true, append(all.moved[list], h)
		}
		if len(all.moved[list]) > 2*len(all.byNode) { // most of them have gone
			all.ordered(list)
		}
	}
}

// ordered returns each host's first of a list, in order.
func (all *hosts) ordered(list int) *btree.BTreeG[option] {
	firsts, moved := all.firsts[list], all.moved[list]
	// All leave before any enters, as a host that has gone may have had a server that is the first of another now.
	for _, h := range moved {
		if h.placed[list].server != nil {
			firsts.Delete(h.placed[list])
		}
	}
	for _, h := range moved {
		if h.placed[list], h.moved[list] = h.first(list), false; h.placed[list].server != nil {
			firsts.Set(h.placed[list])
		}
	}
	clear(moved)
	all.moved[list] = moved[:0]
	return firsts
}

// replace takes out before and puts in after. Either may be nil.
func (all *hosts) replace(before, after *server) {
	if before != nil && after != nil && before.Node != after.Node {
		all.replace(before, nil)
		before = nil
	}
	all.change(cmp.Or(before, after).Node, func(h *host) {
		if before != nil {
			all.eachList(h, before, (*btree.BTreeG[*server]).Delete)
			h.version -= before.versionNumber()
		}
		if after != nil {
			all.eachList(h, after, (*btree.BTreeG[*server]).Set)
			h.version += after.versionNumber()
		}
	})
}

func (all *hosts) eachList(h *host, s *server, do func(*btree.BTreeG[*server], *server) (*server, bool)) {
	do(h.lists[scaleDownList], s)
	if s.isClaimable() {
		do(h.lists[slices.Index(claimable, s.State)], s)
	}
	if s.role == oldReady {
		do(h.lists[oldList], s)
	}
	if s.Surplus {
		do(h.lists[surplusList], s)
	} else if all.marksSurplus && s.State.Protected() {
		do(h.lists[unmarkedList], s)
	}
}

// nodeCount counts the nodes that hold servers.
func (all *hosts) nodeCount() int {
	if all.byNode[""] != nil {
		return len(all.byNode) - 1
	}
	return len(all.byNode)
}

// versionOf returns the version of the list of a node's servers.
func (all *hosts) versionOf(node string) uint64 {
	if h := all.byNode[node]; h != nil {
		return h.version
	}
	return 0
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

func (all *hosts) first(list int) *server {
	first, _ := all.ordered(list).Min()
	return first.server
}

// hasSurplusOutOfOrder reports whether a server without the mark would be stopped before one that has it.
func (all *hosts) hasSurplusOutOfOrder() bool {
	unmarked, anyUnmarked := all.ordered(unmarkedList).Min()
	marked, anyMarked := all.ordered(surplusList).Min()
	return anyUnmarked && anyMarked && all.orders[scaleDownList](unmarked, marked) < 0
}

// choose returns the best server of a state that matches, or nil.
func (all *hosts) choose(state api.ServerState, matches func(*server) bool) *server {
	var chosen option
	list := slices.Index(claimable, state)
	order := all.orders[list]
	for first := range all.ordered(list).Scan {
		// No host has better than its first, and the hosts come in that order.
		if chosen.server != nil && order(chosen, first) < 0 {
			break
		}
		h := all.byNode[first.Node]
		for s := range h.lists[list].Scan {
			if !matches(s) {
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

// search is choose in another order than the lists have. It looks at each node, and if priorities are given, at each server.
func (all *hosts) search(state api.ServerState, matches func(*server) bool, scheduling api.Scheduling, priorities []api.Priority) *server {
	var chosen option
	var spare []int64
	list, order := slices.Index(claimable, state), claimOrder(scheduling)
	for first := range all.ordered(list).Scan {
		h := all.byNode[first.Node]
		for s := range h.lists[list].Scan {
			if !matches(s) {
				continue
			}
			match := h.option(s)
			if priorities != nil {
				spare = appendRank(spare[:0], &s.Server, priorities)
				match.rank = spare
			}
			if chosen.server == nil || order(match, chosen) < 0 {
				chosen, spare = match, nil
			}
			if priorities == nil {
				break // within a node, both schedulings have the same order
			}
		}
	}
	return chosen.server
}
