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
//
// A group also counts as such until this member's replica has caught up once
// since the start. A rolling restart waits on Ready, and must not stop the next
// member while this one is of no use to the quorum.
func (c *Cluster) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	faults, _ := Gather(ctx, c.groups, func(ctx context.Context, group Group, none struct{}) (string, error) {
		applied, err := c.applied.Run(ctx, group, none)
		if err != nil {
			return group.String() + " has no leader within reach", nil
		}
		slot := c.slot(group)
		slot.catchUp.CompareAndSwap(0, applied)
		if replica := slot.replica.Load(); replica != nil && !slot.caughtUp.Load() && replica.Progress().Applied < slot.catchUp.Load() {
			return group.String() + " is catching up", nil
		}
		slot.caughtUp.Store(true)
		return "", nil
	}, struct{}{})

	if faults = slices.DeleteFunc(faults, func(fault string) bool { return fault == "" }); len(faults) > 0 {
		return api.Errorf(api.ErrUnavailable, "%s", strings.Join(faults, "; "))
	}
	return nil
}
