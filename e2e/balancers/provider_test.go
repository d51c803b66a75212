package balancers

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/balancer/nginx"
	"github.com/portd/portd/internal/portdtest"
)

func open(t *testing.T, program, dir string) *nginx.Provider {
	t.Helper()
	return must(nginx.Open(nginx.Config{Program: program, Dir: dir, Bind: netip.MustParseAddr(front), Log: slog.New(slog.DiscardHandler)}))(t)
}

// provide returns an nginx provider without a balancer. Each test of a configuration first runs a script, in its directory.
func provide(t *testing.T, beforeTest string) *nginx.Provider {
	t.Helper()
	program := filepath.Join(t.TempDir(), "nginx")
	script := fmt.Sprintf("#!/bin/sh\nif [ \"$1\" = -t ]; then\necho >>tests\n%s\nfi\nexec %s \"$@\"\n", beforeTest, needNginx(t))
	// Written here, the file could be open in another test's child, and too busy to run.
	portdtest.Command{Program: "sh", Args: []string{"-c", `printf %s "$1" >"$0" && chmod +x "$0"`, program, script}}.Start(t).Wait()
	p := open(t, program, t.TempDir())
	t.Cleanup(func() { portdtest.NoError(t, p.Close()) })
	return p
}

func read(t *testing.T, p *nginx.Provider, file string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(p.Dir, file)))(t))
}

// serviceOn returns a service whose backends listen at the port after its own.
func serviceOn(name string, port int, addresses ...string) api.Service {
	service := api.Service{Name: name, UID: name, Ports: both(port, port+1)}
	var nodes []api.Standing
	for i, address := range addresses {
		nodes = append(nodes, api.Standing{Node: fmt.Sprint("n", i), Address: address, Ready: true})
	}
	service.Status.Backends = service.BackendsAmong(nodes, nil)
	return service
}

func TestSourceRangesAndAffinity(t *testing.T) {
	t.Parallel()
	p, port := provide(t, ""), portdtest.ReservePort(t)
	backend(t, "a", at("127.0.0.2", port+1))
	backend(t, "b", at("127.0.0.3", port+1))
	web, door := serviceOn("web", port, "127.0.0.2", "127.0.0.3"), at("127.0.0.9", port)
	web.LoadBalancerIP, web.LoadBalancerSourceRanges, web.SessionAffinity = "127.0.0.9", []string{"127.0.1.7/24"}, api.AffinityClientIP
	portdtest.Equal(t, "the ingress", must(p.Ensure(t.Context(), web))(t), []api.Ingress{{IP: "127.0.0.9"}})

	chosen := map[string]bool{}
	for i := 1; len(chosen) < 2 && i < 250; i++ {
		from := fmt.Sprint("127.0.1.", i)
		first := ask("tcp", from, door)
		awaitAnswers(t, "tcp", from, door, first)
		awaitAnswers(t, "udp", from, door, first)
		chosen[first] = true
	}
	portdtest.Equal(t, "the backends chosen", chosen, map[string]bool{"a": true, "b": true})
	portdtest.Equal(t, "the answers to a stranger", ask("tcp", "127.0.2.1", door)+" "+ask("udp", "127.0.2.1", door), "nobody nobody")
	portdtest.Equal(t, "the answer at --bind", ask("tcp", "127.0.1.1", at(front, port)), "closed")
}

func TestAUDPClientKeepsItsBackendOverAReload(t *testing.T) {
	t.Parallel()
	p, port := provide(t, ""), portdtest.ReservePort(t)
	backend(t, "a", at("127.0.0.2", port+1))
	backend(t, "b", at("127.0.0.3", port+1))
	must(p.Ensure(t.Context(), serviceOn("web", port, "127.0.0.2", "127.0.0.3")))(t)
	answers := map[net.Conn]string{}
	for range 16 {
		conn := must(dial("udp", front, at(front, port)))(t)
		t.Cleanup(func() { _ = conn.Close() })
		awaitEqual(t, "it is answered", true, func() bool {
			answers[conn] = askOn(conn)
			return answers[conn] != "nobody"
		})
	}
	must(p.Ensure(t.Context(), serviceOn("other", portdtest.ReservePort(t))))(t)
	for conn, want := range answers {
		awaitEqual(t, "the answer", want, func() string { return askOn(conn) })
	}
}

func TestWhatNginxCannotServeFailsAlone(t *testing.T) {
	t.Parallel()
	p, port := provide(t, `grep -q '"refused"' candidate.conf && echo 'nonsense;' >>candidate.conf`), portdtest.ReservePort(t)
	backend(t, "a", at(front, port+1))
	busy := portdtest.ReservePort(t)
	backend(t, "stranger", at(front, busy))
	sctp, foreign, loop := serviceOn("sctp", 1), serviceOn("foreign", port), serviceOn("loop", portdtest.ReservePort(t), front)
	sctp.Ports, foreign.LoadBalancerIP = []api.ServicePort{{Protocol: api.SCTP, Port: 2905}}, "192.0.2.1"
	loop.Status.Backends[0].Ports[0].Port--
	// A label this long is refused without asking a name server.
	partly := serviceOn("partly", portdtest.ReservePort(t), strings.Repeat("x", 70)+".invalid", "127.0.0.2")
	backend(t, "b", at("127.0.0.2", partly.Ports[0].NodePort))

	var together sync.WaitGroup
	for _, c := range []struct {
		service api.Service
		want    string
		ingress int
	}{
		{sctp, "cannot serve 2905/SCTP", 0},
		{serviceOn("busy", busy), "/UDP: address already in use", 0},
		{foreign, "cannot listen on 192.0.2.1", 0},
		{serviceOn("refused", portdtest.ReservePort(t)), `unknown directive "nonsense"`, 0},
		{loop, "a backend of itself", 1},
		{partly, "node n0 is left out", 1},
		{serviceOn("web", port, "localhost"), "", 1},
	} {
		together.Go(func() {
			if ingress, err := p.Ensure(t.Context(), c.service); len(ingress) != c.ingress || (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%s: got %v and %v, want %d ingress and %q", c.service.Name, ingress, err, c.ingress, c.want)
			}
		})
	}
	together.Wait()
	awaitBoth(t, at(front, port), "a")
	awaitBoth(t, at(front, partly.Ports[0].Port), "b")
	awaitBoth(t, at(front, busy), "stranger")
}

func TestAReloadThatCannotBindIsNoticed(t *testing.T) {
	t.Parallel()
	p := provide(t, `if grep -q '"late"' candidate.conf; then touch probed; until [ -e taken ]; do sleep 0.01; done; fi`)
	port, latePort := portdtest.ReservePort(t), portdtest.ReservePort(t)
	backend(t, "a", at("127.0.0.2", port+1))
	must(p.Ensure(t.Context(), serviceOn("web", port, "127.0.0.2")))(t)
	good, failure := read(t, p, "nginx.conf"), make(chan error, 1)

	go func() { failure <- portdtest.ErrorOf(p.Ensure(t.Context(), serviceOn("late", latePort))) }()
	portdtest.Eventually(t, func() error { return portdtest.ErrorOf(os.Stat(filepath.Join(p.Dir, "probed"))) })
	backend(t, "stranger", at(front, latePort))
	portdtest.NoError(t, os.WriteFile(filepath.Join(p.Dir, "taken"), nil, 0o600))

	portdtest.Fails(t, <-failure, nil, "Address already in use")
	portdtest.Equal(t, "the configuration", read(t, p, "nginx.conf"), good)
	awaitBoth(t, at(front, port), "a")
}

func TestChangesShareReloads(t *testing.T) {
	t.Parallel()
	p, port := provide(t, ""), portdtest.ReservePort(t)
	backend(t, "a", at("127.0.0.2", port+1))
	const services = 200
	ensureAll := func() (reloads int) {
		before := len(read(t, p, "tests"))
		var together sync.WaitGroup
		for i := range services {
			together.Go(func() {
				service := serviceOn(fmt.Sprint("s", i), port, "127.0.0.2")
				service.Ports, service.LoadBalancerIP = service.Ports[:1], fmt.Sprint("127.0.3.", i+1)
				if _, err := p.Ensure(t.Context(), service); err != nil {
					t.Error(err)
				}
			})
		}
		together.Wait()
		return len(read(t, p, "tests")) - before
	}
	if reloads := ensureAll(); reloads > services/10 {
		t.Errorf("%d services took %d reloads", services, reloads)
	}
	for i := range services {
		portdtest.Equal(t, "the answer", ask("tcp", front, at(fmt.Sprint("127.0.3.", i+1), port)), "a")
	}
	portdtest.Equal(t, "the reloads of a resync", ensureAll(), 0)

	good := read(t, p, "nginx.conf")
	portdtest.NoError(t, os.WriteFile(filepath.Join(p.Dir, "nginx.conf"), []byte("edited"), 0o600))
	portdtest.Equal(t, "the reloads of a resync after an edit", ensureAll(), 1)
	portdtest.Equal(t, "the configuration", read(t, p, "nginx.conf"), good)
}
