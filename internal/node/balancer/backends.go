package balancer

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/portd/portd/api"
)

// backends has the inputs from which a service's backends are derived. They are derived again
// for each call rather than stored, as a thousand services on a thousand nodes have a million.
type backends struct {
	nodes   *listing[api.Standing]
	servers *listing[api.Server]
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

func (b *backends) runningOf(service *api.Service) []api.Backend {
	return service.RunningAmong(b.nodes.items, b.servers.items)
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
func (d *deriver) derive(service *api.Service, nodes *feed[api.Standing], servers *feed[api.Server]) *backends {
	if d.service == nil || !sameSpec(d.service, service) || d.service.Set != service.Set {
		d.changedAt, d.last = time.Now(), nil
	}
	d.service = service
	next := &backends{nodes: nodes.since(d.changedAt)}
	if service.Set == "" {
		next.servers = noServers
	} else if servers != nil {
		next.servers = servers.since(d.changedAt)
	}
	if next.nodes == nil || next.servers == nil {
		return nil
	}
	if d.last == nil || !d.last.nodes.unchangedSince.Equal(next.nodes.unchangedSince) || !d.last.servers.unchangedSince.Equal(next.servers.unchangedSince) {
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
