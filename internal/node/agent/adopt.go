package agent

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/launch"
)

// adopt asks the cluster to adopt the leases of running servers. Where the ports are held by a
// lease that ended after the backup was taken, it frees that lease and tries again.
func (a *agent) adopt(ctx context.Context, leases []api.Lease) error {
	for again := len(leases) > 0; again; {
		answer, err := a.Client.Sync(ctx, api.SyncRequest{Node: a.Node.Name, Leases: leases})
		if err != nil {
			return err
		}
		for _, lease := range answer.Adopted {
			a.Log.Warn("portd has adopted a lease; no set owns it, and its process runs until it exits or the lease is freed", "lease", lease.ID)
		}
		again = false
		for _, conflict := range answer.Conflicts {
			refused := leases[slices.IndexFunc(leases, func(l api.Lease) bool { return l.ID == conflict.ID })]
			evicted, err := a.evict(ctx, conflict.Error.Holder, refused)
			if err != nil {
				return err
			}
			if !evicted {
				a.Log.Warn("portd cannot adopt a lease", "lease", conflict.ID, "error", conflict.Error)
			}
			again = again || evicted
		}
	}
	return nil
}

// evict frees the lease that holds a refused lease's ports, if that lease ended after the
// backup was taken. It reports whether the sync is worth repeating.
func (a *agent) evict(ctx context.Context, holderID string, refused api.Lease) (evicted bool, _ error) {
	if holderID == "" {
		return false, nil
	}
	for holder, err := range a.Client.Leases(ctx, api.LeaseFilter{Node: a.Node.Name, ID: holderID}) {
		if err != nil || !launch.Superseded(holder, refused) && !a.hasEnded(holder.ID) {
			return false, err
		}
		_, err = a.Client.Free(ctx, api.FreeRequest{Node: holder.Node, ID: holder.ID, Serial: &holder.Serial})
		if errors.Is(err, api.ErrForbidden) { // it is not this team's
			return false, nil
		}
		return true, err
	}
	// No lease has that id. Either the holder is a service, or its lease has just ended, as
	// when another agent on this node has freed it.
	return !strings.HasPrefix(holderID, api.ServicePrefix), nil
}

// hasEnded reports whether a lease is that of a server whose set uses this state directory, and
// whose process is not running.
func (a *agent) hasEnded(leaseID string) bool {
	set, name, ok := parseLeaseID(leaseID)
	if !ok || set == a.Set && a.records.has(name) {
		return false
	}
	return exists(a.state.of(set).dir()) && !a.state.of(set).supervisorDir(name).Running()
}
