package balancer

import (
	"hash/maphash"
	"time"

	"github.com/portd/portd/api"
)

// backends stands for those of a service. They are derived again for each call,
// as a thousand services on a thousand nodes have a million.
type backends struct {
	nodes   *listing[api.Standing]
	servers *listing[api.Server]
	// digest tells them from others.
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

// deriver follows the backends of one name.
type deriver struct {
	service *api.Service
	// changedAt is when the service was first seen as it is.
	changedAt time.Time
	last      *backends
}

// derive returns nil until the nodes and servers have been read after the
// service was. Whoever adds a node and then a service finds it in the first ensure.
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
	if d.last == nil || !d.last.nodes.changed.Equal(next.nodes.changed) || !d.last.servers.changed.Equal(next.servers.changed) {
		next.digest = digestOf(next.of(service))
		d.last = next
	}
	return d.last
}
