package nginx

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
)

const (
	lookupTimeout = 5 * time.Second
	lookupsAtOnce = 16
	// reuseFor is how long a lookup is cached: long enough for all the services that one change
	// affects, and shorter than the pause before a retry.
	reuseFor = 3 * time.Second
	// rememberFor is how long the last address is used while the name server does not answer.
	rememberFor = 24 * time.Hour
)

// address is what a backend's address stands for.
type address struct {
	ip  netip.Addr
	err error
	// at is when a name was looked up.
	at time.Time
}

type resolver struct {
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)

	mu    sync.Mutex
	known map[string]address
}

func newResolver() *resolver {
	return &resolver{lookup: net.DefaultResolver.LookupNetIP, known: map[string]address{}}
}

// resolve returns an address for each backend.
func (r *resolver) resolve(ctx context.Context, backends []api.Backend) []address {
	found := make([]address, len(backends))
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for i, backend := range backends {
		if ip, err := netip.ParseAddr(backend.Address); err == nil {
			found[i].ip = plain(ip)
			continue
		}
		lookups.Go(func() error {
			found[i] = r.resolveName(ctx, backend.Address)
			return nil
		})
	}
	_ = lookups.Wait() // each address has its own error
	return found
}

func (r *resolver) resolveName(ctx context.Context, name string) address {
	r.mu.Lock()
	last, known := r.known[name]
	r.mu.Unlock()
	if known && time.Since(last.at) < reuseFor {
		return last
	}

	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, err := r.lookup(ctx, "ip", name)
	found := address{err: err, at: time.Now()}
	failure, ok := errors.AsType[*net.DNSError](err)
	if err == nil {
		// The least is an IPv4 address if there is one, and the same whatever their order.
		found.ip = plain(slices.MinFunc(ips, func(a, b netip.Addr) int { return plain(a).Compare(plain(b)) }))
	} else if last.ip.IsValid() && (!ok || !failure.IsNotFound) {
		found.ip, found.err = last.ip, nil
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if !known {
		maps.DeleteFunc(r.known, func(_ string, a address) bool { return found.at.Sub(a.at) > rememberFor })
	}
	r.known[name] = found
	return found
}

// plain drops the zone, which is the one part of an address that can hold any text.
func plain(ip netip.Addr) netip.Addr { return ip.Unmap().WithZone("") }
