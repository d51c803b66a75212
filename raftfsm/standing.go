package raftfsm

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/portd/portd/api"
)

func (v *View) standingOf(n *node) api.Standing {
	if n.spec == nil || n.spec.virtual {
		return api.Standing{}
	}
	standing := api.Standing{
		Node: n.name, Address: n.spec.Address, Ready: n.isReady(), Draining: n.spec.Draining, ExcludeFromBalancers: n.spec.ExcludeFromBalancers,
		MarkedNotReady: !*n.spec.Ready, Lapsed: n.lapsed, OnlySets: n.readDetails().agents.only, Team: n.spec.Team,
	}
	if t := v.teams.byName[standing.Team]; t != nil {
		standing.TeamNames = t.joinedNames
	}
	return standing
}

// storedStanding is an [api.Standing] without the node's name, in which a team takes little room unless there is one.
type storedStanding struct {
	address, onlySets string
	keptFor           *keptFor

	registered, ready, draining, excluded, markedNotReady, lapsed bool
}

type keptFor struct{ team, names string }

func (n *node) note(s api.Standing) {
	noted := storedStanding{
		address: s.Address, onlySets: s.OnlySets, registered: s.Node != "",
		ready: s.Ready, draining: s.Draining, excluded: s.ExcludeFromBalancers, markedNotReady: s.MarkedNotReady, lapsed: s.Lapsed,
	}
	if s.Team != "" {
		noted.keptFor = &keptFor{s.Team, s.TeamNames}
	}
	n.writeDetails().noted = noted
}

func (n *node) notedStanding() api.Standing {
	s := &n.readDetails().noted
	if !s.registered {
		return api.Standing{}
	}
	standing := api.Standing{
		Node: n.name, Address: s.address, OnlySets: s.onlySets,
		Ready: s.ready, Draining: s.draining, ExcludeFromBalancers: s.excluded, MarkedNotReady: s.markedNotReady, Lapsed: s.lapsed,
	}
	if s.keptFor != nil {
		standing.Team, standing.TeamNames = s.keptFor.team, s.keptFor.names
	}
	return standing
}

// noteStanding is part of settling a node. Unlike its other changes, these are rare.
func (f *FSM) noteStanding(n *node) {
	if n.spec == nil && n.details == nil {
		return
	}
	before, now := n.notedStanding(), f.live.standingOf(n)
	if now == before {
		return
	}
	f.live.eligible.Toggle(before)
	f.live.eligible.Toggle(now)
	before.Lapsed, before.MarkedNotReady = now.Lapsed, now.MarkedNotReady
	if f.rules < Rules2 && now == before {
		// Replicas of the first release lack those fields, and so count no change.
		n.note(now)
		return
	}
	f.live.standingChanges++
	f.live.setStanding(n, now, f.live.standingChanges)
	f.watchers.wake(StandingsTopic())
}

func (v *View) setStanding(n *node, standing api.Standing, version uint64) {
	v.standingOrder.Delete(standingKey(n.standingVersion, n.name))
	n.standingVersion = version
	if standing != n.notedStanding() {
		n.note(standing)
	}
	if standing != (api.Standing{}) {
		v.standingOrder.Set(standingKey(version, n.name), n.name)
	}
}

// standingKey sorts by version. It has the name too, as nodes from different shards of a backup may share a version.
func standingKey(version uint64, node string) string {
	return string(binary.BigEndian.AppendUint64(nil, version)) + node
}

// Standings yields, in order, the standing of each registered node that sorts
// after a name and has changed since [StandingsTopic] had a version. For all, give "" and 0.
// With a version, it looks only at the nodes that have changed.
func (v *View) Standings(after string, since uint64) iter.Seq[api.Standing] {
	return func(yield func(api.Standing) bool) {
		if since == 0 {
			v.nodes.Ascend(successor(after), func(_ string, n *node) bool {
				standing := n.notedStanding()
				return standing.Node == "" || yield(standing)
			})
			return
		}
		var changed []string
		v.standingOrder.Ascend(standingKey(since+1, ""), func(_, name string) bool {
			if name > after {
				changed = append(changed, name)
			}
			return true
		})
		slices.Sort(changed)
		for _, name := range changed {
			n, _ := v.nodes.Get(name)
			if !yield(n.notedStanding()) {
				return
			}
		}
	}
}

// Standing returns the standing of a node, which is zero unless it is registered.
func (v *View) Standing(node string) api.Standing {
	if n, known := v.nodes.Get(node); known {
		return n.notedStanding()
	}
	return api.Standing{}
}
