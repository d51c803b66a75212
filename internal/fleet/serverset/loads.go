package serverset

import (
	"context"
	"maps"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/raftfsm"
)

// needsLoads reports whether the scale-down order depends on the loads of nodes.
func (set *setState) needsLoads() bool {
	return set.Scheduling == api.Packed && set.hosts.nodeCount() > 1
}

func (set *setState) nodeNames() []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(set.hosts.byNode)), func(node string) bool { return node == "" })
}

// knowsLoads reports whether the scale-down order is known. If it is not, another pass follows once it is.
func (c *controller) knowsLoads(set *setState) bool {
	if set.hasLoads || !set.needsLoads() {
		return true
	}
	if set.fetchingLoads {
		return false
	}
	set.fetchingLoads = true
	nodes := set.nodeNames()
	c.followUp(func(ctx context.Context) func(*controller) {
		loads := c.loadsOf(ctx, nodes)
		return func(c *controller) {
			if c.sets[set.Name] == set {
				set.hosts.setLoads(loads)
				set.hasLoads, set.fetchingLoads = true, false
				c.queuePass(set)
			}
		}
	})
	return false
}

func countLeases(view *raftfsm.View, nodes []string) []int {
	counts := make([]int, len(nodes))
	for i, node := range nodes {
		counts[i] = view.LeasesOn(node)
	}
	return counts
}

// loadsOf counts the nodes of a shard that does not answer as empty, so that a scale-down does not wait for it.
func (all *controllers) loadsOf(ctx context.Context, nodes []string) nodeLoads {
	ctx, cancel := context.WithTimeout(ctx, scheduler.CallTimeout/2)
	defer cancel()
	counts, _ := cluster.Scatter(ctx, nodes, all.cluster.ShardOf, all.loads.Ask)
	loads := make(nodeLoads, len(nodes))
	for i, node := range nodes {
		loads[node] = counts[i]
	}
	return loads
}
