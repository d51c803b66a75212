package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/launch"
)

// adoptionPause follows an adoption that a quota has refused.
const adoptionPause = time.Second

// adopt asks the cluster to adopt the leases of running servers, and returns those that it refuses.
// Where leases that ended after the backup was taken hold the ports, or fill the team's quota, it frees those and tries again.
func (a *agent) adopt(ctx context.Context, leases []api.Lease) (refusals []api.SyncConflict, _ error) {
	for again := len(leases) > 0; again; {
		answer, err := a.Client.Sync(ctx, api.SyncRequest{Node: a.Node.Name, Leases: leases})
		if err != nil {
			return nil, err
		}
		for _, lease := range answer.Adopted {
			a.Log.Warn("portd has adopted a lease; no set owns it, and its process runs until it exits or the lease is freed", "lease", lease.ID)
		}
		again, refusals = false, answer.Conflicts
		for _, conflict := range refusals {
			refused := leases[slices.IndexFunc(leases, func(l api.Lease) bool { return l.ID == conflict.ID })]
			var evicted bool
			if conflict.Error.Code == api.ErrQuotaExceeded {
				evicted, err = a.freeEnded(ctx, refused)
			} else {
				evicted, err = a.evict(ctx, conflict.Error.Holder, refused)
			}
			if err != nil {
				return nil, err
			}
			again = again || evicted
		}
	}
	return refusals, nil
}

// adoptAll is adopt for [agent.join]. It notes the set's servers that only their team's quota keeps out.
func (a *agent) adoptAll(ctx context.Context, leases []api.Lease) error {
	refusals, err := a.adopt(ctx, leases)
	for _, refusal := range refusals {
		set, name, _ := parseLeaseID(refusal.ID)
		if refusal.Error.Code != api.ErrQuotaExceeded || set != a.Set {
			a.Log.Warn("portd cannot adopt a lease", "lease", refusal.ID, "error", refusal.Error)
			continue
		}
		a.Log.Warn("portd cannot adopt a lease until its team has room; its process runs on", "lease", refusal.ID, "error", refusal.Error)
		a.overQuota[name] = true
	}
	return err
}

// awaitAdoption keeps asking portd to adopt the lease of a server that only its team's quota keeps out.
// It returns once the lease is listed, the process has ended, or something else is in the way.
func (s *server) awaitAdoption(ctx context.Context) {
	for ctx.Err() == nil && s.tryAdoption(ctx) {
		pause, cancel := context.WithTimeout(ctx, adoptionPause)
		_, _ = s.awaitLease(pause, func(l seenLease) bool { return l.held }) // it fails only when the pause ends
		cancel()
	}
}

func (s *server) tryAdoption(ctx context.Context) (again bool) {
	s.joining.Lock()
	defer s.joining.Unlock()
	if !s.overQuota[s.name] {
		return false
	}
	if stored, serves := s.liveRecord(); serves && !s.lease.Now().held {
		refusals, err := s.adopt(ctx, []api.Lease{stored.Lease})
		if err != nil {
			s.warn("have a lease adopted", err)
		}
		if len(refusals) == 0 || refusals[0].Error.Code == api.ErrQuotaExceeded {
			return true
		}
		s.log.Warn("portd cannot adopt a lease", "error", refusals[0].Error)
	}
	delete(s.overQuota, s.name)
	s.recordCluster()
	return false
}

// freeEnded frees the leases on the node that are older than a refused one, and whose processes
// have ended. A younger one may be of a server that has yet to start. It reports whether it freed any.
func (a *agent) freeEnded(ctx context.Context, refused api.Lease) (freed bool, _ error) {
	for lease, err := range a.Client.Leases(ctx, api.LeaseFilter{Node: a.Node.Name}) {
		if err != nil {
			return false, err
		}
		if !launch.Superseded(lease, refused) || !a.hasEnded(lease.ID) {
			continue
		}
		_, err = a.Client.Free(ctx, api.FreeRequest{Node: lease.Node, ID: lease.ID, Serial: &lease.Serial})
		if err != nil && !errors.Is(err, api.ErrForbidden) { // which it is if it is not this team's
			return false, err
		}
		freed = freed || err == nil
	}
	return freed, nil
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
