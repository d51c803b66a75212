package serverset

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/shard"
)

// Each agent watches its set's servers on its node. The log has no index by node, so the
// controller serves those lists from memory, and wakes only the watches of nodes that changed.

// watchPause follows a wait that failed, so that a watch does not spin.
const watchPause = 50 * time.Millisecond

// hostRef names a set's servers on one node.
type hostRef struct {
	Set  string `json:"set"`
	Node string `json:"node"`
}

type hostWatch struct {
	hostRef
	Known uint64 `json:"known"`
}

// servesFromMemory reports whether a list of servers is one that the controller serves.
func (s *Sets) servesFromMemory(ctx context.Context, filter api.ServerFilter) bool {
	return filter.Node != "" && s.cluster.Supports(cluster.Level2) && !cluster.AllowsStale(ctx)
}

// ServersSubject returns what to watch for a list of servers.
func (s *Sets) ServersSubject(ctx context.Context, set string, filter api.ServerFilter) cluster.Subject {
	if filter.Normalize() != nil || !s.servesFromMemory(ctx, filter) {
		return s.Subject(set)
	}
	return cluster.Subject{Await: func(ctx context.Context, version string) {
		watch := hostWatch{hostRef{set, filter.Node}, parseVersion(version)}
		if _, err := s.awaitHost.Run(ctx, s.cluster.ShardOf(set), watch); err != nil {
			retry.Sleep(ctx, watchPause) // the next read shows the fault
		}
	}}
}

func (all *controllers) listHost(ctx context.Context, replica *shard.Shard, q serversQuestion) (*cluster.Part[api.Server], error) {
	var version uint64
	servers, err := ask(ctx, all, replica, func(c *controller) ([]*server, error) {
		set := c.sets[q.Set]
		if set == nil {
			return nil, noSuchSet(q.Set)
		}
		version = set.hosts.versionOf(q.Filter.Node)
		return set.serversOn(q.Filter.Node), nil
	})
	if err != nil {
		return nil, err
	}
	servers = slices.DeleteFunc(servers, func(s *server) bool {
		return s.Name <= q.Window.After || q.Filter.State != "" && s.State != q.Filter.State
	})
	slices.SortFunc(servers, func(a, b *server) int { return strings.Compare(a.Name, b.Name) })
	part := cluster.NewPart(slices.Values(servers), func(s **server) int { return (*s).size }, q.Window, version)
	shown := &cluster.Part[api.Server]{Items: make([]api.Server, len(part.Items)), More: part.More, Version: version}
	for i, s := range part.Items {
		shown.Items[i] = s.Server
	}
	return shown, nil
}

// awaitHost returns once the list of a node's servers may have another version than the known one.
func (all *controllers) awaitHost(ctx context.Context, replica *shard.Shard, watch hostWatch) (none struct{}, _ error) {
	changed, stop := all.hostWatchers.add(watch.hostRef)
	defer stop()
	lifetime, err := ask(ctx, all, replica, func(c *controller) (context.Context, error) {
		if set := c.sets[watch.Set]; set == nil || set.hosts.versionOf(watch.Node) != watch.Known {
			return nil, nil
		}
		return c.lifetime, nil
	})
	if lifetime == nil {
		return none, err
	}
	select {
	case <-changed:
	case <-lifetime.Done():
	case <-ctx.Done():
	}
	return none, nil
}

// hostWatchers are the watches that wait at a member, by set and node.
type hostWatchers struct {
	mu    sync.Mutex
	bySet map[string]map[string][]chan struct{}
}

func (w *hostWatchers) add(ref hostRef) (changed <-chan struct{}, stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.bySet[ref.Set] == nil {
		w.bySet[ref.Set] = map[string][]chan struct{}{}
	}
	own := make(chan struct{})
	w.bySet[ref.Set][ref.Node] = append(w.bySet[ref.Set][ref.Node], own)
	return own, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.keep(ref, slices.DeleteFunc(w.bySet[ref.Set][ref.Node], func(other chan struct{}) bool { return other == own }))
	}
}

// keep replaces the watches of a node. The caller holds the lock.
func (w *hostWatchers) keep(ref hostRef, watches []chan struct{}) {
	if len(watches) > 0 {
		w.bySet[ref.Set][ref.Node] = watches
		return
	}
	delete(w.bySet[ref.Set], ref.Node)
	if len(w.bySet[ref.Set]) == 0 {
		delete(w.bySet, ref.Set)
	}
}

// wake ends the watches of some nodes. A ref without a node stands for all of its set's.
func (w *hostWatchers) wake(refs map[hostRef]struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	wakeNode := func(ref hostRef) {
		for _, changed := range w.bySet[ref.Set][ref.Node] {
			close(changed)
		}
		w.keep(ref, nil)
	}
	for ref := range refs {
		if ref.Node != "" {
			wakeNode(ref)
			continue
		}
		for node := range w.bySet[ref.Set] {
			wakeNode(hostRef{ref.Set, node})
		}
	}
}
