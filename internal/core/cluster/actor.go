package cluster

import (
	"context"

	"github.com/portd/portd/raftfsm"
)

type actorKey struct{}

// WithActor returns a context whose proposals and tasks are on behalf of an actor, on whichever member they run.
func WithActor(ctx context.Context, actor raftfsm.Actor) context.Context {
	if actor == (raftfsm.Actor{}) {
		return ctx
	}
	return context.WithValue(ctx, actorKey{}, actor)
}

// ActorOf returns the actor of a context, which is zero if it has none.
func ActorOf(ctx context.Context) raftfsm.Actor {
	actor, _ := ctx.Value(actorKey{}).(raftfsm.Actor)
	return actor
}

// Acting returns the actor to put in the log for a context. That is none until every member knows actors.
func (c *Cluster) Acting(ctx context.Context) raftfsm.Actor {
	if !c.Supports(Level2) {
		return raftfsm.Actor{}
	}
	return ActorOf(ctx)
}

func onBehalfOf(actor raftfsm.Actor, commands []raftfsm.Command) []raftfsm.Command {
	if actor == (raftfsm.Actor{}) {
		return commands
	}
	wrapped := make([]raftfsm.Command, len(commands))
	for i, command := range commands {
		wrapped[i] = raftfsm.As(actor, command)
	}
	return wrapped
}
