package serverset

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm"
)

// A backup lacks the claims that followed it, so any of its servers may have a
// match. Such a server is unsynced: it is neither claimed, stopped nor replaced
// until its node has had a complete sync. An agent reports its matches before that.
//
// A controller knows these servers from its own shard, before its first batch: the
// fence record names the restore, and they lack that name. The scheduler tells
// it of each node that has synced.

const (
	// A claim waits up to confirmWait for a controller to hear of a sync, and looks again after each confirmPause.
	confirmPause = 50 * time.Millisecond
	confirmWait  = time.Second
)

// restoreOf returns the name of the restore that made a shard, or "". A backup
// has no fence record, so the first controller after a restore chooses the name.
func restoreOf(view *raftfsm.View) string {
	fence := view.Record(fenceRecord.Kind, fenceRecord.Name)
	if fence.Version == 0 && view.NeedsSync() {
		return object.NewUID()
	}
	return fence.Value
}

// isFromBackup reports whether a server's record may lack what followed a backup.
func (c *controller) isFromBackup(s *server) bool { return c.restore != "" && s.Restore != c.restore }

func (c *controller) unsyncedNodes(name string) ([]string, error) {
	if set := c.sets[name]; set != nil {
		return slices.Collect(maps.Keys(set.unsynced)), nil
	}
	return nil, nil
}

func needSync(view *raftfsm.View, nodes []string) []bool {
	needs := make([]bool, len(nodes))
	for i, node := range nodes {
		needs[i] = view.NodeNeedsSync(node)
	}
	return needs
}

// errUnsynced is a controller's answer to a claim that finds no server in a set that has unsynced ones.
var errUnsynced = api.Errorf(api.ErrNeedsSync, "some of the set's nodes have not synced since the restore")

// claimFrom returns nil if the set has no server for the claim. A claim that
// follows a sync may overtake the scheduler, and then waits for it.
func (s *Sets) claimFrom(ctx context.Context, request claimRequest) (*api.Server, error) {
	claimed, err := runAt(ctx, s, request.Set, s.claim, request)
	if !errors.Is(err, api.ErrNeedsSync) {
		return claimed, err
	}
	s.awaitConfirmation(ctx, request.Set)
	claimed, err = runAt(ctx, s, request.Set, s.claim, request)
	if errors.Is(err, api.ErrNeedsSync) {
		return nil, nil
	}
	return claimed, err
}

// awaitConfirmation waits briefly while a set has unsynced servers on nodes that have synced.
func (s *Sets) awaitConfirmation(ctx context.Context, set string) {
	ctx, cancel := context.WithTimeout(ctx, confirmWait)
	defer cancel()
	for {
		nodes, err := runAt(ctx, s, set, s.unsyncedNodes, set)
		if err != nil {
			return
		}
		needs, err := cluster.Scatter(ctx, nodes, s.cluster.ShardOf, s.needSync.Ask)
		if err != nil || !slices.Contains(needs, false) || !retry.Sleep(ctx, confirmPause) {
			return
		}
	}
}
