package placement

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// binding is the attempt to give a record a lease on a chosen node.
type binding struct {
	// found has the version that the record must still have. If the binding
	// succeeds it is the placement as it then stands.
	found
	// ports are those of the request, in a move with their numbers.
	ports   []api.Port
	node    raftfsm.Candidate
	virtual bool

	bound bool
	// refusal is why the lease was not granted, if it was not.
	refusal error
}

// bind grants the leases and writes the records. A lease whose record has
// changed meanwhile is freed again.
func (s *session) bind(ctx context.Context, bindings []*binding) error {
	var grants []Step
	for _, b := range bindings {
		request := b.Value.Request
		grants = append(grants, s.Granting(&raftfsm.Place{
			Lease:    raftfsm.Allocate{Node: b.node.Node, ID: api.PlacementPrefix + b.Name, Ports: b.ports, Labels: request.Labels, TTL: request.TTL},
			Selector: request.NodeSelector, Virtual: b.virtual,
		}))
	}
	results, err := s.Commit(ctx, grants)
	if err != nil {
		return err
	}

	var granted []*binding
	var puts, undoings []Step
	for i, b := range bindings {
		if b.refusal = results[i].Err(); b.refusal == nil {
			b.lease = &raftfsm.Owned{Lease: results[i].Lease(b.node.Node), Address: b.node.Address, Virtual: b.virtual}
			b.Value.Lease = RefOf(b.lease.Lease)
			granted, puts = append(granted, b), append(puts, s.put(b.Stored))
		}
	}
	if results, err = s.Commit(ctx, puts); err != nil {
		return err
	}
	for i, b := range granted {
		if b.bound, b.Version = results[i].Changed, results[i].Version; !b.bound {
			undoings = append(undoings, b.Value.Lease.Freeing())
		}
	}
	_, err = s.Commit(ctx, undoings)
	return err
}

func demandOf(request api.Placement) raftfsm.Demand {
	return raftfsm.Demand{Ports: request.Ports, Selector: request.NodeSelector, Scheduling: request.Scheduling, Overflow: request.Overflow, Count: 1}
}

// serve finishes every ticket of a round. One whose node was taken from under
// it tries again, with the others like it.
func (s *session) serve(ctx context.Context, tickets []*ticket) (err error) {
	for len(tickets) > 0 && err == nil {
		tickets, err = s.try(ctx, tickets)
	}
	// Nothing has been done for these, so their members may ask again.
	for _, t := range tickets {
		t.finish(receipt{}, shard.ErrNotLeader)
	}
	return err
}

// try returns the tickets that it has not finished.
func (s *session) try(ctx context.Context, tickets []*ticket) ([]*ticket, error) {
	s.Choosing.Lock()
	defer s.Choosing.Unlock()
	plan, tickets, err := s.plan(ctx, tickets)
	if err != nil {
		return tickets, err
	}
	bindings := make([]*binding, len(plan))
	for i := range plan {
		bindings[i] = &plan[i].binding
	}
	err = s.bind(ctx, bindings)
	for _, p := range plan {
		if !s.conclude(p.ticket, &p.binding, err) {
			tickets = append(tickets, p.ticket)
		}
	}
	return tickets, err
}

// conclude finishes a ticket, or returns false if it should try again.
func (s *session) conclude(t *ticket, b *binding, bindErr error) bool {
	switch {
	case b.bound:
		if delete(s.pending, b.Name); b.virtual {
			s.pending[b.Name] = b.found
			s.controller.Wake() // to take roomMade, which is silent while it is raised
		}
		t.finish(receipt{Placement: show(b.Stored, *b.lease)}, nil)
	case bindErr != nil:
		t.finish(receipt{}, shard.ErrOutcomeUnknown)
	case b.refusal == nil:
		t.finish(receipt{Overtaken: true}, nil)
	case errors.Is(b.refusal, api.ErrNoNodeFits):
		return false
	case errors.Is(b.refusal, api.ErrIDConflict):
		t.finish(receipt{}, api.Errorf(api.ErrConflict,
			"node %s has a lease %s%s that no placement owns, as a sync adopted it; free it first", b.node.Node, api.PlacementPrefix, b.Name))
	default:
		t.finish(receipt{}, b.refusal)
	}
	return true
}

type plannedTicket struct {
	*ticket
	binding binding
}

// class is the tickets that ask for the same.
type class struct {
	demand  raftfsm.Demand
	tickets []*ticket
}

func classify(tickets []*ticket) (classes []*class) {
	byDemand := map[string]*class{}
	for _, t := range tickets {
		demand := demandOf(t.Request)
		key := canonical(demand)
		if byDemand[key] == nil {
			byDemand[key] = &class{demand: demand}
			classes = append(classes, byDemand[key])
		}
		c := byDemand[key]
		c.tickets = append(c.tickets, t)
		c.demand.Count = len(c.tickets)
	}
	return classes
}

// plan chooses a node for as many tickets as it can, and finishes those that
// can have none. The rest, or on a failure all that are unfinished, are for later.
func (s *session) plan(ctx context.Context, tickets []*ticket) (plan []plannedTicket, later []*ticket, _ error) {
	tickets, err := s.dropOvertaken(ctx, tickets)
	if err != nil {
		return nil, tickets, err
	}
	classes := classify(tickets)
	demands := make([]raftfsm.Demand, len(classes))
	for i, c := range classes {
		demands[i] = c.demand
		demands[i].Explain = true
	}
	assignments, err := s.Assign(ctx, demands)
	if err != nil {
		return nil, tickets, err
	}

	for i, c := range classes {
		chosen, virtual := assignments[i].Nodes, assignments[i].Virtual
		if err := assignments[i].Refusal; err != nil {
			for _, t := range c.tickets {
				t.finish(receipt{}, err)
			}
			continue
		}
		for j, node := range chosen {
			t := c.tickets[j]
			stored := object.Stored[record]{Name: t.Request.Name, Version: t.Replaces, Value: record{Request: t.Request, Created: time.Now()}}
			plan = append(plan, plannedTicket{t, binding{found: found{Stored: stored}, ports: t.Request.Ports, node: node, virtual: virtual}})
		}
		later = append(later, c.tickets[len(chosen):]...)
	}
	return plan, later, nil
}

// dropOvertaken finishes the tickets whose placement has come to exist, so that
// a request sent to two members at once is neither granted twice nor refused.
func (s *session) dropOvertaken(ctx context.Context, tickets []*ticket) ([]*ticket, error) {
	names := make([]string, len(tickets))
	for i, t := range tickets {
		names[i] = t.Request.Name
	}
	present, err := s.records(ctx, names)
	for i := 0; err == nil && i < len(tickets); i++ {
		if present[i].Version != tickets[i].Replaces {
			tickets[i].finish(receipt{Overtaken: true}, nil)
			tickets[i] = nil
		}
	}
	return slices.DeleteFunc(tickets, func(t *ticket) bool { return t == nil }), err
}

func (s *session) records(ctx context.Context, names []string) ([]object.Stored[record], error) {
	ctx, cancel := context.WithTimeout(ctx, StepTimeout)
	defer cancel()
	return s.store.GetMany(ctx, names)
}
