package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// Task is a function from Q to A that any member can call, and that runs at the leader of a group.
type Task[Q, A any] struct {
	cluster *Cluster
	// These are funcs rather than a peer.Method to save build time: the compiler would
	// instantiate that generic type again for each task in every importing package.
	call, callBulk func(ctx context.Context, member string, request taskRequest[Q]) (taskReply[A], error)
}

type taskRequest[Q any] struct {
	Group    Group         `json:"group"`
	Question Q             `json:"question"`
	Actor    raftfsm.Actor `json:"actor,omitzero"`
}

type taskReply[A any] struct {
	Answer    A      `json:"answer"`
	NotLeader bool   `json:"notLeader,omitzero"`
	Leader    string `json:"leader,omitzero"`
	// Unknown says that the task may have had its effect.
	Unknown bool `json:"unknown,omitzero"`
}

// NewTask returns the task that run implements. Every member must register it under the same
// name, which later versions must keep. run must return [shard.ErrNotLeader] if its replica
// cannot serve the task, so that the caller tries another member.
func NewTask[Q, A any](c *Cluster, name string, run func(context.Context, *shard.Shard, Q) (A, error)) Task[Q, A] {
	method := peer.NewMethod(c.config.Port, name, func(ctx context.Context, request taskRequest[Q]) (reply taskReply[A], err error) {
		err = shard.ErrNotLeader
		if replica := c.Replica(request.Group); replica != nil {
			reply.Answer, err = run(WithActor(ctx, request.Actor), replica, request.Question)
		}
		unknown := errors.Is(err, shard.ErrOutcomeUnknown)
		switch {
		case unknown || errors.Is(err, shard.ErrNotLeader):
			return taskReply[A]{NotLeader: true, Leader: c.leaderOf(request.Group), Unknown: unknown}, nil
		case err != nil:
			return reply, explain(request.Group, err)
		}
		return reply, nil
	})
	return Task[Q, A]{cluster: c, call: method.Call, callBulk: method.CallBulk}
}

// Bulk returns a variant of the task that uses a connection of its own, for answers so large
// that they would delay other calls.
func (t Task[Q, A]) Bulk() Task[Q, A] {
	t.call = t.callBulk
	return t
}

// RunOnce runs the task at the leader of a group, and tries again only if it
// certainly had no effect. It calls question for each try.
func (t Task[Q, A]) RunOnce(ctx context.Context, group Group, question func() Q) (A, error) {
	return atLeader(ctx, t.cluster, group, func(member string) (A, error) {
		reply, err := t.call(ctx, member, taskRequest[Q]{group, question(), ActorOf(ctx)})
		if reply.Unknown {
			err = shard.ErrOutcomeUnknown
		} else if reply.NotLeader {
			err = redirect{leader: reply.Leader}
		}
		return reply.Answer, err
	})
}

// Run is like RunOnce for an idempotent task: it also retries when the outcome is unknown.
func (t Task[Q, A]) Run(ctx context.Context, group Group, question Q) (A, error) {
	return atLeader(ctx, t.cluster, group, func(member string) (A, error) { return t.RunAt(ctx, member, group, question) })
}

// RunNearby is like Run, but tries this member's replica first. It is for a task that any replica can serve.
func (t Task[Q, A]) RunNearby(ctx context.Context, group Group, question Q) (A, error) {
	if answer, err := t.RunAt(ctx, t.cluster.config.Port.ID(), group, question); err == nil {
		return answer, nil
	}
	return t.Run(ctx, group, question)
}

// Ask is Run or, if ctx comes from [AllowStale], RunNearby.
func (t Task[Q, A]) Ask(ctx context.Context, group Group, question Q) (A, error) {
	if AllowsStale(ctx) {
		return t.RunNearby(ctx, group, question)
	}
	return t.Run(ctx, group, question)
}

// RunAt tries the task once, at the replica of one member.
func (t Task[Q, A]) RunAt(ctx context.Context, member string, group Group, question Q) (A, error) {
	reply, err := t.call(ctx, member, taskRequest[Q]{group, question, ActorOf(ctx)})
	if reply.NotLeader || errors.Is(err, peer.ErrNoAnswer) {
		err = redirect{leader: reply.Leader}
	}
	return reply.Answer, err
}

// RunEverywhere tries the task once at each replica that is within reach, leader or not, and returns the answers that it got.
func (t Task[Q, A]) RunEverywhere(ctx context.Context, group Group, question Q) (answers []A) {
	port := t.cluster.config.Port
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, member := range append(slices.DeleteFunc(port.Others(), port.IsSilent), port.ID()) {
		calls.Go(func() {
			if answer, err := t.RunAt(ctx, member, group, question); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers = append(answers, answer)
			}
		})
	}
	calls.Wait()
	return answers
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
