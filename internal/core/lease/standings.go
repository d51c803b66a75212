package lease

import (
	"context"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
)

// StandingsSubject returns what to watch for [Nodes.Standings].
func (n *Nodes) StandingsSubject() cluster.Subject {
	return cluster.Subject{Groups: n.cluster.Shards(), Topic: raftfsm.StandingsTopic()}
}

// Standings returns a page of the registered nodes' standings.
func (n *Nodes) Standings(ctx context.Context, page api.Page) (api.List[api.Standing], error) {
	window, err := cluster.WindowOf(ctx, page, len(n.cluster.Shards()))
	if err != nil {
		return api.List[api.Standing]{}, err
	}
	parts, err := n.standings.Gather(ctx, n.cluster.Shards(), window)
	return cluster.MergeParts(parts, window, func(s *api.Standing) string { return s.Node }), err
}

// EligibleDigest returns the [raftfsm.EligibleDigest] of all nodes under a policy, without
// listing them. It needs [cluster.Level2].
func (n *Nodes) EligibleDigest(ctx context.Context, policy api.TrafficPolicy) (digest uint64, _ error) {
	parts, err := n.eligible.Gather(ctx, n.cluster.Shards(), struct{}{})
	for _, part := range parts {
		digest ^= part.For(policy)
	}
	return digest, err
}

func listStandings(view *raftfsm.View, window cluster.Window) cluster.Part[api.Standing] {
	size := func(s *api.Standing) int {
		return 80 + len(s.Node) + len(s.Address) + len(s.OnlySets) + len(s.TeamNames)
	}
	return cluster.NewPart(view.Standings(window.After, 0), size, window, view.Version(raftfsm.StandingsTopic()))
}
