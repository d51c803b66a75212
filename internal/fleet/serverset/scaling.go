package serverset

import (
	"context"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// CensusRequest asks what an autoscaler needs to know of a set.
type CensusRequest struct {
	Set string `json:"set"`
	// Keys name the counters and lists that are wanted of each server. Their Order is ignored.
	Keys []api.Priority `json:"keys,omitempty"`
}

// Census is a set at one moment.
type Census struct {
	Set api.Set `json:"set"`
	// Candidates has, for each key, its values on the unprotected servers in scale-down order.
	Candidates [][]api.Counter `json:"candidates,omitempty"`
}

// Census returns a set's census, or [api.ErrNotFound].
func (s *Sets) Census(ctx context.Context, request CensusRequest) (Census, error) {
	return s.census.Run(ctx, s.cluster.ShardOf(request.Set), request)
}

func (all *controllers) census(ctx context.Context, replica *shard.Shard, request CensusRequest) (Census, error) {
	type copied struct {
		set     api.Set
		servers []*server
		nodes   []string
	}
	r, err := ask(ctx, all, replica, func(c *controller) (r copied, _ error) {
		p := c.sets[request.Set]
		if p == nil {
			return r, noSuchSet(request.Set)
		}
		r.set = p.answer()
		if len(request.Keys) > 0 {
			r.servers = p.withRole(doomed, ready)
		}
		if len(r.servers) > 0 && p.needsLoads() {
			r.nodes = p.nodes()
		}
		return r, nil
	})
	if err != nil {
		return Census{}, err
	}
	loads, order := all.loadsOf(ctx, r.nodes), scaleDownOrder(r.set.Scheduling)
	slices.SortFunc(r.servers, func(a, b *server) int {
		return order(option{server: a, load: loads[a.Node]}, option{server: b, load: loads[b.Node]})
	})

	census := Census{Set: r.set}
	for _, key := range request.Keys {
		values := make([]api.Counter, len(r.servers))
		for i, s := range r.servers {
			values[i], _ = counterOf(&s.Server, key)
		}
		census.Candidates = append(census.Candidates, values)
	}
	return census, nil
}

// ScaleRequest is an autoscaler's decision.
type ScaleRequest struct {
	Set      string `json:"set"`
	UID      string `json:"uid"`
	Replicas int    `json:"replicas"`
	// Guard is a record on the set's shard that must still have its version.
	Guard raftfsm.Write `json:"guard"`
}

// Scale sets the replicas of a set. It is an [api.ErrConflict] if the set or the guard is no longer the same.
func (s *Sets) Scale(ctx context.Context, request ScaleRequest) error {
	_, err := runAt(ctx, s, request.Set, s.scale, request)
	return err
}

func (c *controller) scale(request ScaleRequest) (none struct{}, _ error) {
	switch p := c.sets[request.Set]; {
	case p == nil || p.UID != request.UID || !c.holds(request.Guard):
		return none, api.Errorf(api.ErrConflict, "the set %s or its autoscaler has been replaced", request.Set)
	case p.Deleting:
		return none, beingDeleted(p)
	case *p.Replicas != request.Replicas:
		p.Replicas = &request.Replicas
		c.revise(p)
	}
	return none, nil
}

// holds reports whether a record has the version of a guard. Whoever changes it
// next and then turns to the controller is served after the present job.
func (c *controller) holds(guard raftfsm.Write) bool {
	return c.replica.Advisor().Version(raftfsm.RecordsTopic(guard.Kind, guard.Name)) == guard.Version
}
