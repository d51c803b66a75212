package lease

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/raftfsm"
)

// shardBatch is the ops of a batch that belong to one shard.
type shardBatch struct {
	commands []raftfsm.Command
	places   []int // of each command in the batch
	outcomes []raftfsm.Result
	err      error // of the proposal as a whole
}

// Batch runs ops that succeed or fail independently. Those of one shard go in one commit, and
// the shards commit concurrently. An op fails if permit refuses its node. The leases take
// over the memory of the ops' ports.
func (l *Leases) Batch(ctx context.Context, request *api.BatchRequest, permit func(node string) error) (api.BatchResponse, error) {
	switch {
	case request.Ops == nil:
		return api.BatchResponse{}, api.Invalidf("ops", `is required: a list of {"allocate":{...}} and {"free":{...}}`)
	case len(request.Ops) > api.MaxBatchOps:
		return api.BatchResponse{}, api.Invalidf("ops", "has more than %d entries; send several batches", api.MaxBatchOps)
	}

	results := make([]api.BatchResult, len(request.Ops))
	shares, allocates := map[cluster.Group]*shardBatch{}, 0
	for place, op := range request.Ops {
		node, command, err := commandOf(op, place)
		if err == nil {
			err = permit(node)
		}
		if err != nil {
			results[place].Error = api.AsError(err)
			continue
		}
		if op.Allocate != nil {
			allocates++
		}
		group := l.cluster.ShardOf(node)
		s := shares[group]
		if s == nil {
			room := min(2*len(request.Ops)/len(l.cluster.Shards()), len(request.Ops))
			s = &shardBatch{commands: make([]raftfsm.Command, 0, room), places: make([]int, 0, room)}
			shares[group] = s
		}
		s.commands, s.places = append(s.commands, command), append(s.places, place)
	}

	if acting := cluster.ActorOf(ctx).Team; acting != "" && allocates > 0 {
		l.proposeForTeam(ctx, acting, shares)
	} else {
		l.proposeTogether(ctx, shares, nil)
	}
	leases := make([]api.Lease, 0, allocates)
	for _, s := range shares {
		leases = s.fill(results, request.Ops, leases)
	}
	return api.BatchResponse{Results: results}, refusalOfAll(shares)
}

// proposeTogether takes what the batch's team holds, or nil.
func (l *Leases) proposeTogether(ctx context.Context, shares map[cluster.Group]*shardBatch, holdings team.Holdings) {
	var commits sync.WaitGroup
	for group, s := range shares {
		commits.Go(func() { l.propose(ctx, group, s, holdings.Outside(group)) })
	}
	commits.Wait()
}

// proposeForTeam has the shards commit one after another if the batch could pass the team's
// maxPorts. Otherwise each would grant all that the team has left.
func (l *Leases) proposeForTeam(ctx context.Context, acting string, shares map[cluster.Group]*shardBatch) {
	holdings, asked := l.teams.Holdings(acting), 0
	for _, s := range shares {
		for _, command := range s.commands {
			if allocate, isAllocate := command.(*raftfsm.Allocate); isAllocate {
				asked += raftfsm.PortCount(allocate.Ports)
			}
		}
	}
	if len(shares) == 1 || holdings.Allows(asked) {
		l.proposeTogether(ctx, shares, holdings)
	} else {
		for _, group := range slices.Sorted(maps.Keys(shares)) {
			l.propose(ctx, group, shares[group], l.teams.Holdings(acting).Outside(group))
		}
	}
	for _, s := range shares {
		for i := range s.outcomes {
			l.teams.CountRefusal(acting, s.outcomes[i].Err())
		}
	}
}

func (l *Leases) propose(ctx context.Context, group cluster.Group, s *shardBatch, elsewhere int) {
	for i := 0; elsewhere != 0 && i < len(s.commands); i++ {
		if _, isAllocate := s.commands[i].(*raftfsm.Allocate); isAllocate {
			s.commands[i] = raftfsm.Beside(elsewhere, s.commands[i])
		}
	}
	s.outcomes, s.err = l.cluster.Propose(ctx, group, s.commands...)
}

func commandOf(op api.BatchOp, place int) (node string, command raftfsm.Command, err error) {
	switch {
	case (op.Allocate == nil) == (op.Free == nil):
		return "", nil, api.Invalidf(fmt.Sprintf("ops[%d]", place), "must have exactly one of allocate and free")
	case op.Allocate != nil && op.Allocate.Wait != 0:
		return "", nil, api.Invalidf("wait", "is not allowed in a batch; send this allocate by itself")
	case op.Allocate != nil:
		err = op.Allocate.Normalize()
		return op.Allocate.Node, (*raftfsm.Allocate)(op.Allocate), err
	default:
		err = op.Free.Normalize()
		return op.Free.Node, (*raftfsm.Free)(op.Free), err
	}
}

// fill sets the results of the shard's ops. They point into leases, which it appends to and returns.
func (s *shardBatch) fill(results []api.BatchResult, ops []api.BatchOp, leases []api.Lease) []api.Lease {
	for i, place := range s.places {
		err := s.err
		if err == nil {
			err = s.outcomes[i].Err()
		}
		switch allocate := ops[place].Allocate; {
		case err != nil:
			results[place].Error = api.AsError(err)
		case allocate != nil:
			leases = append(leases, s.outcomes[i].LeaseOver(allocate))
			results[place].Lease = &leases[len(leases)-1]
		default:
			results[place].Freed = &s.outcomes[i].Changed
		}
	}
	return leases
}

// refusalOfAll returns an error for the whole batch only if every shard
// certainly applied nothing, since that is what such an error promises.
func refusalOfAll(shares map[cluster.Group]*shardBatch) (refusal error) {
	for _, s := range shares {
		if !errors.Is(s.err, api.ErrOverloaded) && !errors.Is(s.err, api.ErrUnavailable) {
			return nil
		}
		refusal = s.err
	}
	return refusal
}
