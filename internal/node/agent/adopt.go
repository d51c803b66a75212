package agent

import (
	"context"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/launch"
)

// adopt syncs the leases of running servers, and frees those in the way that have ended since the backup.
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

// evict frees the holder of a refused lease's ports, if that has ended since the backup.
func (a *agent) evict(ctx context.Context, holderID string, refused api.Lease) (evicted bool, _ error) {
	if holderID == "" {
		return false, nil
	}
	for holder, err := range a.Client.Leases(ctx, api.LeaseFilter{Node: a.Node.Name, ID: holderID}) {
		if err != nil || !launch.Superseded(holder, refused) && !a.hasEnded(holder.ID) {
			return false, err
		}
		_, err = a.Client.Free(ctx, api.FreeRequest{Node: holder.Node, ID: holder.ID, Serial: &holder.Serial})
		return true, err
	}
	// Unless it is a service, it has just ended, as when a neighbouring agent has freed it.
	return !strings.HasPrefix(holderID, api.ServicePrefix), nil
}

// hasEnded reports whether a lease is that of a server which would be in the state directory if it ran.
func (a *agent) hasEnded(leaseID string) bool {
	set, name, ok := parseLeaseID(leaseID)
	if !ok || set == a.Set && a.records.has(name) {
		return false
	}
	return exists(a.state.of(set).dir()) && !a.state.of(set).keeper(name).Running()
}
