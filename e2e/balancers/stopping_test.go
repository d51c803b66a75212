package balancers

import (
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/balancer"
	"github.com/portd/portd/internal/portdtest"
)

// startLobby makes a set of servers that are Starting, whose stops wait longer than any test.
func (f fleet) startLobby(replicas int) []api.Server {
	f.t.Helper()
	must(f.PutSet(f.t.Context(), api.Set{
		Name: "lobby", Replicas: &replicas, StopDelay: new(api.Duration(10 * time.Minute)), Template: &api.Template{Ports: []api.Port{{Protocol: api.UDP}}},
	}))(f.t)
	return f.awaitServers("lobby", api.ServerStarting, replicas)
}

func lobbyAt(name string, port int) api.Service {
	return api.Service{Name: name, Set: "lobby", Ports: []api.ServicePort{{Protocol: api.UDP, Port: port}}}
}

func (f fleet) isStopping(server api.Server) bool {
	f.t.Helper()
	filter := api.LeaseFilter{Node: server.Node, ID: api.SetPrefix + server.Set + "/" + server.Name}
	return must(f.LeasePage(f.t.Context(), filter, api.Page{}))(f.t).Items[0].Stopping
}

func (f fleet) awaitStopping(server api.Server) {
	f.t.Helper()
	awaitEqual(f.t, "whether the lease of "+server.Name+" is stopping", true, func() bool { return f.isStopping(server) })
}

func TestAStopWaitsForEachBalancer(t *testing.T) {
	r := serve(t).record(balancer.Config{})
	r.node("n1", `{"address":"10.0.0.1"}`)
	r.put(lobbyAt("web", 80))
	servers := r.startLobby(6)
	for _, server := range servers[:3] {
		r.setState(server, api.ServerReady)
	}
	awaitEqual(t, "the backends", "n1 n1 n1", func() string { return r.nodesOf("web") })
	// A server that was never a backend does not wait, so its stop shows that earlier ones have been judged.
	neverReady := servers[3:]
	wantWaiting := func(server api.Server) {
		t.Helper()
		r.setState(neverReady[0], api.ServerShutdown)
		r.awaitStopping(neverReady[0])
		neverReady = neverReady[1:]
		portdtest.Equal(t, "whether a backend is stopping", r.isStopping(server), false)
	}

	r.during("update web", func() { r.setState(servers[0], api.ServerShutdown) }, func() { wantWaiting(servers[0]) })
	r.awaitStopping(servers[0])

	// No balancer runs for this class.
	unserved := lobbyAt("unserved", 81)
	unserved.LoadBalancerClass = "other"
	r.put(unserved)
	r.setState(servers[1], api.ServerShutdown)
	awaitEqual(t, "the backends", "n1", func() string { return r.nodesOf("web") })
	wantWaiting(servers[1])
	r.remove("unserved")
	r.awaitStopping(servers[1])

	r.stop()
	r.members[0].Kill()
	r.members[0].Restart()
	must(r.PatchSet(t.Context(), "lobby", []byte(`{"stopDelay":"1s"}`)))(t)
	before := time.Now()
	r.setState(servers[2], api.ServerShutdown)
	r.awaitStopping(servers[2])
	if waited := time.Since(before); waited < time.Second {
		t.Errorf("without a balancer, the stop came after %v, before stopDelay had passed", waited)
	}
}

func TestNginxSendsNothingToAServerThatIsToldToStop(t *testing.T) {
	f, port := serve(t), portdtest.ReservePort(t)
	f.nginx(nginxDir(t))
	hostPort := portdtest.ReservePort(t)
	for n := 2; n <= 5; n++ {
		f.node(fmt.Sprint("n", n), fmt.Sprintf(`{"address":"127.0.0.%d","ranges":{"default":"%d"}}`, n, hostPort))
	}
	f.put(lobbyAt("lobby", port))
	servers := f.startLobby(4)
	var names []string
	for _, server := range servers {
		backend(t, server.Name, at(server.Address, hostPort))
		f.setState(server, api.ServerReady)
		names = append(names, server.Name)
	}
	awaitAnswers(t, "udp", front, at(front, port), namesIn(names))
	var players []net.Conn
	for range 40 {
		conn := must(dial("udp", front, at(front, port)))(t)
		t.Cleanup(func() { _ = conn.Close() })
		players = append(players, conn)
	}
	exchangeAll(players)

	must(f.ScaleSet(t.Context(), "lobby", 1))(t)
	kept := f.awaitServers("lobby", api.ServerReady, 1)[0]
	stopped := slices.DeleteFunc(servers, func(s api.Server) bool { return s.Name == kept.Name })
	// An agent would now send SIGTERM.
	f.awaitStopping(stopped[0])
	portdtest.Equal(t, "who answers", namesIn(exchangeAll(players)), kept.Name)
}

func TestTheBalancerKeepsNodesThatFallSilentTogether(t *testing.T) {
	r := serve(t).record(balancer.Config{})
	beat := func(node, ttl string) {
		r.node(node, fmt.Sprintf(`{"address":"10.0.0.1","heartbeatTTL":%q}`, ttl))
		must(r.Heartbeat(t.Context(), node))(t)
	}
	awaitNodes := func(want string) {
		t.Helper()
		awaitEqual(t, "the backends", want, func() string { return r.nodesOf("web") })
	}
	r.put(api.Service{Name: "web"})
	beat("a", "100ms")
	beat("b", "1h")
	beat("c", "1h")
	awaitNodes("b c")
	beat("b", "100ms")
	awaitNodes("a b c")
	// Unlike a single service, the list shows only the events that a balancer has reported.
	awaitEqual(t, "the last event", "BackendsSilent", func() string {
		return lastEvent(must(r.ServicePage(t.Context(), api.Page{}))(t).Items[0]).Reason
	})
	beat("a", "1h")
	awaitNodes("a c")
}
