package serverset

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/fleet/placement"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// These are the jobs that a keeper does for the supplier.

// errand is a list of items from a supplier. A keeper refuses it once a later
// supplier has fenced the shard, so that one sees all that will ever come of it.
type errand[Item any] struct {
	Guard raftfsm.Write `json:"guard"`
	Items []Item        `json:"items"`
}

// newErrand returns the task that has a keeper do each item, over as many rounds
// as that takes. If the round fills, do may leave an item unfinished.
func newErrand[Item, A any](all *keepers, name string, do func(*keeper, Item) (answer A, finished bool)) cluster.Task[errand[Item], []A] {
	return cluster.NewTask(all.cluster, name, func(ctx context.Context, replica *shard.Shard, e errand[Item]) ([]A, error) {
		var answers []A
		var begun atomic.Bool
		err := all.submit(ctx, replica, func(k *keeper) bool {
			begun.Store(true)
			for len(answers) < len(e.Items) && k.holds(e.Guard) {
				if k.full() {
					return false
				}
				if answer, finished := do(k, e.Items[len(answers)]); finished {
					answers = append(answers, answer)
				}
			}
			return true
		})
		switch {
		case err != nil && begun.Load():
			return nil, shard.ErrOutcomeUnknown // an earlier round may have done a part
		case err != nil:
			return nil, err
		case len(answers) < len(e.Items):
			return nil, placement.ErrFenced
		}
		return answers, nil
	})
}

// chores are what a keeper needs done.
type chores struct {
	Wants []want `json:"wants,omitempty"`
	// Stops are handed out once. A supplier that may have lost them starts over, and takes stock.
	Stops []raftfsm.Stop `json:"stops,omitempty"`
	// Unsynced are the nodes that have unsynced servers.
	Unsynced []string `json:"unsynced,omitempty"`
}

// want is a set's need for nodes.
type want struct {
	// Demand counts all its Pending servers, and Unplaced those without a lease.
	Demand   raftfsm.Demand `json:"demand"`
	Unplaced int            `json:"unplaced"`
	Labels   api.Labels     `json:"labels,omitempty"`
}

func (k *keeper) listChores(struct{}) (c chores, finished bool) {
	for _, p := range k.pools {
		for _, name := range p.unannounced.appendSome(nil, placement.MendBatch-len(c.Stops)) {
			c.Stops = append(c.Stops, p.servers[name].stopping(&p.Set))
			delete(p.unannounced, name)
		}
		k.hasChores = k.hasChores || len(p.unannounced) > 0
		c.Unsynced = slices.AppendSeq(c.Unsynced, maps.Keys(p.unsynced))

		if pending, overflows := len(p.unplaced)+len(p.virtual), len(p.unplaced) > 0; pending > 0 && !p.Deleting {
			c.Wants = append(c.Wants, want{Unplaced: len(p.unplaced), Labels: p.Template.Labels, Demand: raftfsm.Demand{
				Set: p.Name, Ports: p.Template.Ports, Selector: p.NodeSelector, Scheduling: p.Scheduling,
				Count: min(pending, grantBatch), Explain: overflows, Overflow: overflows,
			}})
		}
	}
	return c, true
}

// vacancy is what the supplier has found for a want.
type vacancy struct {
	Set     string `json:"set"`
	Count   int    `json:"count"`
	Virtual bool   `json:"virtual,omitzero"`
	// Refusal says why there is no room, not even on a virtual node.
	Refusal string `json:"refusal,omitzero"`
}

const failedPlacement = "FailedPlacement"

// nominate returns the names of the servers that are to fill a vacancy.
func (k *keeper) nominate(v vacancy) (servers []string, finished bool) {
	p := k.pools[v.Set]
	if p == nil {
		return nil, true
	}
	if v.Refusal != "" && !slices.ContainsFunc(p.Events, func(e api.Event) bool { return e.Message == v.Refusal }) {
		k.note(p, api.Warning, failedPlacement, v.Refusal)
	}
	if servers = p.unplaced.appendSome(nil, v.Count); !v.Virtual {
		servers = k.replaceFromBackup(p, p.virtual.appendSome(servers, v.Count))
	}
	return servers, true
}

// bind gives a server its lease, and returns the lease that is then to be freed,
// if any: the server's virtual one, or this one if it is no longer wanted.
func (k *keeper) bind(owned raftfsm.Owned) (spare placement.LeaseRef, finished bool) {
	ref, lease := serverOf(owned.Lease.ID), placement.RefOf(owned.Lease)
	p, s := k.find(ref)
	if owned.Restored && p != nil && s == nil {
		s = new(newServer(&p.Set, ref.Server, owned.Lease.CreatedAt))
	}
	if s == nil || s.State != api.ServerPending {
		if owned.Restored {
			return spare, true // a process may be using it
		}
		return lease, true
	}

	next := *s
	next.Lease, next.Ports, next.Awaits = lease, owned.Lease.Ports, owned.Selector
	if !owned.Virtual {
		next.State, next.Node, next.Address = api.ServerStarting, lease.Node, owned.Address
	}
	if owned.Lease.Stopping {
		next.State = api.ServerShutdown
	}
	k.save(p, next)
	return s.Lease, true
}

// drop removes the server of a lease that has ended. With the zero serial it
// removes one that is Pending, whose lease could not be granted.
func (k *keeper) drop(lease placement.LeaseRef) (none struct{}, finished bool) {
	switch p, s := k.find(serverOf(lease.ID)); {
	case s == nil:
	case s.Lease == lease:
		k.remove(p, s)
	case lease.Serial == 0 && s.State == api.ServerPending:
		k.shutDown(p, *s)
	}
	return none, true
}

// learn tells the servers on a node how it stands.
func (k *keeper) learn(node api.Standing) (none struct{}, finished bool) {
	stranded := !node.Ready || node.Draining
	for _, p := range k.pools {
		h := p.hosts.byNode[node.Node]
		if h == nil {
			continue
		}
		for _, name := range h.servers.appendSome(nil, len(h.servers)) {
			if next := *p.servers[name]; next.Stranded != stranded || next.Address != node.Address {
				if k.full() {
					return none, false
				}
				next.Stranded, next.Address = stranded, node.Address
				k.save(p, next)
			}
		}
	}
	return none, true
}

// takeStock returns the leases that servers have, and has every stop handed out again.
func (k *keeper) takeStock(struct{}) (leases []placement.LeaseRef, finished bool) {
	for _, p := range k.pools {
		for _, s := range p.servers {
			if s.hasLease() {
				leases = append(leases, s.Lease)
			}
			p.unannounced.include(s.Name, s.State == api.ServerShutdown)
		}
	}
	return leases, true
}
