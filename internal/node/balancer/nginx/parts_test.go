package nginx

import (
	"context"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/balancer/resolve"
	"github.com/portd/portd/internal/portdtest"
)

// portd refuses most of these itself. The provider does not count on that.
func TestNoTextReachesADirective(t *testing.T) {
	const evil = "x;}\nevil on; #"
	for name, change := range map[string]func(*api.Service){
		"name":         func(s *api.Service) { s.Name = evil },
		"uid":          func(s *api.Service) { s.UID = evil },
		"port name":    func(s *api.Service) { s.Ports[0].Name = evil },
		"protocol":     func(s *api.Service) { s.Ports[0].Protocol = evil },
		"label":        func(s *api.Service) { s.Labels = api.Labels{evil: evil} },
		"annotation":   func(s *api.Service) { s.Annotations = map[string]string{evil: evil} },
		"source range": func(s *api.Service) { s.LoadBalancerSourceRanges = []string{"::1%" + evil + "/128"} },
		"ip":           func(s *api.Service) { s.LoadBalancerIP = "::1%" + evil },
		"node":         func(s *api.Service) { s.Status.Backends[0].Node = evil },
		"address":      func(s *api.Service) { s.Status.Backends[0].Address = evil },
		"zone":         func(s *api.Service) { s.Status.Backends[0].Address = "::1%" + evil },
	} {
		service := api.Service{Name: "web", Ports: []api.ServicePort{{Protocol: api.TCP, Port: 80, NodePort: 30080}}}
		service.Status.Backends = service.BackendsAmong([]api.Standing{{Node: "n1", Address: "127.0.0.2", Ready: true}}, nil)
		change(&service)
		p := Provider{Config: Config{Bind: netip.MustParseAddr("127.0.0.1")}, resolver: resolve.New()}
		p.resolver.Lookup = func(context.Context, string, string) ([]netip.Addr, error) { return nil, &net.DNSError{} }
		made, _ := p.siteOf(t.Context(), service)
		s := state{Sites: map[string]site{service.Name: made}}
		s.Owners, _ = assignListeners(s.Sites, nil, func(listener) error { return nil })
		for line := range strings.Lines(string(render("", DefaultDrain, s))) {
			if strings.Contains(line, "evil") && !strings.HasPrefix(line, "\t# ") {
				t.Errorf("the %s made the line %q", name, line)
			}
		}
	}
}

func TestAListenerStaysWithItsSite(t *testing.T) {
	on := func(text string) (l listener) {
		portdtest.NoError(t, l.UnmarshalText([]byte(text)))
		return l
	}
	sites := map[string]site{}
	for name, at := range map[string]string{
		"a": "127.0.0.1:80/TCP", "b": "127.0.0.1:80/TCP", "c": "0.0.0.0:80/TCP", "d": "127.0.0.1:80/UDP", "e": "127.0.0.2:80/TCP", "f": "[::]:80/TCP",
	} {
		sites[name] = site{Ports: []sitePort{{Listener: on(at)}}}
	}
	owners, problems := assignListeners(sites, map[listener]string{on("127.0.0.1:80/TCP"): "b"}, func(listener) error { return nil })
	portdtest.Equal(t, "the number of listeners", len(owners), 4)
	portdtest.Equal(t, "the number of losers", len(problems), 2)
	for _, loser := range []string{"a", "c"} {
		portdtest.Fails(t, problems[loser][0], nil, "the service b has it")
	}
}

func TestFindModule(t *testing.T) {
	prefix := t.TempDir()
	path := filepath.Join(prefix, "modules", streamModule)
	portdtest.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
	portdtest.NoError(t, os.WriteFile(path, nil, 0o600))
	for options, want := range map[string]string{
		"--prefix=/nowhere --with-stream --with-stream_ssl_module":                     "",
		"--with-stream_ssl_module --with-stream=dynamic --prefix=" + prefix:            path,
		"--prefix=/nowhere --with-stream=dynamic --modules-path=" + filepath.Dir(path): path,
	} {
		portdtest.Equal(t, options, portdtest.Must(findModule("configure arguments: "+options+"\n"))(t), want)
	}
	portdtest.Fails(t, portdtest.ErrorOf(findModule("--prefix=/nowhere")), os.ErrNotExist, "libnginx-mod-stream")
}
