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
	"github.com/portd/portd/internal/fleet/placement"
	"github.com/portd/portd/raftfsm"
)

// A backup lacks the claims that followed it, so any of its servers may have a
// match. Such a server is unsynced: it is neither claimed, stopped nor replaced
// until its node has had a complete sync. An agent reports its matches before that.
//
// A controller knows these servers from its own shard, before its first batch: the
// fence record names the restore, and they lack that name. The supplier follows
// their nodes, and tells the controllers of each that has synced.

const (
	// syncPause spaces the supplier's looks at the nodes that have yet to sync.
	syncPause = 50 * time.Millisecond
	// confirmWait bounds how long a claim waits for a controller to hear of a sync.
	confirmWait = time.Second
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

func (c *controller) isUnsynced(s *server) bool { return s.Node != "" && c.isFromBackup(s) }

// replaceFromBackup returns the Pending servers that may be placed, and stops
// those from a backup. One of those may have been placed since, and still run under its name.
func (c *controller) replaceFromBackup(p *setState, pending []string) []string {
	return slices.DeleteFunc(pending, func(name string) bool {
		s := p.servers[name]
		if c.isFromBackup(s) && !c.full() {
			c.shutDown(p, *s)
		}
		return c.isFromBackup(s)
	})
}

// confirm returns the servers on a node that has synced to ordinary use.
func (c *controller) confirm(node string) (none struct{}, finished bool) {
	for _, p := range c.sets {
		if p.unsynced[node] == 0 {
			continue
		}
		for _, name := range slices.Collect(maps.Keys(p.hosts.byNode[node].servers)) {
			next := *p.servers[name]
			if !next.unsynced {
				continue
			}
			if c.full() {
				return none, false
			}
			var alarm *time.Duration
			if next.State == api.ServerStarting {
				alarm = new(timeoutOf(next.State, &p.Set))
			}
			next.Restore = c.restore
			c.saveWithAlarm(p, next, alarm)
		}
	}
	return none, true
}

func (c *controller) unsyncedNodes(set string) ([]string, error) {
	if p := c.sets[set]; p != nil {
		return slices.Collect(maps.Keys(p.unsynced)), nil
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

// splitBySync returns the nodes that have synced, and those that have yet to.
func (s *supplier) splitBySync(ctx context.Context, nodes []string) (synced, unsynced []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, placement.StepTimeout)
	defer cancel()
	needs, err := cluster.Scatter(ctx, nodes, s.cluster.ShardOf, s.needSync.Ask)
	if err != nil {
		return nil, nil, err
	}
	for i, node := range nodes {
		if needs[i] {
			unsynced = append(unsynced, node)
		} else {
			synced = append(synced, node)
		}
	}
	return synced, unsynced, nil
}

// tellSyncs tells the controllers of the nodes that have synced.
func (s *shift) tellSyncs(ctx context.Context) error {
	synced, unsynced, err := s.splitBySync(ctx, s.unsynced)
	if err != nil || len(synced) == 0 {
		return err
	}
	// What came before the sync goes first: an agent has freed the leases of
	// servers that have ended, and its heartbeat has made the node ready again.
	if err := s.HandleEnded(ctx, s.dropServers); err != nil {
		return err
	}
	if err := s.tellStandings(ctx); err != nil {
		return err
	}
	s.unsynced = unsynced
	_, err = sendAll(ctx, s, s.confirm, synced...)
	return err
}

// errUnsynced is a controller's answer to a claim that finds no server in a set that has unsynced ones.
var errUnsynced = api.Errorf(api.ErrNeedsSync, "some of the set's nodes have not synced since the restore")

// claimFrom returns nil if the set has no server for the claim. A claim that
// follows a sync may overtake the supplier, and then waits for it.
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
		if synced, _, _ := s.supplier.splitBySync(ctx, nodes); len(synced) == 0 {
			return
		}
		time.Sleep(syncPause)
	}
}
