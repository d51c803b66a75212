package cluster

import (
	"context"

	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

type staleKey struct{}

// AllowStale returns a context whose queries any replica may answer, even one
// without a quorum. Use it only for a request that changes nothing.
func AllowStale(ctx context.Context) context.Context { return context.WithValue(ctx, staleKey{}, true) }

// AllowsStale reports whether ctx comes from [AllowStale].
func AllowsStale(ctx context.Context) bool { return ctx.Value(staleKey{}) != nil }

// Query is a read of one group's state, with a request of type Q and an answer of type A.
type Query[Q, A any] struct {
	fresh, stale Task[Q, A]
}

// NewQuery returns the query that answer implements, under a name as for [NewTask].
func NewQuery[Q, A any](c *Cluster, name string, answer func(*raftfsm.View, Q) A) Query[Q, A] {
	return Query[Q, A]{
		fresh: NewTask(c, name, func(ctx context.Context, replica *shard.Shard, question Q) (none A, _ error) {
			view, err := replica.Read(ctx)
			if err != nil {
				return none, err
			}
			return answer(view, question), nil
		}),
		stale: NewTask(c, name+".stale", func(_ context.Context, replica *shard.Shard, question Q) (none A, _ error) {
			if replica.Progress().Applied == 0 {
				return none, shard.ErrNotLeader // a new replica, which knows nothing yet
			}
			return answer(replica.Local(), question), nil
		}),
	}
}

// Ask runs the query on one group. The read is linearizable, unless ctx comes from [AllowStale].
func (q Query[Q, A]) Ask(ctx context.Context, group Group, question Q) (A, error) {
	if !AllowsStale(ctx) {
		return q.fresh.Run(ctx, group, question)
	}
	return q.stale.RunNearby(ctx, group, question)
}

// Gather runs the query on several groups at once, and returns their answers in the same order.
func (q Query[Q, A]) Gather(ctx context.Context, groups []Group, question Q) ([]A, error) {
	return Gather(ctx, groups, q.Ask, question)
}
