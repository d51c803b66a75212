package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/portd/portd/api"
)

// join checks whether the cluster is the one that knows of the servers. If it is a different
// one, restored from a backup or newly created, join tells it what runs here.
func (a *agent) join(ctx context.Context) error {
	a.joining.Lock()
	defer a.joining.Unlock()
	cluster, err := a.Client.Cluster(ctx)
	known := *a.cluster.Load()
	if err != nil || known == cluster.ID {
		return err
	}
	// Anything that was read before this function returns may be out of date.
	defer a.joins.Add(1)
	if known != "" {
		a.Log.Warn("this is another cluster than before", "before", known, "now", cluster.ID)
		// The backup may be older than the registration.
		err = a.register(ctx)
	} else {
		// A new state directory knows nothing of the servers that died with the last one.
		err = a.reportMissing(ctx, a.Set, func(state, string) api.ServerChange { return missingProcess() })
	}
	if err != nil {
		return err
	}
	// Send a heartbeat first: if the node is not ready when it syncs, its unclaimed servers are
	// replaced.
	heartbeat, err := a.heartbeat(ctx, max(time.Duration(a.Node.HeartbeatTTL), contactTimeout))
	if err != nil {
		return err
	}
	if heartbeat.NeedsSync {
		err = a.syncNode(ctx, heartbeat.Team)
	} else {
		err = a.syncClaimed(ctx)
	}
	if err != nil {
		return err
	}
	a.cluster.Store(&cluster.ID)
	a.recordCluster()
	return nil
}

// recordCluster spares the next agent the report, unless some leases have yet to be adopted. The caller must hold a.joining.
func (a *agent) recordCluster() {
	if len(a.overQuota) > 0 {
		return
	}
	if err := a.state.storeCluster(*a.cluster.Load()); err != nil {
		a.Log.Warn("cannot record the cluster's id, so the next agent will report its servers again", "error", err)
	}
}

// running returns the records of a set's servers whose processes run.
func (a *agent) running(set string) (map[string]record, error) {
	running, err := a.state.of(set).running()
	if set == a.Set {
		a.records.overlay(running)
	}
	return running, err
}

// syncClaimed reports this agent's protected servers, such as claimed ones, to a cluster that
// already grants ports on the node. Other servers are not worth keeping under a lease that no
// set owns.
func (a *agent) syncClaimed(ctx context.Context) error {
	running, err := a.running(a.Set)
	if err != nil {
		return err
	}
	if err := a.restoreStates(ctx, a.Set, running); err != nil {
		return err
	}
	var claimed []api.Lease
	for _, stored := range running {
		if stored.State.Protected() {
			claimed = append(claimed, stored.Lease)
		}
	}
	return a.adoptAll(ctx, claimed)
}

// syncNode reports the servers of every set in the state directory to a restored cluster. If
// the node is in no other set, and the agent's token has no team, the sync is complete, and the node grants ports again.
func (a *agent) syncNode(ctx context.Context, team string) error {
	sets, err := a.setsToReport(ctx, team)
	if err != nil {
		return err
	}
	if !slices.Contains(sets, a.Set) {
		sets = append(sets, a.Set)
	}
	leases := []api.Lease{}
	for _, set := range sets {
		running, err := a.running(set)
		if err != nil {
			return err
		}
		if err := errors.Join(a.restoreStates(ctx, set, running), a.reportMissing(ctx, set, endSinceBackup)); err != nil {
			return err
		}
		for _, stored := range running {
			leases = append(leases, stored.Lease)
		}
	}
	if err := a.adoptAll(ctx, leases); err != nil {
		return err
	}
	resume := "portd cluster resume --node " + a.Node.Name
	if team != "" {
		a.Log.Warn("a team's agent cannot speak for all that runs on the node, so it grants nothing until an admin runs: "+resume, "team", team)
		return nil
	}

	node, err := a.Client.Node(ctx, a.Node.Name)
	if err != nil {
		return err
	}
	bound, err := a.sockets.read()
	if err != nil {
		a.Log.Warn("cannot see which ports other programs use, so the node grants nothing until: "+resume, "error", err)
		return nil
	}
	if err := a.protectForeign(ctx, node, bound.outside(leases)); err != nil {
		return err
	}
	maps.DeleteFunc(node.Sets, func(set string, member bool) bool { return !member || slices.Contains(sets, set) })
	if len(node.Sets) > 0 {
		a.Log.Warn("the node has sets that are not in this state directory, so it grants nothing until: "+resume,
			"sets", slices.Sorted(maps.Keys(node.Sets)))
		return nil
	}
	_, err = a.Client.Sync(ctx, api.SyncRequest{Node: node.Name, Leases: []api.Lease{}, Complete: true})
	return err
}

// setsToReport returns the sets in the state directory that a token of a team, or with "" of none, may report for.
func (a *agent) setsToReport(ctx context.Context, teamName string) ([]string, error) {
	sets, err := a.state.sets()
	if err != nil || teamName == "" {
		return sets, err
	}
	team, err := a.Client.Team(ctx, teamName)
	return slices.DeleteFunc(sets, func(set string) bool { return !team.Owns(set) }), err
}

// restoreStates reports the running servers that must not be claimed: those that are Allocated,
// and those that are being stopped.
func (a *agent) restoreStates(ctx context.Context, set string, running map[string]record) error {
	for name, stored := range running {
		if stored.State != api.ServerAllocated && stored.State != api.ServerShutdown {
			continue
		}
		if err := a.change(ctx, set, name, api.ServerChange{State: stored.State}); err != nil {
			return err
		}
	}
	return nil
}

// reportMissing reports the end of each server that portd lists as serving and whose process has
// ended, so that it is not claimed.
func (a *agent) reportMissing(ctx context.Context, set string, endOf func(state, string) api.ServerChange) error {
	for s, err := range a.Client.Servers(ctx, set, api.ServerFilter{Node: a.Node.Name}) {
		if err == nil && s.State.Serving() && a.hasEnded(api.ServerLeaseID(set, s.Name)) {
			err = a.change(ctx, set, s.Name, endOf(a.state.of(set), s.Name))
		}
		if err != nil && !errors.Is(err, api.ErrNotFound) {
			return err
		}
	}
	return nil
}

func endSinceBackup(s state, name string) api.ServerChange {
	e, err := s.supervisorDir(name).Exit()
	if err != nil {
		return api.ServerChange{State: api.ServerUnhealthy, Message: "its process ended after the backup was taken"}
	}
	stored, _ := s.record(name)
	end := describe(stored, exit{Exit: e})
	end.State = api.ServerUnhealthy
	return end
}

// change reports a server's state. It is no error if portd does not know the server, or
// has it in a later state.
func (a *agent) change(ctx context.Context, set, name string, change api.ServerChange) error {
	_, err := a.Client.ChangeServer(ctx, set, name, change)
	if errors.Is(err, api.ErrNotFound) || errors.Is(err, api.ErrConflict) {
		return nil
	}
	return err
}
