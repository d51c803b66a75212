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
	"github.com/portd/portd/internal/fleet/placement"
	"github.com/portd/portd/raftfsm"
)

// passAll gives each set that has changed one pass, as far as the batch has room.
// A pass that does anything changes its set, so another follows. One that the
// limits hold back entirely can gain nothing before the next change.
func (c *controller) passAll() {
	for _, p := range slices.Collect(maps.Keys(c.needPass)) {
		if c.full() {
			return
		}
		delete(c.needPass, p)
		c.pass(p)
	}
}

func (c *controller) pass(p *setState) {
	if p.Deleting && len(p.servers) == 0 {
		delete(c.sets, p.Name)
		delete(c.changed, p)
		c.write(setKind.Remove(object.Stored[setRecord]{Name: p.Name}))
		return
	}
	d := plan(p.count, p.wanted(), p.Limits)
	if d.stopCandidates == 0 && !d.partial {
		p.loads = nil
	}

	stopped, added := 0, 0
	for _, s := range c.victims(p, d) {
		if !c.full() {
			c.shutDown(p, *s)
			stopped++
		}
	}
	for now := time.Now(); added < d.add && !c.full(); added++ {
		s := newServer(&p.Set, newServerName(p.Name), now)
		s.Restore = c.restore
		c.save(p, s)
	}
	if stopped > 0 {
		c.note(p, api.Normal, "SuccessfulDelete", "stopped "+countServers(stopped))
	}
	if added > 0 {
		c.note(p, api.Normal, "SuccessfulCreate", "created "+countServers(added))
	}
}

func countServers(n int) string {
	if n == 1 {
		return "1 server"
	}
	return fmt.Sprintf("%d servers", n)
}

// victims returns the servers that a decision stops. It puts off the candidates
// while it does not know their order.
func (c *controller) victims(p *setState, d decision) (victims []*server) {
	for _, name := range p.doomed.appendSome(nil, d.stopDoomed) {
		victims = append(victims, p.servers[name])
	}
	if d.stopCandidates == 0 {
		return victims
	}
	if p.needsLoads() && d.stopCandidates < p.count.candidates() && !p.hasLoads() {
		c.fetchLoads(p)
		return victims
	}
	candidates := p.withRole(inFlight, ready)
	sortForScaleDown(candidates, p.Scheduling, p.loads)
	return append(victims, candidates[:d.stopCandidates]...)
}

func (p *setState) needsLoads() bool { return p.Scheduling == api.Packed && len(p.hosts.byNode) > 1 }

func (p *setState) hasLoads() bool {
	for node := range p.hosts.byNode {
		if _, known := p.loads[node]; !known {
			return false
		}
	}
	return true
}

func (p *setState) nodes() []string { return slices.Collect(maps.Keys(p.hosts.byNode)) }

// fetchLoads asks the other shards beside the batches, so that no claim waits for them.
func (c *controller) fetchLoads(p *setState) {
	if p.counting {
		return
	}
	p.counting = true
	go func(name string, nodes []string) {
		for ; c.lifetime.Err() == nil; time.Sleep(overloadPause) {
			loads, err := c.loadsOf(c.lifetime, nodes)
			deliver := func(present *controller) bool {
				if present.sets[name] == p {
					p.loads, p.counting, present.needPass[p] = loads, false, struct{}{}
				}
				return true
			}
			if err == nil && c.submit(c.lifetime, c.replica, deliver) == nil {
				return
			}
		}
	}(p.Name, p.nodes())
}

func countLeases(view *raftfsm.View, nodes []string) []int {
	counts := make([]int, len(nodes))
	for i, node := range nodes {
		counts[i] = view.LeasesOn(node)
	}
	return counts
}

func (all *controllers) loadsOf(ctx context.Context, nodes []string) (nodeLoads, error) {
	ctx, cancel := context.WithTimeout(ctx, placement.StepTimeout)
	defer cancel()
	counts, err := cluster.Scatter(ctx, nodes, all.cluster.ShardOf, all.loads.Ask)
	loads := make(nodeLoads, len(nodes))
	for i, node := range nodes {
		loads[node] = counts[i]
	}
	return loads, err
}
