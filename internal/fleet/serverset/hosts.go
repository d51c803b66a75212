package serverset

import (
	"slices"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
)

// claimable are the states that a selector can ask for.
var claimable = [...]api.ServerState{api.ServerReady, api.ServerAllocated}

// host is a set's servers on one node.
type host struct {
	servers names
	// offered has those that a claim may take, for each claimable state, byPriority.
	offered [len(claimable)][]*server
}

func (h *host) option(s *server) option {
	return option{server: s, ready: len(h.offered[0]), allocated: len(h.offered[1])}
}

// hosts finds the server for a claim without a look at the others.
type hosts struct {
	byNode map[string]*host
	order  func(a, b option) int
	// best has the first option of each host, for each claimable state.
	best [len(claimable)]*btree.BTreeG[option]
}

func newHosts(scheduling api.Scheduling) hosts {
	order := claimOrder(scheduling)
	all := hosts{byNode: map[string]*host{}, order: order}
	for i := range all.best {
		all.best[i] = btree.NewBTreeGOptions(func(a, b option) bool { return order(a, b) < 0 }, btree.Options{NoLocks: true})
	}
	return all
}

// replace takes out before and puts in after. Either may be nil, or have no node.
func (all *hosts) replace(before, after *server) {
	var h *host
	for _, s := range [...]*server{before, after} {
		if s == nil || s.Node == "" {
			continue
		}
		if h == nil { // a server never leaves a real node for another
			if h = all.byNode[s.Node]; h == nil {
				h = &host{servers: names{}}
				all.byNode[s.Node] = h
			}
			all.eachFirst(h, (*btree.BTreeG[option]).Delete)
		}
		h.include(s, s == after)
	}
	if h == nil {
		return
	}
	if all.eachFirst(h, (*btree.BTreeG[option]).Set); len(h.servers) == 0 {
		delete(all.byNode, before.Node)
	}
}

func (h *host) include(s *server, present bool) {
	h.servers.include(s.Name, present)
	state := slices.Index(claimable[:], s.State)
	if state < 0 || s.Stranded || s.unsynced {
		return
	}
	if place, _ := slices.BinarySearchFunc(h.offered[state], s, byPriority); present {
		h.offered[state] = slices.Insert(h.offered[state], place, s)
	} else {
		h.offered[state] = slices.Delete(h.offered[state], place, place+1)
	}
}

func (all *hosts) eachFirst(h *host, do func(*btree.BTreeG[option], option) (option, bool)) {
	for state, offered := range h.offered {
		if len(offered) > 0 {
			do(all.best[state], h.option(offered[0]))
		}
	}
}

// choose returns the best server that matches, or nil.
func (all *hosts) choose(selector *api.Selector) *server {
	var chosen option
	state := slices.Index(claimable[:], selector.GameServerState)
	for first := range all.best[state].Scan {
		// No host has better than its first, and the hosts come in that order.
		if chosen.server != nil && all.order(chosen, first) < 0 {
			break
		}
		h := all.byNode[first.Node]
		if i := slices.IndexFunc(h.offered[state], func(s *server) bool { return selector.Matches(&s.Server) }); i >= 0 {
			if match := h.option(h.offered[state][i]); chosen.server == nil || all.order(match, chosen) < 0 {
				chosen = match
			}
		}
	}
	return chosen.server
}
