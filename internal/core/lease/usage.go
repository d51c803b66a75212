package lease

import (
	"context"
	"maps"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// maxUsageNodes bounds the nodes of one answer, each of which may have a long port list.
const maxUsageNodes = 1000

type usageQuestion struct {
	Contains string `json:"contains,omitzero"`
	Limit    int    `json:"limit"`
}

func survey(view *raftfsm.View, q usageQuestion) api.Usage { return view.Survey(q.Contains, q.Limit) }

// Usage returns the usage of every range, and of the fullest nodes whose names contain a text,
// up to limit of them.
func (n *Nodes) Usage(ctx context.Context, contains string, limit int) (all api.Usage, _ error) {
	limit = min(limit, maxUsageNodes)
	parts, err := n.survey.Gather(ctx, n.cluster.Shards(), usageQuestion{contains, limit})
	ranges := map[string]api.RangeUsage{}
	for _, part := range parts {
		all.Nodes, all.Matching, all.Leases = append(all.Nodes, part.Nodes...), all.Matching+part.Matching, all.Leases+part.Leases
		for _, r := range part.Ranges {
			sum := ranges[r.Name]
			ranges[r.Name] = api.RangeUsage{Name: r.Name, Size: sum.Size + r.Size, Used: sum.Used + r.Used, Fullest: max(sum.Fullest, r.Fullest)}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ranges)) {
		all.Ranges = append(all.Ranges, ranges[name])
	}
	slices.SortFunc(all.Nodes, raftfsm.FullestFirst)
	all.Nodes = all.Nodes[:min(limit, len(all.Nodes))]
	return all, err
}
