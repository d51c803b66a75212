package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// A forwarded proposal is its group (2 bytes) and its commands. The answer is a status (1 byte)
// and the data for that status. Unlike other calls it is binary, not JSON, because two thirds
// of a cluster's writes are forwarded.
const proposeMethod = "p"

type proposeStatus byte

const (
	statusApplied   proposeStatus = iota // with the results
	statusNotLeader                      // with the leader, if it is known
	statusOverloaded
	statusUnknown // with the cause
)

// Propose commits commands, in order and in one entry, to a group, on behalf of the actor of ctx.
func (c *Cluster) Propose(ctx context.Context, group Group, commands ...raftfsm.Command) ([]raftfsm.Result, error) {
	commands = onBehalfOf(c.Acting(ctx), commands)
	return atLeader(ctx, c, group, func(member string) ([]raftfsm.Result, error) {
		if member == c.config.Port.ID() {
			return c.proposeHere(ctx, group, commands)
		}
		return c.forward(ctx, member, group, commands)
	})
}

// ProposeAsLeader is Propose, but fails with api.ErrUnavailable if another member leads, or if ctx has ended.
func (c *Cluster) ProposeAsLeader(ctx context.Context, group Group, commands ...raftfsm.Command) ([]raftfsm.Result, error) {
	if ctx.Err() != nil {
		return nil, explain(group, shard.ErrNotLeader)
	}
	results, err := c.proposeHere(ctx, group, onBehalfOf(c.Acting(ctx), commands))
	if err != nil {
		return nil, explain(group, err)
	}
	return results, nil
}

func (c *Cluster) proposeHere(ctx context.Context, group Group, commands []raftfsm.Command) ([]raftfsm.Result, error) {
	replica := c.Replica(group)
	if replica == nil {
		return nil, shard.ErrNotLeader
	}
	return replica.Propose(ctx, commands...)
}

func (c *Cluster) forward(ctx context.Context, member string, group Group, commands []raftfsm.Command) ([]raftfsm.Result, error) {
	request := binary.BigEndian.AppendUint16(make([]byte, 0, 96), uint16(group))
	for _, command := range commands {
		request = raftfsm.AppendCommand(request, command)
	}
	answer, err := c.config.Port.Call(ctx, member, proposeMethod, request)
	if err != nil {
		return nil, err
	}
	if len(answer) == 0 {
		return nil, fmt.Errorf("%w: the leader's answer is empty", shard.ErrOutcomeUnknown)
	}
	detail := answer[1:]
	switch proposeStatus(answer[0]) {
	case statusApplied:
		results, err := raftfsm.ParseResults(detail)
		if err != nil || len(results) != len(commands) {
			return nil, fmt.Errorf("%w: the leader's answer is unreadable", shard.ErrOutcomeUnknown)
		}
		return results, nil
	case statusNotLeader:
		return nil, redirect{leader: string(detail)}
	case statusOverloaded:
		return nil, shard.ErrOverloaded
	default:
		return nil, fmt.Errorf("%w: %s", shard.ErrOutcomeUnknown, detail)
	}
}

// answerProposal handles a forwarded proposal. It never forwards it again, so that proposals
// cannot loop between members.
func (c *Cluster) answerProposal(ctx context.Context, request []byte) []byte {
	notHere := []byte{byte(statusNotLeader)}
	if len(request) < 2 {
		return notHere
	}
	group := Group(int16(binary.BigEndian.Uint16(request)))
	commands, err := raftfsm.ParseCommands(request[2:])
	if err != nil {
		c.config.Log.Error("a peer sent commands that this version cannot apply", "error", err)
		return notHere
	}

	results, err := c.proposeHere(ctx, group, commands)
	switch {
	case err == nil:
		return raftfsm.AppendResults(append(make([]byte, 0, 64), byte(statusApplied)), results)
	case errors.Is(err, shard.ErrNotLeader):
		return append(notHere, c.leaderOf(group)...)
	case errors.Is(err, shard.ErrOverloaded):
		return []byte{byte(statusOverloaded)}
	default:
		return append([]byte{byte(statusUnknown)}, "its leader was deposed or stopped"...)
	}
}
