package balancer

import (
	"context"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/wakeup"
)

// setFeed is the feed of a set's servers. It runs for as long as a worker follows it.
type setFeed struct {
	*feed[api.Server]
	stop      context.CancelFunc
	followers map[*worker]bool
}

// setsOf returns the sets whose servers matter to a service: its own first, and then
// the former ones on which it may still have flows.
func (b *balancer) setsOf(service *api.Service) (sets []string) {
	if service.Set != "" {
		sets = append(sets, service.Set)
	}
	if b.flows != nil {
		for _, set := range b.flows.SetsWithFlows(service.Name) {
			if set != service.Set {
				sets = append(sets, set)
			}
		}
	}
	return sets
}

// follow has the worker woken by changes to the servers of just these sets, and returns their feeds.
func (w *worker) follow(ctx context.Context, sets []string) (feeds []*feed[api.Server]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, set := range w.followed {
		if !slices.Contains(sets, set) {
			w.unfollow(set)
		}
	}
	w.followed = sets
	for _, set := range sets {
		if w.sets[set] == nil {
			w.sets[set] = w.startFeed(ctx, set)
		}
		w.sets[set].followers[w] = true
		feeds = append(feeds, w.sets[set].feed)
	}
	return feeds
}

func (w *worker) unfollow(set string) {
	servers := w.sets[set]
	delete(servers.followers, w)
	if len(servers.followers) == 0 {
		servers.stop()
		delete(w.sets, set)
	}
}

func (b *balancer) startFeed(ctx context.Context, set string) *setFeed {
	ctx, stop := context.WithCancel(ctx)
	servers := &setFeed{feed: newServerFeed(b.Client, set), stop: stop, followers: map[*worker]bool{}}
	wakeFollowers := func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for w := range servers.followers {
			wakeup.Send(w.woken)
		}
	}
	b.running.Go(func() { servers.watch(ctx, b.warn, wakeFollowers) })
	return servers
}
