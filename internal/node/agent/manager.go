package agent

import (
	"context"
	"sync"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/wakeup"
)

// serverManager runs a goroutine for each server that has a lease, a directory or a cgroup, and
// tells it what the cluster says of it.
type serverManager struct {
	*agent
	servers  map[string]*server
	finished chan *server
	running  sync.WaitGroup

	// leases and views are the latest lists of the set's leases and servers on the node.
	leases map[string]api.Lease
	views  map[string]api.Server
}

// run manages the servers until ctx ends. inherited names those that an earlier agent left.
func (m *serverManager) run(ctx context.Context, inherited []string) {
	leaseLists, viewLists := make(chan map[string]api.Lease), make(chan map[string]api.Server)
	setExists := make(chan struct{}, 1)
	m.running.Go(func() { m.watchLeases(ctx, leaseLists) })
	m.running.Go(func() { m.watchServers(ctx, viewLists, setExists) })
	for {
		select {
		case <-ctx.Done():
			return
		case m.leases = <-leaseLists:
			for _, s := range m.servers {
				s.updateLease(m.leases)
			}
			for _, name := range inherited {
				m.add(ctx, name)
			}
			inherited = nil
			for name := range m.leases {
				m.add(ctx, name)
				wakeup.Send(setExists)
			}
		case m.views = <-viewLists:
			for _, s := range m.servers {
				s.updateView(m.views)
			}
		case s := <-m.finished:
			delete(m.servers, s.name)
			// A lease that was withdrawn before the server had its node may be granted again.
			if _, held := m.leases[s.name]; held && s.lost() {
				m.add(ctx, s.name)
			}
		}
	}
}

func (m *serverManager) add(ctx context.Context, name string) {
	if m.servers[name] != nil {
		return
	}
	s := newServer(ctx, m.agent, name)
	s.updateLease(m.leases)
	s.updateView(m.views)
	m.servers[name] = s
	m.running.Go(func() {
		s.run(ctx)
		select {
		case m.finished <- s:
		case <-ctx.Done():
		}
	})
}
