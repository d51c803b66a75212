package team

import (
	"context"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// These judge a team's token where apply cannot, as it does not interpret records. They ask
// the shard of the object, so they see every answered change to the team, and need no other shard.

// Find returns a team without its status, or nil. It asks the shard of an object's name, or with "" the meta group.
func (t *Teams) Find(ctx context.Context, team, near string) (*api.Team, error) {
	switch {
	case !t.cluster.Supports(cluster.Level2):
		return nil, nil
	case cluster.AllowsStale(ctx):
		return t.Local().Team(team), nil
	case near != "":
		return t.copyOf.Run(ctx, t.cluster.ShardOf(near), team)
	}
	stored, err := t.store.Get(ctx, team)
	if err != nil || !stored.Exists() {
		return nil, err
	}
	return &stored.Value, nil
}

func readCopy(ctx context.Context, replica *shard.Shard, team string) (*api.Team, error) {
	if err := replica.ConfirmLead(ctx); err != nil {
		return nil, err
	}
	return replica.Advisor().Team(team), nil
}

// MayWrite returns why the actor of ctx may not write the objects of one or more names, or nil.
// field names them in the error.
func (t *Teams) MayWrite(ctx context.Context, field string, names ...string) error {
	acting := cluster.ActorOf(ctx).Team
	if acting == "" {
		return nil
	}
	team, err := t.Find(ctx, acting, names[0])
	switch {
	case err != nil:
		return err
	case team == nil:
		return raftfsm.NoSuchTeam(acting)
	}
	for _, name := range names {
		if !team.Owns(name) {
			return raftfsm.NotOwned(team, field, name)
		}
	}
	return nil
}

type portsQuestion struct {
	Team  string     `json:"team"`
	Ports []api.Port `json:"ports"`
}

type portsAnswer struct {
	Index   int        `json:"index"`
	Refusal *api.Error `json:"refusal,omitzero"`
}

func answerPorts(view *raftfsm.View, q portsQuestion) (answer portsAnswer) {
	answer.Index, answer.Refusal = view.CheckTeamPorts(q.Team, q.Ports)
	return answer
}

// MayTake returns why the actor of ctx may not give an object some normalized entries, or nil.
// If one entry is at fault it returns its index too, and else -1.
func (t *Teams) MayTake(ctx context.Context, name string, entries []api.Port) (index int, _ error) {
	acting := cluster.ActorOf(ctx).Team
	if acting == "" {
		return -1, nil
	}
	answer, err := t.checkPorts.Ask(ctx, t.cluster.ShardOf(name), portsQuestion{acting, entries})
	if err != nil || answer.Refusal == nil {
		return -1, err
	}
	return answer.Index, answer.Refusal
}
