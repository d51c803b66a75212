package scheduler

import (
	"errors"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// grant is one lease of a plan. It has no serial yet.
type grant struct {
	*plan
	lease LeaseRef
}

func (g grant) command(guard raftfsm.Record) raftfsm.Command {
	lease := raftfsm.Allocate{Node: g.lease.Node, ID: g.lease.ID, Ports: g.Ports, Labels: g.Labels, TTL: g.TTL}
	if g.Pinned != nil {
		lease.Ports = g.Pinned
	}
	if g.Node != "" {
		return raftfsm.Beside(g.elsewhere, &raftfsm.TakeBack{Lease: lease, Requests: g.Requests, Guard: guard})
	}
	return &raftfsm.Place{Lease: lease, Selector: g.Selector, Set: g.Set, Requests: g.Requests, Virtual: g.virtual, Guard: guard}
}

func (w *worker) grant(grants []grant) error {
	if len(grants) == 0 {
		return nil
	}
	w.inOrder.Lock()
	defer w.inOrder.Unlock()
	if w.ctx.Err() != nil {
		return w.ctx.Err()
	}
	commands := make([]raftfsm.Command, len(grants))
	for i, g := range grants {
		commands[i] = raftfsm.As(g.Actor, g.command(w.Record))
	}
	// The stops come first, as one may be for an earlier lease with the id of a grant.
	results, err := w.commitAfterStops(commands)
	if err != nil {
		return err
	}
	w.planner.update(func() {
		for i, result := range results {
			w.planner.noteGrant(grants[i], &result)
		}
	})
	return nil
}

func (p *planner) noteGrant(g grant, result *raftfsm.Result) {
	p.queue.answered(g.plan)
	switch err := result.Err(); {
	case err == nil:
		owned := &raftfsm.Owned{Lease: result.Lease(g.lease.Node), Address: result.Address(), Virtual: g.virtual}
		if g.virtual {
			owned.Selector = g.Selector
		}
		if p.ledger.granted(Event{Lease: RefOf(owned.Lease), Token: g.Token, Granted: owned, Why: g.why, answers: g.entry}) {
			g.entry.inFlight++
		}
		// A node that a lease is taken back on may be in any state, and the record has not followed it.
		if g.Node != "" {
			p.ledger.shards[p.ledger.shardOf(g.Node)].rereadNodes = true
		}
	case errors.Is(err, api.ErrNoNodeFits): // the node has changed since its offer, or lacks the pinned numbers
		g.again, g.entry.searchPinned = true, true
	case errors.Is(err, api.ErrIDConflict) && len(p.ledger.shards[p.ledger.shardOf(g.lease.Node)].stops) > 0:
		g.again = true // the lease in the way may be among the stops that did not fit in this proposal
	default:
		p.ledger.tell(Event{Lease: g.lease, Token: g.Token, Refused: api.AsError(err)})
	}
}
