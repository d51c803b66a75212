package scheduler

import (
	"context"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// These answer the scheduler's questions about nodes, at a shard's leader.

type changesQuestion struct {
	// Since is the Version of the last answer, or 0 for all nodes.
	Since uint64 `json:"since"`
	// Unsynced are the nodes that last needed a sync. They are in the answer once they do not.
	Unsynced []string `json:"unsynced,omitempty"`
}

type changes struct {
	Ended   []raftfsm.Ended `json:"ended,omitempty"`
	Nodes   []Node          `json:"nodes,omitempty"`
	Version uint64          `json:"version"`
}

func readChanges(view *raftfsm.View, q changesQuestion) changes {
	c := changes{Version: view.Version(raftfsm.StandingsTopic())}
	for standing := range view.Standings("", q.Since) {
		node := Node{Standing: standing, NeedsSync: view.NodeNeedsSync(standing.Node)}
		if standing.Lapsed || standing.OnlySets != "" {
			node.HeartbeatTTL = view.HeartbeatTTL(standing.Node)
		}
		c.Nodes = append(c.Nodes, node)
	}
	for _, name := range q.Unsynced {
		if standing := view.Standing(name); standing.Node == "" || !view.NodeNeedsSync(name) {
			standing.Node = name
			c.Nodes = append(c.Nodes, Node{Standing: standing})
		}
	}
	for ended := range view.Ended("") {
		// An agent frees the leases of dead servers and then syncs, which opens its
		// servers to claims. So news of a sync must not overtake that of any lease.
		if len(c.Ended) == maxBatch && len(q.Unsynced) == 0 {
			break
		}
		c.Ended = append(c.Ended, ended)
	}
	return c
}

func readRoom(ctx context.Context, replica *shard.Shard, since uint64) (raftfsm.RoomChanges, error) {
	if err := replica.ConfirmLead(ctx); err != nil {
		return raftfsm.RoomChanges{}, err
	}
	return replica.Advisor().RoomSince(since), nil
}

func readOffers(ctx context.Context, replica *shard.Shard, demands []raftfsm.Demand) ([]raftfsm.Offer, error) {
	// So that a node whose change has been answered is seen as it is now.
	if err := replica.ConfirmLead(ctx); err != nil {
		return nil, err
	}
	offers := make([]raftfsm.Offer, len(demands))
	for i, demand := range demands {
		if ctx.Err() != nil {
			return nil, api.Errorf(api.ErrUnavailable, "the search for nodes ran out of time")
		}
		offers[i] = replica.Advisor().Offer(demand)
	}
	return offers, nil
}
