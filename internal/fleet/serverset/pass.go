package serverset

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm"
)

// passAll gives each set that has changed one pass, as far as the batch has room.
// A pass that does anything changes its set, so another follows. One that the
// limits hold back entirely can gain nothing before the next change.
func (c *controller) passAll() {
	for range len(c.needPass) {
		if c.full() {
			return
		}
		set := c.needPass[0]
		c.needPass, set.needsPass = c.needPass[1:], false
		c.pass(set)
	}
}

func (c *controller) queuePass(set *setState) {
	if !set.needsPass {
		c.needPass, set.needsPass = append(c.needPass, set), true
	}
}

func (c *controller) pass(set *setState) {
	if set.Deleting && len(set.servers) == 0 {
		delete(c.sets, set.Name)
		delete(c.changed, set)
		c.write(setKind.Remove(object.Stored[setRecord]{Name: set.Name}))
		return
	}
	d := plan(set.count, &set.setRecord)
	switch {
	case d.stopCandidates == 0 && !d.partial:
		set.hasLoads = false
	case d.stopCandidates > 0 && d.stopCandidates < set.count.candidates() && set.needsLoads() && !set.hasLoads:
		d.stopCandidates = 0 // until their order is known
		c.fetchLoads(set)
	}

	stopped, added := 0, 0
	for ; stopped < d.stopDoomed+d.stopCandidates && !c.full(); stopped++ {
		c.shutDown(set, *set.hosts.nextToStop())
	}
	if d.add > 0 {
		added = c.addServers(set, d.add)
	}
	if stopped > 0 {
		c.note(set, api.Normal, "SuccessfulDelete", "stopped "+countServers(stopped))
	}
	if added > 0 {
		c.note(set, api.Normal, "SuccessfulCreate", "created "+countServers(added))
	}
}

// addServers returns how many fitted in the batch. They share their maps, which are never changed.
func (c *controller) addServers(set *setState, count int) (added int) {
	s, sharedName := newServer(&set.Set, "", time.Now()), randomNamePart()
	s.Restore = c.restore
	for added < count && !c.full() {
		s.Name = newServerName(set.Name, sharedName)
		if set.servers[s.Name] == nil {
			c.saveWithAlarm(set, s, nil)
			added++
		}
	}
	return added
}

func countServers(n int) string {
	if n == 1 {
		return "1 server"
	}
	return fmt.Sprintf("%d servers", n)
}

// needsLoads reports whether the scale-down order depends on the loads of nodes.
func (set *setState) needsLoads() bool {
	nodes := len(set.hosts.byNode)
	if set.hosts.byNode[""] != nil {
		nodes--
	}
	return set.Scheduling == api.Packed && nodes > 1
}

func (set *setState) nodes() []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(set.hosts.byNode)), func(node string) bool { return node == "" })
}

// fetchLoads asks the other shards beside the batches, so that no claim waits for them.
func (c *controller) fetchLoads(set *setState) {
	if set.fetchingLoads {
		return
	}
	set.fetchingLoads = true
	go func(nodes []string) {
		loads := c.loadsOf(c.lifetime, nodes)
		deliver := func(present *controller) bool {
			if present.sets[set.Name] == set {
				set.hosts.setLoads(loads)
				set.hasLoads, set.fetchingLoads = true, false
				present.queuePass(set)
			}
			return true
		}
		for c.submit(c.lifetime, c.replica, &job{run: deliver}) != nil && retry.Sleep(c.lifetime, overloadPause) {
			continue
		}
	}(set.nodes())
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
