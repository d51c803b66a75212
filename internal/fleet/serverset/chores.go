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

// These are the jobs that a controller does for the supplier.

// errand is a list of items from a supplier. A controller refuses it once a later
// supplier has fenced the shard, so that one sees all that will ever come of it.
type errand[Item any] struct {
	Guard raftfsm.Write `json:"guard"`
	Items []Item        `json:"items"`
}

// newErrand returns the task that has a controller do each item, over as many batches
// as that takes. If the batch fills, do may leave an item unfinished.
func newErrand[Item, A any](all *controllers, name string, do func(*controller, Item) (answer A, finished bool)) cluster.Task[errand[Item], []A] {
	return cluster.NewTask(all.cluster, name, func(ctx context.Context, replica *shard.Shard, e errand[Item]) ([]A, error) {
		var answers []A
		var begun atomic.Bool
		err := all.submit(ctx, replica, func(c *controller) bool {
			begun.Store(true)
			for len(answers) < len(e.Items) && c.holds(e.Guard) {
				if c.full() {
					return false
				}
				if answer, finished := do(c, e.Items[len(answers)]); finished {
					answers = append(answers, answer)
				}
			}
			return true
		})
		switch {
		case err != nil && begun.Load():
			return nil, shard.ErrOutcomeUnknown // an earlier batch may have done a part
		case err != nil:
			return nil, err
		case len(answers) < len(e.Items):
			return nil, placement.ErrFenced
		}
		return answers, nil
	})
}

// chores are what a controller needs done.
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

func (c *controller) listChores(struct{}) (todo chores, finished bool) {
	for _, p := range c.sets {
		for _, name := range p.unannounced.appendSome(nil, placement.MendBatch-len(todo.Stops)) {
			todo.Stops = append(todo.Stops, p.servers[name].stopping(&p.Set))
			delete(p.unannounced, name)
		}
		c.hasChores = c.hasChores || len(p.unannounced) > 0
		todo.Unsynced = slices.AppendSeq(todo.Unsynced, maps.Keys(p.unsynced))

		if pending, overflows := len(p.unplaced)+len(p.virtual), len(p.unplaced) > 0; pending > 0 && !p.Deleting {
			todo.Wants = append(todo.Wants, want{Unplaced: len(p.unplaced), Labels: p.Template.Labels, Demand: raftfsm.Demand{
				Set: p.Name, Ports: p.Template.Ports, Selector: p.NodeSelector, Scheduling: p.Scheduling,
				Count: min(pending, grantBatch), Explain: overflows, Overflow: overflows,
			}})
		}
	}
	return todo, true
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
func (c *controller) nominate(v vacancy) (servers []string, finished bool) {
	p := c.sets[v.Set]
	if p == nil {
		return nil, true
	}
	if v.Refusal != "" && !slices.ContainsFunc(p.Events, func(e api.Event) bool { return e.Message == v.Refusal }) {
		c.note(p, api.Warning, failedPlacement, v.Refusal)
	}
	if servers = p.unplaced.appendSome(nil, v.Count); !v.Virtual {
		servers = c.replaceFromBackup(p, p.virtual.appendSome(servers, v.Count))
	}
	return servers, true
}

// bind gives a server its lease, and returns the lease that is then to be freed,
// if any: the server's virtual one, or this one if it is no longer wanted.
func (c *controller) bind(owned raftfsm.Owned) (spare placement.LeaseRef, finished bool) {
	ref, lease := serverOf(owned.Lease.ID), placement.RefOf(owned.Lease)
	p, s := c.find(ref)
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
	c.save(p, next)
	return s.Lease, true
}

// drop removes the server of a lease that has ended. With the zero serial it
// removes one that is Pending, whose lease could not be granted.
func (c *controller) drop(lease placement.LeaseRef) (none struct{}, finished bool) {
	switch p, s := c.find(serverOf(lease.ID)); {
	case s == nil:
	case s.Lease == lease:
		c.remove(p, s)
	case lease.Serial == 0 && s.State == api.ServerPending:
		c.shutDown(p, *s)
	}
	return none, true
}

// learn tells the servers on a node how it stands.
func (c *controller) learn(node api.Standing) (none struct{}, finished bool) {
	stranded := !node.Ready || node.Draining
	for _, p := range c.sets {
		h := p.hosts.byNode[node.Node]
		if h == nil {
			continue
		}
		for _, name := range h.servers.appendSome(nil, len(h.servers)) {
			if next := *p.servers[name]; next.Stranded != stranded || next.Address != node.Address {
				if c.full() {
					return none, false
				}
				next.Stranded, next.Address = stranded, node.Address
				c.save(p, next)
			}
		}
	}
	return none, true
}

// takeStock returns the leases that servers have, and has every stop handed out again.
func (c *controller) takeStock(struct{}) (leases []placement.LeaseRef, finished bool) {
	for _, p := range c.sets {
		for _, s := range p.servers {
			if s.hasLease() {
				leases = append(leases, s.Lease)
			}
			p.unannounced.include(s.Name, s.State == api.ServerShutdown)
		}
	}
	return leases, true
}
