package nginx

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/portd/portd/api"
)

// site is a service as nginx can serve it.
type site struct {
	UID   string     `json:"uid"`
	Ports []sitePort `json:"ports"`
	// Allowed, unless it is empty, has the only clients that are let in.
	Allowed []netip.Prefix `json:"allowed,omitempty"`
	Sticky  bool           `json:"sticky,omitzero"`
}

type sitePort struct {
	Listener listener         `json:"listener"`
	Backends []netip.AddrPort `json:"backends"`
}

// siteOf returns what can be served of a service, and an error for what cannot.
func (p *Provider) siteOf(ctx context.Context, service api.Service) (site, error) {
	s := site{UID: service.UID, Sticky: service.SessionAffinity == api.AffinityClientIP}
	for _, text := range service.LoadBalancerSourceRanges {
		allowed, err := netip.ParsePrefix(text)
		if err != nil {
			return s, fmt.Errorf("loadBalancerSourceRanges: %w", err)
		}
		s.Allowed = append(s.Allowed, allowed.Masked())
	}
	ip := p.Bind
	if service.LoadBalancerIP != "" {
		var err error
		if ip, err = netip.ParseAddr(service.LoadBalancerIP); err != nil || ip.Zone() != "" || ip.IsUnspecified() || ip.IsMulticast() {
			return s, fmt.Errorf("loadBalancerIP %.64q is not the address of a machine", service.LoadBalancerIP)
		}
	}

	backends, problems := p.backendsOf(ctx, service)
	for _, port := range service.Ports {
		if port.Protocol != api.TCP && port.Protocol != api.UDP {
			problems = append(problems, fmt.Errorf("nginx cannot serve %d/%s; the nftables provider can", port.Port, port.Protocol))
			continue
		}
		listeners, targets := listenersOf(ip, port), backends[servicePort{port.Protocol, port.Port}]
		for _, l := range listeners {
			if slices.ContainsFunc(targets, l.receives) {
				problems = append(problems, fmt.Errorf("%v is a backend of itself", l))
				targets = slices.DeleteFunc(targets, l.receives)
			}
		}
		for _, l := range listeners {
			s.Ports = append(s.Ports, sitePort{l, targets})
		}
	}
	return s, errors.Join(problems...)
}

// listenersOf returns the sockets of a port. For :: each family gets its own,
// because a reload cannot make an open IPv6 socket take IPv4 too.
func listenersOf(ip netip.Addr, port api.ServicePort) []listener {
	listeners := []listener{{port.Protocol, netip.AddrPortFrom(ip, uint16(port.Port))}}
	if ip == netip.IPv6Unspecified() {
		listeners = append(listeners, listener{port.Protocol, netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(port.Port))})
	}
	return listeners
}

type servicePort struct {
	protocol api.Protocol
	number   int
}

// backendsOf resolves host names itself, as nginx would refuse a whole configuration for one that fails.
func (p *Provider) backendsOf(ctx context.Context, service api.Service) (map[servicePort][]netip.AddrPort, []error) {
	var problems []error
	backends := map[servicePort][]netip.AddrPort{}
	for i, found := range p.resolver.Resolve(ctx, service.Status.Backends) {
		backend := service.Status.Backends[i]
		if found.Err != nil {
			problems = append(problems, fmt.Errorf("node %s is left out: %w", backend.Node, found.Err))
			continue
		}
		for _, port := range backend.Ports {
			key := servicePort{port.Protocol, port.ServicePort}
			backends[key] = append(backends[key], netip.AddrPortFrom(found.IPs[0], uint16(port.Port)))
		}
	}
	return backends, problems
}
