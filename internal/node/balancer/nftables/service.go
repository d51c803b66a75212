package nftables

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/portd/portd/api"
)

// routesOf returns a service's address, the routes that can be made for it, and an error for what is left out.
// The routes are nil if it cannot tell what they should be.
func (p *Provider) routesOf(ctx context.Context, service api.Service) (ip netip.Addr, _ map[listener]*route, err error) {
	common := route{
		service: shortName(service.Name), uid: plainText(service.UID, maxUIDBytes),
		sticky: service.SessionAffinity == api.AffinityClientIP, leased: service.Set != "",
	}
	for _, text := range service.LoadBalancerSourceRanges {
		allowed, err := netip.ParsePrefix(text)
		if err != nil {
			return ip, nil, fmt.Errorf("loadBalancerSourceRanges: %w", err)
		}
		common.allowed = append(common.allowed, allowed.Masked())
	}
	ip = p.Bind
	if service.LoadBalancerIP != "" {
		ip, err = netip.ParseAddr(service.LoadBalancerIP)
		if err != nil || ip.Zone() != "" || ip.IsUnspecified() || ip.IsMulticast() {
			return ip, nil, fmt.Errorf("loadBalancerIP %.64q is not the address of a machine", service.LoadBalancerIP)
		}
	}
	fronts, err := addressesFor(ip)
	if err != nil {
		return ip, nil, err
	}

	routes := map[listener]*route{}
	for _, front := range fronts {
		for _, port := range service.Ports {
			r := common
			r.targets = map[netip.AddrPort]holder{}
			routes[listener{protocols[port.Protocol], netip.AddrPortFrom(front, uint16(port.Port))}] = &r
		}
	}
	problems, set := []error{checkForwarding(ip)}, recordedSet(service.Set)
	for i, found := range p.resolver.Resolve(ctx, service.Status.Backends) {
		backend, err := service.Status.Backends[i], found.Err
		if err == nil {
			err = addBackend(routes, fronts, set, backend, found.IPs)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("node %s is left out: %w", backend.Node, err))
		}
	}
	return ip, routes, errors.Join(problems...)
}

// addBackend adds a backend to the routes at each of the service's addresses from which it can be reached.
func addBackend(routes map[listener]*route, fronts []netip.Addr, set string, backend api.Backend, ips []netip.Addr) (err error) {
	reached := false
	for _, front := range fronts {
		i := slices.IndexFunc(ips, func(ip netip.Addr) bool { return canTranslate(front, ip) })
		if i < 0 {
			continue
		}
		reached = true
		for _, port := range backend.Ports {
			l := listener{protocols[port.Protocol], netip.AddrPortFrom(front, uint16(port.ServicePort))}
			r, target := routes[l], netip.AddrPortFrom(ips[i], uint16(port.Port))
			switch {
			case target == l.at:
				err = fmt.Errorf("%v is a backend of itself", l)
			case r != nil && r.targets[target] == "":
				r.backends = append(r.backends, target)
				r.targets[target] = holderOf(set, backend, port)
			}
		}
	}
	if !reached {
		return fmt.Errorf("the kernel cannot forward from %v to %s; both must be IPv4 or both IPv6, and no packet passes between loopback and another machine", fronts[0], backend.Address)
	}
	return err
}

func canTranslate(from, to netip.Addr) bool {
	switch {
	case from.Is4() != to.Is4():
		return false
	case from.IsLoopback():
		return to.IsLoopback() || checkAddress(to) == nil
	default:
		// The kernel drops a packet from another machine that is translated to loopback.
		return !to.IsLoopback()
	}
}
