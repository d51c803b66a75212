package nftables

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/balancer/resolve"
	"github.com/portd/portd/internal/portdtest"
)

// scriptFor returns the script that would create a service's rules. Nothing runs it.
func scriptFor(t *testing.T, change func(*api.Service)) string {
	t.Helper()
	service := api.Service{Name: "web", UID: "1", Set: "lobby", Ports: []api.ServicePort{{Protocol: api.UDP, Port: 80}}}
	service.Status.Backends = []api.Backend{{
		Node: "n1", Server: "lobby-1", Address: "198.51.100.2", Ports: []api.BackendPort{{Protocol: api.UDP, Port: 7000, ServicePort: 80}},
	}}
	change(&service)
	p := Provider{Config: Config{Bind: netip.MustParseAddr("192.0.2.1")}, resolver: resolve.New()}
	p.resolver.Lookup = func(context.Context, string, string) ([]netip.Addr, error) { return nil, &net.DNSError{} }
	_, routes, _ := p.routesOf(t.Context(), service)
	s := script{table: tableName(service.LoadBalancerClass)}
	for l, r := range routes {
		s.writeRoute(l, nil, r)
	}
	return s.text.String()
}

// portd refuses most of these itself. The provider does not count on that.
func TestNoTextBecomesARule(t *testing.T) {
	portdtest.Contains(t, scriptFor(t, func(*api.Service) {}), `comment "web 1"`, `/lobby"`, "198.51.100.2 . 7000")

	const text = "x\" }; $a\nflush ruleset #"
	for name, change := range map[string]func(*api.Service){
		"class":        func(s *api.Service) { s.LoadBalancerClass = text },
		"name":         func(s *api.Service) { s.Name = text },
		"uid":          func(s *api.Service) { s.UID = text },
		"set":          func(s *api.Service) { s.Set = text },
		"port name":    func(s *api.Service) { s.Ports[0].Name = text },
		"protocol":     func(s *api.Service) { s.Ports[0].Protocol = text },
		"annotation":   func(s *api.Service) { s.Annotations = map[string]string{text: text} },
		"source range": func(s *api.Service) { s.LoadBalancerSourceRanges = []string{"::1%" + text + "/128"} },
		"ip":           func(s *api.Service) { s.LoadBalancerIP = "::1%" + text },
		"node":         func(s *api.Service) { s.Status.Backends[0].Node = text },
		"server":       func(s *api.Service) { s.Status.Backends[0].Server = text },
		"address":      func(s *api.Service) { s.Status.Backends[0].Address = text },
		"zone": func(s *api.Service) {
			s.LoadBalancerIP, s.Status.Backends[0].Address = "2001:db8::1", "2001:db8::2%"+text
		},
	} {
		written := scriptFor(t, change)
		for _, part := range []string{`x"`, "$", "#", "flush ruleset"} {
			if strings.Contains(written, part) {
				t.Errorf("the %s put %q into the script:\n%s", name, part, written)
			}
		}
	}
}

func TestNoCommentIsLongerThanTheKernelAllows(t *testing.T) {
	for length := 1; length <= api.MaxNameBytes; length++ {
		name := strings.Repeat("x", length)
		written := scriptFor(t, func(s *api.Service) { s.Name, s.UID, s.Set = name, name, name })
		parts := strings.Split(written, `"`)
		portdtest.Equal(t, "the number of comments", len(parts)/2, 2)
		if longest := max(len(parts[1]), len(parts[3])); longest > 128 {
			t.Fatalf("names of %d bytes make a comment of %d", length, longest)
		}
	}
}
