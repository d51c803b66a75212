package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/shard"
)

const (
	// lastAppendTime lets followers store what a leader sent just before it died.
	lastAppendTime = 10 * time.Millisecond
	// witnessTimeout is short, as a group soon elects a leader by itself.
	witnessTimeout = 200 * time.Millisecond
)

// witness is a replica whose member cannot connect to the leader that it follows.
type witness struct {
	Group   Group         `json:"group"`
	Replica raft.ServerID `json:"replica"`
	// Stored is the last entry of its log.
	Stored uint64 `json:"stored"`
}

// ReplaceDeadLeaders holds an election as soon as a leader's process has died, until ctx ends.
//
// Followers trust a silent leader for an election timeout. But when a process dies, its
// machine closes its connections and refuses new ones, so there is nothing to wait for.
// Such an election has no pre-vote. In its place a majority must have been refused, so that
// a member which is cut off cannot depose a healthy leader.
func (c *Cluster) ReplaceDeadLeaders(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case member := <-c.config.Port.LostLinks():
			if len(c.followersOf(member)) > 0 && retry.Sleep(ctx, lastAppendTime) {
				c.replaceIfDead(ctx, member)
			}
		}
	}
}

func (c *Cluster) replaceIfDead(ctx context.Context, leader string) {
	witnesses := c.gatherWitnesses(ctx, leader)
	for group, replica := range c.Replicas() {
		if nominee := nomineeOf(replica.ID(), replica.Replicas(), witnesses[group]); nominee != "" {
			go func() {
				if replica.Nominate(nominee) == nil { // else the group elects a leader in the usual time
					c.config.Log.Info("called an election, as the leader refuses connections", "group", group.String(), "member", c.withNames(leader))
				}
			}()
		}
	}
}

func (c *Cluster) gatherWitnesses(ctx context.Context, leader string) map[Group][]witness {
	ctx, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	members := append(c.config.Port.Others(), c.config.Port.ID())
	answers := make([][]witness, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		if member != leader {
			asking.Go(func() { answers[i], _ = c.witnesses.Call(ctx, member, leader) }) // one that fails has none
		}
	}
	asking.Wait()
	byGroup := map[Group][]witness{}
	for _, w := range slices.Concat(answers...) {
		byGroup[w.Group] = append(byGroup[w.Group], w)
	}
	return byGroup
}

// answerWitnesses returns this member's replicas that follow a leader, if that refuses a connection.
func (c *Cluster) answerWitnesses(ctx context.Context, leader string) ([]witness, error) {
	if len(c.followersOf(leader)) == 0 || !c.config.Port.IsRefusedBy(ctx, leader) {
		return nil, nil
	}
	return c.followersOf(leader), nil
}

func (c *Cluster) followersOf(leader string) (followers []witness) {
	for group, replica := range c.Replicas() {
		if peer.MemberOf(replica.Leader()) == leader {
			followers = append(followers, witness{group, replica.ID(), replica.Progress().Stored})
		}
	}
	return followers
}

// nomineeOf returns the replica that self should ask to stand for election, or "". Only the witness
// with the longest log is sure to win. Only the one after it asks, so that there is one election.
func nomineeOf(self raft.ServerID, group []shard.Replica, witnesses []witness) raft.ServerID {
	voters := slices.DeleteFunc(group, func(r shard.Replica) bool { return !r.Voter })
	witnesses = slices.DeleteFunc(witnesses, func(w witness) bool { return !slices.Contains(voters, shard.Replica{ID: w.Replica, Voter: true}) })
	slices.SortFunc(witnesses, func(a, b witness) int {
		return cmp.Or(cmp.Compare(b.Stored, a.Stored), cmp.Compare(a.Replica, b.Replica))
	})
	if len(witnesses) < max(len(voters)/2+1, 2) || witnesses[1].Replica != self {
		return ""
	}
	return witnesses[0].Replica
}
