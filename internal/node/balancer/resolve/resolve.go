// Package resolve looks up the addresses of backends, for the providers of portd balancer.
package resolve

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

// Address is what a backend's address stands for.
type Address struct {
	// IPs has at least one address, unless Err is set. They are in order, IPv4 first.
	IPs []netip.Addr
	Err error
	// at is when a name was looked up.
	at time.Time
}

// Resolver remembers its lookups. It is safe for concurrent use.
type Resolver struct {
	// Lookup may be replaced before the first use.
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)

	mu    sync.Mutex
	known map[string]Address
}

// New returns a resolver that asks the name servers of this machine.
func New() *Resolver {
	return &Resolver{Lookup: net.DefaultResolver.LookupNetIP, known: map[string]Address{}}
}

// Resolve returns an address for each backend.
func (r *Resolver) Resolve(ctx context.Context, backends []api.Backend) []Address {
	found := make([]Address, len(backends))
	var lookups errgroup.Group
	lookups.SetLimit(lookupsAtOnce)
	for i, backend := range backends {
		if ip, err := netip.ParseAddr(backend.Address); err == nil {
			found[i].IPs = []netip.Addr{plain(ip)}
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

func (r *Resolver) resolveName(ctx context.Context, name string) Address {
	r.mu.Lock()
	last, known := r.known[name]
	r.mu.Unlock()
	if known && time.Since(last.at) < reuseFor {
		return last
	}

	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, err := r.Lookup(ctx, "ip", name)
	found := Address{Err: err, at: time.Now()}
	failure, ok := errors.AsType[*net.DNSError](err)
	if err == nil {
		for _, ip := range ips {
			found.IPs = append(found.IPs, plain(ip))
		}
		slices.SortFunc(found.IPs, netip.Addr.Compare)
	} else if len(last.IPs) > 0 && (!ok || !failure.IsNotFound) {
		found.IPs, found.Err = last.IPs, nil
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if !known {
		maps.DeleteFunc(r.known, func(_ string, a Address) bool { return found.at.Sub(a.at) > rememberFor })
	}
	r.known[name] = found
	return found
}

// plain drops the zone, which is the one part of an address that can hold any text.
func plain(ip netip.Addr) netip.Addr { return ip.Unmap().WithZone("") }
