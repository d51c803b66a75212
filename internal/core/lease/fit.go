package lease

import (
	"cmp"
	"context"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// Fit says on which nodes a request would be granted, and holds nothing.
func (l *Leases) Fit(ctx context.Context, request *api.FitRequest) (api.FitResponse, error) {
	if err := request.Normalize(); err != nil {
		return api.FitResponse{}, err
	}
	shares := make([][]string, len(l.cluster.Shards()))
	for _, node := range request.Nodes {
		group := l.cluster.ShardOf(node)
		shares[group] = append(shares[group], node)
	}
	var acting string
	if l.cluster.Supports(cluster.Level2) {
		acting = cluster.ActorOf(ctx).Team
	}
	holdings := l.teams.Holdings(acting)
	parts, err := cluster.Gather(ctx, l.cluster.Shards(), func(ctx context.Context, group cluster.Group, q fitQuestion) ([]api.Fit, error) {
		// Skip a shard that has none of the nodes. With no nodes at all, shard 0 still checks
		// the ranges.
		q.Nodes, q.Elsewhere = shares[group], holdings.Outside(group)
		if !q.All && len(q.Nodes) == 0 && (len(request.Nodes) > 0 || group > 0) {
			return nil, nil
		}
		return l.fit.Run(ctx, group, q)
	}, fitQuestion{Ports: request.Ports, All: request.Nodes == nil, Team: acting})

	items := slices.Concat(parts...)
	slices.SortFunc(items, func(a, b api.Fit) int { return cmp.Compare(a.Node, b.Node) })
	return api.FitResponse{Items: items}, err
}

type fitQuestion struct {
	Ports []api.Port `json:"ports"`
	Nodes []string   `json:"nodes,omitempty"`
	All   bool       `json:"all,omitzero"`
	// Team and Elsewhere are as in [raftfsm.Advisor.For].
	Team      string `json:"team,omitzero"`
	Elsewhere int    `json:"elsewhere,omitzero"`
}

func answerFit(ctx context.Context, replica *shard.Shard, q fitQuestion) ([]api.Fit, error) {
	view, err := replica.Read(ctx)
	if err != nil {
		return nil, err
	}
	if err := view.CheckRanges(q.Ports); err != nil {
		return nil, err
	}
	if q.All {
		q.Nodes = slices.Collect(view.RealNodeNames())
	}
	return fitEach(ctx, replica.Advisor().For(q.Team, q.Elsewhere), q)
}

// fitEach stops as soon as nobody waits for the answer.
func fitEach(ctx context.Context, advisor raftfsm.Advisor, q fitQuestion) ([]api.Fit, error) {
	fits := make([]api.Fit, 0, len(q.Nodes))
	for node, refusal := range advisor.FitEach(q.Nodes, q.Ports) {
		if ctx.Err() != nil {
			return nil, api.Errorf(api.ErrUnavailable, "there was no time to look at every node; try again, or name fewer in nodes")
		}
		fits = append(fits, api.Fit{Node: node, Fits: refusal == nil, Error: refusal})
	}
	return fits, nil
}
