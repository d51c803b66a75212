package raftfsm

import (
	"iter"

	"github.com/portd/portd/api"
)

func (n *node) standing() api.Standing {
	if n.spec == nil || n.spec.virtual {
		return api.Standing{}
	}
	return api.Standing{
		Node: n.name, Address: n.spec.Address, Ready: n.isReady(), Draining: n.spec.Draining, ExcludeFromBalancers: n.spec.ExcludeFromBalancers,
	}
}

// noteStanding is part of settling a node. Unlike its other changes, these are rare.
func (f *FSM) noteStanding(n *node) {
	if now := n.standing(); now != n.noted {
		f.live.standingChanges++
		n.noted, n.standingVersion = now, f.live.standingChanges
		f.watchers.wake(StandingsTopic())
	}
}

// Standings yields, in order, the standing of each registered node that sorts
// after a name and has changed since [StandingsTopic] had a version. For all, give "" and 0.
func (v *View) Standings(after string, since uint64) iter.Seq[api.Standing] {
	return func(yield func(api.Standing) bool) {
		v.nodes.Ascend(successor(after), func(_ string, n *node) bool {
			return n.standingVersion <= since || n.noted == api.Standing{} || yield(n.noted)
		})
	}
}
