package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm"
)

// A feature level names what all members of a cluster understand. Level 1 is
// that of the first release.
const (
	// Level2 adds [raftfsm.Rules2], renewals with serials, heartbeats for sets, nodes' resources,
	// teams, and the scheduler with its calls and commands.
	Level2 = 2
)

// Supports reports whether every member has a feature level, so that what the
// level adds may be used. It turns true shortly after the last member has been
// upgraded, and never turns false again.
func (c *Cluster) Supports(level int) bool { return c.level.Load() >= int64(level) }

// AwaitLevel returns true once the cluster supports a level, or false when ctx ends.
func (c *Cluster) AwaitLevel(ctx context.Context, level int) bool {
	for pauses := retry.NewBackoff(time.Millisecond, 250*time.Millisecond); !c.Supports(level); {
		if !pauses.Wait(ctx) {
			return false
		}
	}
	return true
}

// RequireLevel returns the refusal of a request that needs a level which the cluster
// lacks. It first waits briefly, as the level rises just after the last member is back.
func (c *Cluster) RequireLevel(ctx context.Context, level int, request string) error {
	if c.Supports(level) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if c.AwaitLevel(ctx, level) {
		return nil
	}
	return api.Errorf(api.ErrUnavailable, "%s must wait until the upgrade of the cluster is complete; nothing was changed, so upgrade every member and try again", request)
}

// SetLevel notes the feature level that the layout has reached.
func (c *Cluster) SetLevel(level int) { c.level.Store(int64(level)) }

// learnLevel is for a new leader that has yet to read of the upgrade in the layout. If an earlier
// leader has begun the group's history, the level has risen, and no write may go without its events.
func (c *Cluster) learnLevel(state *raftfsm.View) {
	if state.Events().Time != 0 && !c.Supports(Level2) {
		c.SetLevel(Level2)
	}
}

// ProposeAnnounced commits one write of a record. Until the cluster has [Level2] it leaves the write's events
// out. The group then checks that its history has not begun, as this member may be the last to read of the upgrade.
func (c *Cluster) ProposeAnnounced(ctx context.Context, group Group, write raftfsm.Write) (raftfsm.Result, error) {
	if !c.Supports(Level2) {
		silent := write
		silent.Announce = ""
		result, err := c.proposeOne(ctx, group, raftfsm.Txn{raftfsm.BeforeHistory(), silent})
		if err != nil || !errors.Is(result.Err(), api.ErrConflict) {
			return result, err
		}
		c.SetLevel(Level2)
	}
	return c.proposeOne(ctx, group, raftfsm.Txn{write})
}

func (c *Cluster) proposeOne(ctx context.Context, group Group, command raftfsm.Command) (raftfsm.Result, error) {
	results, err := c.Propose(ctx, group, command)
	if err != nil {
		return raftfsm.Result{}, err
	}
	return results[0], nil
}

func (c *Cluster) rules() raftfsm.Rules {
	if c.Supports(Level2) {
		return raftfsm.Rules2
	}
	return raftfsm.Rules1
}
