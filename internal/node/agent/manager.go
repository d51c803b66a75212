package agent

import (
	"context"
	"strings"
	"sync"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// leasesByServer are the leases that the set has on the node.
type leasesByServer map[string]api.Lease

// serverManager runs a goroutine for each server that has a lease or a directory.
type serverManager struct {
	*agent
	servers  map[string]*server
	finished chan *server
	running  sync.WaitGroup
}

// run manages the servers until ctx ends. inherited names those that an earlier agent left in
// the state directory.
func (r *serverManager) run(ctx context.Context, inherited []string) {
	lists := make(chan leasesByServer)
	r.running.Go(func() { r.watchLeases(ctx, lists) })
	var leases leasesByServer
	for {
		select {
		case <-ctx.Done():
			return
		case leases = <-lists:
			for _, name := range inherited {
				r.add(ctx, name, leases)
			}
			inherited = nil
			for name := range leases {
				r.add(ctx, name, leases)
			}
			for _, s := range r.servers {
				s.update(leases)
			}
		case s := <-r.finished:
			delete(r.servers, s.name)
			// A lease that was taken back before the server had its node may be granted again.
			if _, held := leases[s.name]; held && s.lost() {
				r.add(ctx, s.name, leases)
			}
		}
	}
}

func (r *serverManager) add(ctx context.Context, name string, leases leasesByServer) {
	if r.servers[name] != nil {
		return
	}
	s := newServer(ctx, r.agent, name)
	s.update(leases)
	r.servers[name] = s
	r.running.Go(func() {
		s.run(ctx)
		select {
		case r.finished <- s:
		case <-ctx.Done():
		}
	})
}

// watchLeases sends the set's leases on the node, whenever any lease on the node changes.
func (a *agent) watchLeases(ctx context.Context, lists chan<- leasesByServer) {
	var version string
	var leases leasesByServer
	for {
		err := a.retry(ctx, "read the node's leases", func() error {
			// After a failure a different cluster may answer, whose versions are unrelated.
			after := version
			version = ""
			for {
				joins := a.joins.Load()
				latest, latestVersion, err := a.readLeases(ctx, after)
				if err == nil && a.losesProcess(leases, latest) {
					err = a.join(ctx)
				}
				if err != nil {
					return err
				}
				after = ""
				if joins == a.joins.Load() {
					leases, version = latest, latestVersion
					return nil
				}
			}
		})
		if err != nil {
			return
		}
		select {
		case lists <- leases:
		case <-ctx.Done():
		}
	}
}

// losesProcess reports whether a running process has just lost its lease. The caller must then
// check that the cluster is still the same, as a restored one may never have known of the
// lease.
func (a *agent) losesProcess(before, after leasesByServer) bool {
	for name := range before {
		if _, held := after[name]; !held && a.records.has(name) {
			return true
		}
	}
	return before == nil // the first list may lack the leases of an earlier agent's processes
}

// readLeases waits for a version other than after, unless that is empty.
func (a *agent) readLeases(ctx context.Context, after string) (_ leasesByServer, version string, _ error) {
	leases, filter := leasesByServer{}, api.LeaseFilter{Node: a.Node.Name}
	page, err := a.Client.LeasePage(ctx, filter, api.Page{}, client.Watch(after, 0))
	for version = page.Version; err == nil; page, err = a.Client.LeasePage(ctx, filter, api.Page{Cursor: page.Next}) {
		for _, lease := range page.Items {
			if set, name, ok := parseLeaseID(lease.ID); ok && set == a.Set {
				leases[name] = lease
			}
		}
		if page.Next == "" {
			return leases, version, nil
		}
	}
	return nil, "", err
}

// parseLeaseID checks both names, because they become paths, and a sync can make up any id.
func parseLeaseID(id string) (set, name string, ok bool) {
	rest, ok := strings.CutPrefix(id, api.SetPrefix)
	set, name, _ = strings.Cut(rest, "/")
	return set, name, ok && isName(set) && isName(name)
}

func isName(text string) bool {
	name, err := api.NormalizeName("", text)
	return err == nil && name == text
}
