package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/portd/portd/api"
)

// leastServersSampled is enough for a sample to find backends in a set of which few servers are up.
const leastServersSampled = 1000

// Sample returns a service with at most limit of its backends, and fewer only if it has no more.
// Of a large set it reads one page of servers, if that settles the answer.
// The version is that of the list of services, as there is no digest of all backends.
func (s *Services) Sample(ctx context.Context, name string, limit int) (api.Service, error) {
	stored, err := s.stored(ctx, name)
	if err != nil {
		return api.Service{}, err
	}
	service := show(stored)
	d, settled, err := s.deriveFromFirstServers(ctx, &service, limit)
	if err == nil && !settled {
		d, err = s.derive(ctx, &service)
	}
	service.Status.Backends, service.Status.BackendsSilent = d.backends[:min(limit, len(d.backends))], d.silent
	if d.silent {
		service.Events = withSilence(service.Events, time.Now())
	}
	return service, err
}

// deriveFromFirstServers reads one page of the servers of the service's set. Without a set it settles nothing.
func (s *Services) deriveFromFirstServers(ctx context.Context, service *api.Service, limit int) (d derived, settled bool, _ error) {
	if service.Set == "" {
		return d, false, nil
	}
	first, err := s.sets.ServerPorts(ctx, service.Set, api.Page{Limit: max(leastServersSampled, 2*limit)})
	if err != nil && !errors.Is(err, api.ErrNotFound) { // the set need not exist yet
		return d, false, err
	}
	nodes, err := readAll(func(page api.Page) (api.List[api.Standing], error) { return s.nodes.Standings(ctx, page) })
	if err != nil {
		return d, false, err
	}
	d, settled = deriveFromPage(service, nodes, first, limit)
	return d, settled, nil
}

// deriveFromPage is settled if the page has all servers, or has limit backends while no other servers could make those silent.
func deriveFromPage(service *api.Service, nodes []api.Standing, first api.List[api.Server], limit int) (d derived, settled bool) {
	d = derived{backends: service.BackendsAmong(nodes, first.Items), silent: service.BackendsSilent(nodes, first.Items)}
	return d, first.Next == "" || len(d.backends) >= limit && !mayBeSilent(service, nodes, first.Items)
}

// mayBeSilent assumes the worst of the servers that have not been read: that each node which has lapsed has one.
func mayBeSilent(service *api.Service, nodes []api.Standing, read []api.Server) bool {
	servers := slices.Clone(read)
	for _, node := range nodes {
		if node.LapsedFor(service.Set) {
			servers = append(servers, api.Server{Set: service.Set, Node: node.Node, State: api.ServerReady})
		}
	}
	return service.BackendsSilent(nodes, servers)
}
