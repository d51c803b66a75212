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

// passAll gives each set that has changed one pass, as far as the round has room.
// A pass that does anything changes its set, so another follows. One that the
// limits hold back entirely can gain nothing before the next change.
func (k *keeper) passAll() {
	for _, p := range slices.Collect(maps.Keys(k.unsettled)) {
		if k.full() {
			return
		}
		delete(k.unsettled, p)
		k.pass(p)
	}
}

func (k *keeper) pass(p *pool) {
	if p.Deleting && len(p.servers) == 0 {
		delete(k.pools, p.Name)
		delete(k.changed, p)
		k.write(setKind.Remove(object.Stored[setRecord]{Name: p.Name}))
		return
	}
	d := plan(p.count, p.wanted(), p.Limits)
	if d.stopCandidates == 0 && !d.partial {
		p.loads = nil
	}

	stopped, added := 0, 0
	for _, s := range k.victims(p, d) {
		if !k.full() {
			k.shutDown(p, *s)
			stopped++
		}
	}
	for now := time.Now(); added < d.add && !k.full(); added++ {
		s := newServer(&p.Set, newServerName(p.Name), now)
		s.Restore = k.restore
		k.save(p, s)
	}
	if stopped > 0 {
		k.note(p, api.Normal, "SuccessfulDelete", "stopped "+countServers(stopped))
	}
	if added > 0 {
		k.note(p, api.Normal, "SuccessfulCreate", "created "+countServers(added))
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
func (k *keeper) victims(p *pool, d decision) (victims []*server) {
	for _, name := range p.doomed.appendSome(nil, d.stopDoomed) {
		victims = append(victims, p.servers[name])
	}
	if d.stopCandidates == 0 {
		return victims
	}
	if p.needsLoads() && d.stopCandidates < p.count.candidates() && !p.hasLoads() {
		k.fetchLoads(p)
		return victims
	}
	candidates := p.withRole(inFlight, ready)
	sortForScaleDown(candidates, p.Scheduling, p.loads)
	return append(victims, candidates[:d.stopCandidates]...)
}

func (p *pool) needsLoads() bool { return p.Scheduling == api.Packed && len(p.hosts.byNode) > 1 }

func (p *pool) hasLoads() bool {
	for node := range p.hosts.byNode {
		if _, known := p.loads[node]; !known {
			return false
		}
	}
	return true
}

func (p *pool) nodes() []string { return slices.Collect(maps.Keys(p.hosts.byNode)) }

// fetchLoads asks the other shards beside the rounds, so that no claim waits for them.
func (k *keeper) fetchLoads(p *pool) {
	if p.counting {
		return
	}
	p.counting = true
	go func(name string, nodes []string) {
		for ; k.lifetime.Err() == nil; time.Sleep(overloadPause) {
			loads, err := k.loadsOf(k.lifetime, nodes)
			deliver := func(present *keeper) bool {
				if present.pools[name] == p {
					p.loads, p.counting, present.unsettled[p] = loads, false, struct{}{}
				}
				return true
			}
			if err == nil && k.submit(k.lifetime, k.replica, deliver) == nil {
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

func (all *keepers) loadsOf(ctx context.Context, nodes []string) (nodeLoads, error) {
	ctx, cancel := context.WithTimeout(ctx, placement.StepTimeout)
	defer cancel()
	counts, err := cluster.Scatter(ctx, nodes, all.cluster.ShardOf, all.loads.Ask)
	loads := make(nodeLoads, len(nodes))
	for i, node := range nodes {
		loads[node] = counts[i]
	}
	return loads, err
}
