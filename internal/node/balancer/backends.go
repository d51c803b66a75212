package balancer

import (
	"hash/maphash"
	"time"

	"github.com/portd/portd/api"
)

// backends has the inputs from which a service's backends are derived. They are derived again
// for each call rather than stored, as a thousand services on a thousand nodes have a million.
type backends struct {
	nodes   *listing[api.Standing]
	servers *listing[api.Server]
	// digest is a hash of the derived backends, to detect a change.
	digest uint64
}

var (
	digestSeed = maphash.MakeSeed()
	noServers  = &listing[api.Server]{}
)

func (b *backends) of(service *api.Service) []api.Backend {
	return service.BackendsAmong(b.nodes.items, b.servers.items)
}

func digestOf(list []api.Backend) uint64 {
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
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
		next.digest = digestOf(next.of(service))
		d.last = next
	}
	return d.last
}
