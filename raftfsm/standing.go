package raftfsm

import "iter"

// Standing is what decides whether a registered node's workloads can be reached.
type Standing struct {
	Node     string `json:"node"`
	Address  string `json:"address,omitzero"`
	Ready    bool   `json:"ready,omitzero"`
	Draining bool   `json:"draining,omitzero"`
	Excluded bool   `json:"excluded,omitzero"`
}

func (n *node) standing() Standing {
	if n.spec == nil || n.spec.virtual {
		return Standing{}
	}
	return Standing{n.name, n.spec.Address, n.isReady(), n.spec.Draining, n.spec.ExcludeFromBalancers}
}

// noteStanding is part of settling a node. Unlike its other changes, these are rare.
func (f *FSM) noteStanding(n *node) {
	if now := n.standing(); now != n.noted {
		f.live.standingChanges++
		n.noted, n.standingVersion = now, f.live.standingChanges
		f.watchers.wake(StandingsTopic())
	}
}

// Standings yields the standing of each registered node that has changed since
// [StandingsTopic] had a version, or for 0 of all.
func (v *View) Standings(since uint64) iter.Seq[Standing] {
	return func(yield func(Standing) bool) {
		v.nodes.Scan(func(_ string, n *node) bool {
			return n.standingVersion <= since || n.noted == Standing{} || yield(n.noted)
		})
	}
}
