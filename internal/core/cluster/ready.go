package cluster

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/shard"
)

// readyTimeout is how long Ready gives a group to answer.
const readyTimeout = 750 * time.Millisecond

func appliedAtLeader(ctx context.Context, replica *shard.Shard, _ struct{}) (uint64, error) {
	_, err := replica.Read(ctx)
	return replica.Progress().Applied, err
}

// Ready returns an error that names the groups which cannot serve, if any.
func (c *Cluster) Ready(ctx context.Context) error {
	return c.Check(ctx, func(ctx context.Context, group Group) (fault string) {
		if !c.HasLeader(ctx, group) {
			return NoLeader
		}
		return ""
	})
}

// HasLeader reports whether a group's leader confirms its lead within a short time.
func (c *Cluster) HasLeader(ctx context.Context, group Group) bool {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	_, err := c.applied.Run(ctx, group, struct{}{})
	return err == nil
}

// NoLeader is the fault of a group that does not answer.
const NoLeader = "has no leader within reach"

// Check calls find for all groups at once, under readyTimeout. It returns an error that names
// each group for which find reports a fault.
func (c *Cluster) Check(ctx context.Context, find func(context.Context, Group) (fault string)) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	faults, _ := Gather(ctx, c.groups, func(ctx context.Context, group Group, _ struct{}) (string, error) {
		if fault := find(ctx, group); fault != "" {
			return group.String() + " " + fault, nil
		}
		return "", nil
	}, struct{}{})

	faults = slices.DeleteFunc(faults, func(fault string) bool { return fault == "" })
	if len(faults) > 0 {
		return api.Errorf(api.ErrUnavailable, "%s", strings.Join(faults, "; "))
	}
	return nil
}

// CaughtUp reports whether this member's replica of a group has applied what the leader had
// applied at the first call. The target is fixed because under load a follower is always a
// little behind.
func (c *Cluster) CaughtUp(ctx context.Context, group Group) bool {
	slot := c.slot(group)
	if slot.catchUp.Load() == 0 {
		applied, err := c.applied.Run(ctx, group, struct{}{})
		if err != nil {
			return false
		}
		slot.catchUp.CompareAndSwap(0, applied)
	}
	replica := slot.replica.Load()
	return replica != nil && replica.Progress().Applied >= slot.catchUp.Load()
}
