package balancer

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
)

// backends has the inputs from which a service's backends are derived. They are derived again
// for each call rather than stored, as a thousand services on a thousand nodes have a million.
type backends struct {
	nodes *listing[api.Standing]
	// servers are those of the service's set. sets has the same, and those of its former sets.
	servers *listing[api.Server]
	sets    []*listing[api.Server]
	// eligible is a hash of the derived backends, to detect a change. digest is one of all that
	// the provider is told, which for a [FlowKeeper] includes what still runs.
	eligible, digest uint64
	// silent says that nodes whose heartbeats have lapsed are kept.
	silent bool
	// stopping says that a stopped server may be waiting for the balancer to drop it.
	stopping bool
}

var (
	digestSeed = maphash.MakeSeed()
	noServers  = &listing[api.Server]{}
)

func (b *backends) of(service *api.Service) []api.Backend {
	return service.BackendsAmong(b.nodes.items, b.servers.items)
}

// runningOf names all that can still have clients, eligible or not: the nodes on which the
// service holds ports, and the servers that have not exited and whose nodes exist.
func (b *backends) runningOf(service *api.Service) (running []api.Backend) {
	if service.HoldsNodePorts() {
		for _, node := range b.nodes.items {
			running = append(running, api.Backend{Node: node.Node})
		}
	}
	byName := func(node api.Standing, name string) int { return strings.Compare(node.Node, name) }
	for _, servers := range b.sets {
		for i := range servers.items {
			server := &servers.items[i]
			if _, exists := slices.BinarySearchFunc(b.nodes.items, server.Node, byName); exists {
				running = append(running, api.Backend{Node: server.Node, Server: server.Name})
			}
		}
	}
	return running
}

// sameInputs reports whether both have the same nodes and servers.
func (b *backends) sameInputs(other *backends) bool {
	sameServers := func(x, y *listing[api.Server]) bool { return x.unchangedSince.Equal(y.unchangedSince) }
	return b.nodes.unchangedSince.Equal(other.nodes.unchangedSince) && slices.EqualFunc(b.sets, other.sets, sameServers)
}

// digestOf returns a hash of a list, and of an earlier hash.
func digestOf(earlier uint64, list []api.Backend) uint64 {
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
	maphash.WriteComparable(&hash, earlier)
	for _, backend := range list {
		maphash.WriteComparable(&hash, [...]string{backend.Node, backend.Server, backend.Address})
		for _, port := range backend.Ports {
			maphash.WriteComparable(&hash, port)
		}
	}
	return hash.Sum64()
}

// deriver tracks the backends of one service.
type deriver struct {
	// withRunning says that the provider is a [FlowKeeper].
	withRunning bool

	service *api.Service
	// changedAt is when the service's present spec was first seen.
	changedAt time.Time
	last      *backends
}

// derive returns nil until the nodes and servers have been read later than the service was. So
// a node that was added before a service is always in that service's first ensure.
// sets has the feeds of [balancer.setsOf].
func (d *deriver) derive(service *api.Service, nodes *feed[api.Standing], sets []*feed[api.Server]) *backends {
	if d.service == nil || !sameSpec(d.service, service) || d.service.Set != service.Set {
		d.changedAt, d.last = time.Now(), nil
	}
	d.service = service
	next := &backends{nodes: nodes.since(d.changedAt), servers: noServers}
	for _, servers := range sets {
		next.sets = append(next.sets, servers.since(d.changedAt))
	}
	if next.nodes == nil || slices.Contains(next.sets, nil) {
		return nil
	}
	if service.Set != "" {
		next.servers = next.sets[0]
	}
	if d.last == nil || !d.last.sameInputs(next) {
		next.eligible = digestOf(0, next.of(service))
		next.digest = next.eligible
		if d.withRunning {
			next.digest = digestOf(next.eligible, next.runningOf(service))
		}
		next.silent = service.BackendsSilent(next.nodes.items, next.servers.items)
		next.stopping = slices.ContainsFunc(next.servers.items, func(s api.Server) bool { return s.State.Ended() })
		d.last = next
	}
	return d.last
}
