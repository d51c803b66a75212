package agent

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/portd/portd/api"
)

// join finds out whether the cluster is the one that the state directory knows.
// Another one, restored from a backup or made anew, is told what runs here.
func (a *agent) join(ctx context.Context) error {
	a.joining.Lock()
	defer a.joining.Unlock()
	cluster, err := a.Client.Cluster(ctx)
	if err != nil {
		return err
	}
	known, err := a.state.cluster()
	if err != nil || known == cluster.ID {
		return err
	}
	// Whatever was read until the end of this is out of date.
	defer a.joins.Add(1)
	if known != "" {
		a.Log.Warn("this is another cluster than before", "before", known, "now", cluster.ID)
		// The backup may be older than the registration.
		if err := a.register(ctx); err != nil {
			return err
		}
	}
	own, err := a.state.running()
	if err != nil {
		return err
	}
	if err := a.reclaim(ctx, own); err != nil {
		return err
	}
	if err := a.restoreLeases(ctx, own); err != nil {
		return err
	}
	return a.state.storeCluster(cluster.ID)
}

// reclaim makes the servers that were Allocated so again.
func (a *agent) reclaim(ctx context.Context, running map[string]record) error {
	for name, stored := range running {
		if stored.State != api.ServerAllocated {
			continue
		}
		_, err := a.Client.ChangeServer(ctx, a.Set, name, api.ServerChange{State: api.ServerAllocated})
		if err != nil && !errors.Is(err, api.ErrNotFound) && !errors.Is(err, api.ErrConflict) {
			return err
		}
	}
	return nil
}

// restoreLeases has the leases of running processes adopted. A node that needs a
// sync gets those of every set in the state directory, and may then grant again.
// Elsewhere only matches are worth a lease that no set owns.
func (a *agent) restoreLeases(ctx context.Context, own map[string]record) error {
	node, err := a.Client.Node(ctx, a.Node.Name)
	if err != nil {
		return err
	}
	report := api.SyncRequest{Node: node.Name, Leases: []api.Lease{}}
	if !node.Status.NeedsSync {
		for _, stored := range own {
			if stored.State.Protected() {
				report.Leases = append(report.Leases, stored.Lease)
			}
		}
		return a.adopt(ctx, report)
	}

	sets, err := a.state.sets()
	if err != nil {
		return err
	}
	for _, set := range sets {
		running, err := a.state.of(set).running()
		if err != nil {
			return err
		}
		for _, stored := range running {
			report.Leases = append(report.Leases, stored.Lease)
		}
	}
	if err := a.adopt(ctx, report); err != nil {
		return err
	}
	maps.DeleteFunc(node.Sets, func(set string, member bool) bool { return !member || slices.Contains(sets, set) })
	if len(node.Sets) > 0 {
		a.Log.Warn("the node has sets that are not in this state directory, so it grants nothing until: portd cluster resume",
			"sets", slices.Sorted(maps.Keys(node.Sets)))
		return nil
	}
	report.Complete = true
	_, err = a.Client.Sync(ctx, report)
	return err
}

// adopt syncs, and frees the leases in the way whose servers have ended since the backup.
func (a *agent) adopt(ctx context.Context, report api.SyncRequest) error {
	for again := len(report.Leases) > 0; again; {
		answer, err := a.Client.Sync(ctx, report)
		if err != nil {
			return err
		}
		for _, lease := range answer.Adopted {
			a.Log.Warn("portd has adopted a lease; no set owns it, and its process runs until it exits or the lease is freed", "lease", lease.ID)
		}
		again = false
		for _, conflict := range answer.Conflicts {
			if holder := conflict.Error.Holder; a.hasEnded(holder) {
				if _, err := a.Client.Free(ctx, api.FreeRequest{Node: report.Node, ID: holder}); err != nil {
					return err
				}
				again = true
			} else {
				a.Log.Warn("portd cannot adopt a lease", "lease", conflict.ID, "error", conflict.Error)
			}
		}
	}
	return nil
}

// hasEnded reports whether a lease is that of a server which would be in the state directory if it ran.
func (a *agent) hasEnded(leaseID string) bool {
	set, name, ok := parseLeaseID(leaseID)
	return ok && exists(a.state.of(set).dir()) && !a.state.of(set).keeper(name).Running()
}
