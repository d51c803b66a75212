package agent

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// idleWatch is the wait of the agent's two watches. It is long, to spare the cluster, but below
// the 50 or 60 s after which proxies commonly give up.
const idleWatch = 45 * time.Second

// listWatch follows a list that has an item for each of the set's servers on the node.
type listWatch[T any] struct {
	what string
	page func(api.Page, ...client.ReadOption) (api.List[T], error)
	// serverOf returns the name of an item's server, if that is one of the set's.
	serverOf func(T) (name string, ok bool)
	// doubtful reports whether a change could also be explained by a restore from a backup.
	// The agent then checks which cluster has answered, before it acts on the change.
	doubtful func(before, after map[string]T) bool
}

// run sends the list whenever it may have changed.
func (w listWatch[T]) run(ctx context.Context, a *agent, lists chan<- map[string]T) {
	var version string
	var items map[string]T
	next := func() error {
		// After a failure a different cluster may answer, whose versions are unrelated.
		after := version
		version = ""
		for {
			joins := a.joins.Load()
			latest, latestVersion, err := w.read(after)
			if err == nil && w.doubtful(items, latest) {
				err = a.join(ctx)
			}
			if err != nil {
				return err
			}
			after = ""
			if joins == a.joins.Load() {
				items, version = latest, latestVersion
				return nil
			}
		}
	}
	for a.retry(ctx, w.what, next) == nil {
		select {
		case lists <- items:
		case <-ctx.Done():
		}
	}
}

// read waits for a version other than after, unless that is empty.
func (w listWatch[T]) read(after string) (_ map[string]T, version string, _ error) {
	items := map[string]T{}
	page, err := w.page(api.Page{}, client.Watch(after, idleWatch))
	for version = page.Version; err == nil; page, err = w.page(api.Page{Cursor: page.Next}) {
		for _, item := range page.Items {
			if name, ok := w.serverOf(item); ok {
				items[name] = item
			}
		}
		if page.Next == "" {
			return items, version, nil
		}
	}
	return nil, "", err
}

// watchLeases sends the set's leases on the node, whenever any lease on the node changes.
func (a *agent) watchLeases(ctx context.Context, lists chan<- map[string]api.Lease) {
	listWatch[api.Lease]{
		what: "read the node's leases",
		page: func(page api.Page, options ...client.ReadOption) (api.List[api.Lease], error) {
			return a.Client.LeasePage(ctx, api.LeaseFilter{Node: a.Node.Name}, page, options...)
		},
		serverOf: func(lease api.Lease) (string, bool) {
			set, name, ok := parseLeaseID(lease.ID)
			return name, ok && set == a.Set
		},
		doubtful: a.losesProcess,
	}.run(ctx, a, lists)
}

// losesProcess reports whether a running process has just lost its lease. A restored cluster may
// never have known of it.
func (a *agent) losesProcess(before, after map[string]api.Lease) bool {
	for name := range before {
		if _, held := after[name]; !held && a.records.has(name) {
			return true
		}
	}
	return before == nil // the first list may lack the leases of an earlier agent's processes
}

// watchServers sends the set's servers on the node, whenever one of them changes. A set that does
// not exist cannot be watched, so setExists tells when to look for it again.
func (a *agent) watchServers(ctx context.Context, lists chan<- map[string]api.Server, setExists <-chan struct{}) {
	var missing bool
	listWatch[api.Server]{
		what: "read the node's servers",
		page: func(page api.Page, options ...client.ReadOption) (api.List[api.Server], error) {
			if missing {
				a.awaitSet(ctx, setExists)
			}
			list, err := a.Client.ServerPage(ctx, a.Set, api.ServerFilter{Node: a.Node.Name}, page, options...)
			if missing = errors.Is(err, api.ErrNotFound); missing {
				err = nil
			}
			return list, err
		},
		serverOf: func(s api.Server) (string, bool) { return s.Name, true },
		doubtful: a.losesClaim,
	}.run(ctx, a, lists)
}

func (a *agent) awaitSet(ctx context.Context, setExists <-chan struct{}) {
	pause := idleWatch
	if !a.records.empty() {
		pause = longestPause
	}
	select {
	case <-setExists:
	case <-time.After(pause):
	case <-ctx.Done():
	}
}

// losesClaim reports whether a server that was Allocated no longer is. Either it was handed
// back, or this is a cluster restored from a backup that predates the claim.
func (a *agent) losesClaim(before, after map[string]api.Server) bool {
	for name, view := range after {
		stored, _ := a.records.get(name)
		wasClaimed := stored.State == api.ServerAllocated || before[name].State == api.ServerAllocated
		if wasClaimed && (view.State == api.ServerReady || view.State == api.ServerReserved) {
			return true
		}
	}
	return before == nil // the records of an earlier agent's processes may not have been read yet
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
