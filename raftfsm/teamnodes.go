package raftfsm

import (
	"fmt"
	"maps"
	"slices"

	"github.com/portd/portd/api"
)

// These are the rules for a team that writes a node or sends its heartbeats.

// maxTeamSets bounds one team's share of a node's sets, and of those that it hears from, so that others have room.
const maxTeamSets = 256

func (t *team) overSetShare(n *node) *api.Error {
	return &api.Error{Code: api.ErrForbidden, Field: "sets",
		Message: fmt.Sprintf("the team %s may have at most %d sets on node %s; remove some, or stop their agents", t.Name, maxTeamSets, n.name)}
}

func (t *team) countOwn(sets map[string]bool) (count int) {
	for set := range sets {
		if t.Owns(set) {
			count++
		}
	}
	return count
}

// mayBeHeardFor reports whether a heartbeat for some sets, which all differ, keeps the team within its share.
func (t *team) mayBeHeardFor(a *agents, sets []string) bool {
	count := a.countNew(sets)
	if count == 0 {
		return true
	}
	for _, heard := range a.heard {
		if heard.set != everySet && t.Owns(heard.set) {
			count++
		}
	}
	return count <= maxTeamSets
}

// specFor returns the spec that a node has once a token of the team has written it.
func (t *team) specFor(n *node, wanted *nodeSpec) (*nodeSpec, *api.Error) {
	present := n.spec
	if present == nil {
		if n.shareOf(t.Name).leases < n.leases.Len() {
			return nil, api.Errorf(api.ErrForbidden,
				"node %s has leases that are not this team's, so a team's token may not register it; have an admin do so with PUT /v1/nodes/%[1]s", n.name)
		}
		present = &nodeSpec{Node: api.Node{
			Address: wanted.Address, Labels: wanted.Labels, HeartbeatTTL: wanted.HeartbeatTTL, Ready: new(true), Team: t.Name,
		}}
	}
	if field := differingField(&present.Node, &wanted.Node); field != "" {
		message := "a team's token may not change %s of node %s; leave it as the node has it, or ask an admin"
		if n.spec == nil {
			message = "a team's token may not give %s to node %s; it creates a node with address, labels, heartbeatTTL and its own sets alone"
		}
		return nil, &api.Error{Code: api.ErrForbidden, Field: field, Message: fmt.Sprintf(message, field, n.name)}
	}
	if n.spec != nil && (present.Sets == nil) != (wanted.Sets == nil) {
		return nil, &api.Error{Code: api.ErrForbidden, Field: "sets",
			Message: fmt.Sprintf("whether node %s has sets decides whose servers it takes, so a team's token may not change that; ask an admin", n.name)}
	}
	for _, set := range slices.Concat(slices.Sorted(maps.Keys(wanted.Sets)), slices.Sorted(maps.Keys(present.Sets))) {
		before, had := present.Sets[set]
		after, has := wanted.Sets[set]
		if (had != has || before != after) && !t.Owns(set) {
			return nil, NotOwned(&t.Team, "sets", set)
		}
	}
	if t.countOwn(wanted.Sets) > max(t.countOwn(present.Sets), maxTeamSets) {
		return nil, t.overSetShare(n)
	}
	return wanted.keptFor(present.Team), nil
}

// differingField names a field but sets in which two nodes differ, or returns "".
func differingField(a, b *api.Node) string {
	for _, field := range []struct {
		name string
		same bool
	}{
		{"address", a.Address == b.Address},
		{"labels", maps.Equal(a.Labels, b.Labels)},
		{"ready", *a.Ready == *b.Ready},
		{"cordoned", a.Cordoned == b.Cordoned},
		{"draining", a.Draining == b.Draining},
		{"excludeFromBalancers", a.ExcludeFromBalancers == b.ExcludeFromBalancers},
		{"capacity", a.Capacity == b.Capacity || a.Capacity != nil && b.Capacity != nil && *a.Capacity == *b.Capacity},
		{"resources", a.Resources == b.Resources},
		{"reserved", a.Reserved == b.Reserved},
		{"ranges", maps.Equal(a.Ranges, b.Ranges)},
		{"heartbeatTTL", a.HeartbeatTTL == b.HeartbeatTTL},
	} {
		if !field.same {
			return field.name
		}
	}
	return ""
}

// speaksFor returns the sets that a heartbeat of the team counts for on a node, given those that it
// names. Some may end in "*". If it counts, and there are none, it does so for all.
func (t *team) speaksFor(n *node, named []string) (sets []string, counts bool, _ *api.Error) {
	for _, set := range named {
		if !t.Owns(set) {
			return nil, false, NotOwned(&t.Team, "sets", set)
		}
	}
	switch {
	case n.spec != nil && n.spec.Team != "" && n.spec.Team != t.Name:
		return nil, false, nil
	case len(named) > 0 || n.spec == nil || n.spec.Team == t.Name:
		return named, true, nil
	case n.spec.Sets == nil:
		return slices.Clone(t.Names), len(t.Names) > 0, nil
	}
	for set := range n.spec.Sets {
		if t.Owns(set) {
			sets = append(sets, set)
		}
	}
	return sets, len(sets) > 0, nil
}
