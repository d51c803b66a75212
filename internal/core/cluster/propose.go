package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// A forwarded proposal is its group (2 bytes) and its commands. Its answer is a
// verdict (1 byte) and what goes with that. It is the one call that is not JSON,
// as two thirds of a cluster's writes take it.
const proposeMethod = "p"

type verdict byte

const (
	verdictApplied   verdict = iota // with the results
	verdictNotLeader                // with the leader, if it is known
	verdictOverloaded
	verdictUnknown // with the cause
)

// Propose commits commands, in order and in one entry, to a group.
func (c *Cluster) Propose(ctx context.Context, group Group, commands ...raftfsm.Command) ([]raftfsm.Result, error) {
	return atLeader(ctx, c, group, func(member string) ([]raftfsm.Result, error) {
		if member == c.config.Port.ID() {
			return c.proposeHere(ctx, group, commands)
		}
		return c.forward(ctx, member, group, commands)
	})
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
	switch detail := answer[1:]; verdict(answer[0]) {
	case verdictApplied:
		results, err := raftfsm.ParseResults(detail)
		if err != nil || len(results) != len(commands) {
			return nil, fmt.Errorf("%w: the leader's answer is unreadable", shard.ErrOutcomeUnknown)
		}
		return results, nil
	case verdictNotLeader:
		return nil, redirect{leader: string(detail)}
	case verdictOverloaded:
		return nil, shard.ErrOverloaded
	default:
		return nil, fmt.Errorf("%w: %s", shard.ErrOutcomeUnknown, detail)
	}
}

// answerProposal never forwards again, so no proposal goes round in circles.
func (c *Cluster) answerProposal(ctx context.Context, request []byte) []byte {
	notHere := []byte{byte(verdictNotLeader)}
	if len(request) < 2 {
		return notHere
	}
	group := Group(int16(binary.BigEndian.Uint16(request)))
	commands, err := raftfsm.ParseCommands(request[2:])
	if err != nil {
		c.config.Log.Error("a peer sent commands that this version cannot apply", "error", err)
		return notHere
	}

	switch results, err := c.proposeHere(ctx, group, commands); {
	case err == nil:
		return raftfsm.AppendResults(append(make([]byte, 0, 64), byte(verdictApplied)), results)
	case errors.Is(err, shard.ErrNotLeader):
		return append(notHere, c.leaderOf(group)...)
	case errors.Is(err, shard.ErrOverloaded):
		return []byte{byte(verdictOverloaded)}
	default:
		return append([]byte{byte(verdictUnknown)}, "its leader was deposed or stopped"...)
	}
}
