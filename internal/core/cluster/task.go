package cluster

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/shard"
)

// Task is work that takes a Q, runs on the replica that leads a group, and
// gives an A.
type Task[Q, A any] struct {
	cluster *Cluster
	// These are funcs, not the peer.Method: the compiler would build that again,
	// for each task, in every package that can see it.
	call, callBulk func(ctx context.Context, member string, request taskRequest[Q]) (taskReply[A], error)
}

type taskRequest[Q any] struct {
	Group    Group `json:"group"`
	Question Q     `json:"question"`
}

type taskReply[A any] struct {
	Answer    A      `json:"answer"`
	NotLeader bool   `json:"notLeader,omitzero"`
	Leader    string `json:"leader,omitzero"`
	// Unknown says that the task may have had its effect.
	Unknown bool `json:"unknown,omitzero"`
}

// NewTask returns the task that run implements. Every member must make it under
// the same name, which later versions must keep. run fails with
// [shard.ErrNotLeader] on a replica that is not the one for the job.
func NewTask[Q, A any](c *Cluster, name string, run func(context.Context, *shard.Shard, Q) (A, error)) Task[Q, A] {
	method := peer.NewMethod(c.config.Port, name, func(ctx context.Context, request taskRequest[Q]) (reply taskReply[A], err error) {
		err = shard.ErrNotLeader
		if replica := c.Replica(request.Group); replica != nil {
			reply.Answer, err = run(ctx, replica, request.Question)
		}
		switch unknown := errors.Is(err, shard.ErrOutcomeUnknown); {
		case unknown || errors.Is(err, shard.ErrNotLeader):
			return taskReply[A]{NotLeader: true, Leader: c.leaderOf(request.Group), Unknown: unknown}, nil
		case err != nil:
			return reply, explain(request.Group, err)
		}
		return reply, nil
	})
	return Task[Q, A]{cluster: c, call: method.Call, callBulk: method.CallBulk}
}

// Bulk returns the task for when its answer is so large that it would hold up other calls.
func (t Task[Q, A]) Bulk() Task[Q, A] {
	t.call = t.callBulk
	return t
}

// RunOnce runs the task at the leader of a group, and tries again only if it
// certainly had no effect. It calls question for each try.
func (t Task[Q, A]) RunOnce(ctx context.Context, group Group, question func() Q) (A, error) {
	return atLeader(ctx, t.cluster, group, func(member string) (A, error) {
		reply, err := t.call(ctx, member, taskRequest[Q]{group, question()})
		if reply.Unknown {
			err = shard.ErrOutcomeUnknown
		} else if reply.NotLeader {
			err = redirect{leader: reply.Leader}
		}
		return reply.Answer, err
	})
}

// Run is RunOnce for a task that is safe to repeat, whatever became of it.
func (t Task[Q, A]) Run(ctx context.Context, group Group, question Q) (A, error) {
	return atLeader(ctx, t.cluster, group, func(member string) (A, error) { return t.runAt(ctx, member, group, question) })
}

func (t Task[Q, A]) runAt(ctx context.Context, member string, group Group, question Q) (A, error) {
	reply, err := t.call(ctx, member, taskRequest[Q]{group, question})
	if reply.NotLeader || errors.Is(err, peer.ErrNoAnswer) {
		err = redirect{leader: reply.Leader}
	}
	return reply.Answer, err
}

// Gather calls ask for several groups at once, and returns the answers in the same order.
func Gather[Q, A any](ctx context.Context, groups []Group, ask func(context.Context, Group, Q) (A, error), question Q) ([]A, error) {
	answers := make([]A, len(groups))
	asking, ctx := errgroup.WithContext(ctx)
	for i, group := range groups {
		asking.Go(func() (err error) {
			answers[i], err = ask(ctx, group, question)
			return err
		})
	}
	return answers, asking.Wait()
}
