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
	raftfsm.NodeFilter
	Limit int `json:"limit"`
}

func survey(view *raftfsm.View, q usageQuestion) api.Usage { return view.Survey(q.NodeFilter, q.Limit) }

// Usage returns the usage of every range, and of the fullest nodes whose names contain a text
// and that have a state, up to limit of them. An empty text or state matches every node.
func (n *Nodes) Usage(ctx context.Context, contains, state string, limit int) (all api.Usage, _ error) {
	filter := raftfsm.NodeFilter{Contains: contains, State: raftfsm.NodeState(state)}
	if states := append(raftfsm.NodeStates[:], raftfsm.Unregistered); state != "" && !slices.Contains(states, filter.State) {
		return all, api.Invalidf("nodeState", "must be one of %v", states)
	}
	limit = min(limit, maxUsageNodes)
	parts, err := n.survey.Gather(ctx, n.cluster.Shards(), usageQuestion{filter, limit})
	ranges := map[string]api.RangeUsage{}
	all.States = map[string]int{}
	for _, part := range parts {
		all.Nodes, all.Matching, all.Leases = append(all.Nodes, part.Nodes...), all.Matching+part.Matching, all.Leases+part.Leases
		for state, count := range part.States {
			all.States[state] += count
		}
		for _, r := range part.Ranges {
			sum := ranges[r.Name]
			ranges[r.Name] = api.RangeUsage{
				Name: r.Name, Size: sum.Size + r.Size, Used: sum.Used + r.Used,
				Services: max(sum.Services, r.Services), Fullest: max(sum.Fullest, r.Fullest),
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ranges)) {
		all.Ranges = append(all.Ranges, ranges[name])
	}
	slices.SortFunc(all.Nodes, raftfsm.FullestFirst)
	all.Nodes = all.Nodes[:min(limit, len(all.Nodes))]
	return all, err
}
