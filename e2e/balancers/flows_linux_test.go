package balancers

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// arena is a set behind a service, for which the test is the agent.
type arena struct {
	site
	// stops ends the process of each server.
	stops map[string]func()
}

var arenaAt = at(public4, 7777)

func newArena(s site) arena {
	s.t.Helper()
	must(s.PutSet(s.t.Context(), api.Set{
		Name: "arena", Replicas: new(0), Scheduling: api.Distributed, Template: &api.Template{Ports: []api.Port{{Name: "game", Protocol: api.TCPUDP}}},
	}))(s.t)
	ports := both(int(arenaAt.Port()), 0)
	ports[0].TargetPort.Name, ports[1].TargetPort.Name = "game", "game"
	s.put(api.Service{Name: "arena", Set: "arena", Ports: ports})
	return arena{s, map[string]func(){}}
}

// start scales the set, and starts so many new servers. It claims each, so that the set stops none by itself.
func (a arena) start(replicas, count int) []api.Server {
	a.t.Helper()
	must(a.ScaleSet(a.t.Context(), "arena", replicas))(a.t)
	servers := a.awaitServers("arena", api.ServerStarting, count)
	for _, server := range servers {
		a.stops[server.Name] = a.nodes.serve(a.t, server.Name, at(server.Address, server.Ports[0].HostPort))
		a.setState(server, api.ServerReady)
		a.setState(server, api.ServerAllocated)
	}
	return servers
}

// end ends a stopped server's process, and frees its ports.
func (a arena) end(server api.Server) {
	a.t.Helper()
	a.stops[server.Name]()
	must(a.Free(a.t.Context(), api.FreeRequest{Node: server.Node, ID: api.SetPrefix + "arena/" + server.Name}))(a.t)
}

func (a arena) awaitNewFlows(servers ...api.Server) {
	a.t.Helper()
	var names []string
	for _, server := range servers {
		names = append(names, server.Name)
	}
	a.players.await(a.t, "udp", player4, arenaAt, namesIn(names))
}

// keepSending sends on each flow until stop is called, and fails the test if an answer is
// missing or differs from the first. That names the server, and the port that it sees.
func keepSending(t *testing.T, flows []net.Conn, first []string) (stop func()) {
	done := make(chan struct{})
	var sending sync.WaitGroup
	sending.Go(func() {
		for stopped := false; !stopped; {
			select {
			case <-done:
				stopped = true
			case <-time.After(10 * time.Millisecond):
			}
			if answers := exchangeAll(flows); !slices.Equal(answers, first) {
				portdtest.Equal(t, "the answers", answers, first)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() { close(done); sending.Wait() })
	t.Cleanup(stop)
	return stop
}

func TestFlowsStayOnTheirServers(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	a := newArena(newSite(t))
	a.node("n2", `{"address":"`+nodes4+`2"}`)
	servers := a.start(2, 2)

	// Another program's table forwards another port to the same server, and does not masquerade.
	target := fmt.Sprint(servers[0].Address, ":", servers[0].Ports[0].HostPort)
	shell(t, `nft 'add table inet other; add chain inet other in { type nat hook prerouting priority -100; }; add rule inet other in udp dport 9 dnat ip to `+target+`'`)
	a.nodes.shell(t, "ip route add 192.0.2.9 via "+nodes4+"1")
	before := shell(t, "nft --handle list ruleset")

	running := a.nftables()
	a.awaitNewFlows(servers...)
	flows := slices.Concat(a.players.flows(t, 1, "udp", "192.0.2.9", at(public4, 9)), a.players.flows(t, 4, "tcp", player4, arenaAt), a.players.flows(t, 60, "udp", player4, arenaAt))
	first := exchangeAll(flows)
	portdtest.Contains(t, first[0], " from 192.0.2.9:")
	portdtest.Contains(t, first[1], " from "+nodes4+"1:")
	portdtest.Equal(t, "the servers of the flows", namesIn(first), servers[0].Name+" "+servers[1].Name)
	stop := keepSending(t, flows, first)

	a.node("n3", `{"address":"`+nodes4+`3"}`)
	third := a.start(3, 1)[0]
	portdtest.Equal(t, "the new server's node", third.Node, "n3")
	a.awaitNewFlows(servers[0], servers[1], third)
	a.node("n3", `{"draining":true}`)
	a.awaitNewFlows(servers...)

	a.put(api.Service{Name: "other"})
	a.awaitEvent("other", ensured)
	a.patch("other", `{"ports":[{"port":81}]}`)
	a.remove("other")
	a.awaitGone("other")

	running.Stop()
	a.awaitNewFlows(servers...)
	a.node("n3", `{"draining":false}`)
	a.node("n2", `{"draining":true}`)
	a.nftables()
	a.awaitNewFlows(third)
	stop()

	portdtest.Equal(t, "the tables", shell(t, "nft list tables"), "table inet other\ntable inet portd\n")
	portdtest.Equal(t, "the other table", shell(t, "nft --handle list table inet other"), before)
	// People save their firewall so, and load it at the next boot.
	shell(t, "nft list ruleset | unshare --net nft --file -")
}

// awaitMoved waits until the flows that a server had are answered from a new flow, and checks that all others are as they were.
// An heir has the server's address, so only another source port shows that its flow is new.
func awaitMoved(t *testing.T, flows []net.Conn, before []string, server string, heirs ...string) (after []string) {
	t.Helper()
	portdtest.Contains(t, namesIn(before), server)
	for i, conn := range flows {
		if nameIn(before[i]) != server {
			after = append(after, exchange(conn))
			portdtest.Equal(t, "the answer of another server", after[i], before[i])
			continue
		}
		_, from, _ := strings.Cut(before[i], " from ")
		portdtest.Eventually(t, func() error {
			answer := askOn(conn)
			if name := nameIn(answer); name == "nobody" || name == server || slices.Contains(heirs, name) && strings.HasSuffix(answer, from) {
				return fmt.Errorf("the flow %q still gets %q", before[i], answer)
			}
			return nil
		})
		after = append(after, exchange(conn))
	}
	return after
}

func TestAFlowEndsWithItsServerNodePortOrService(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	a := newArena(newSite(t))
	// With one port a node, a replacement gets the port of the server before it.
	for n := 2; n <= 4; n++ {
		a.node(fmt.Sprint("n", n), fmt.Sprintf(`{"address":"%s%d","ranges":{"default":"7000"}}`, nodes4, n))
	}
	servers, running := a.start(3, 3), a.nftables()
	a.awaitNewFlows(servers...)
	flows := a.players.flows(t, 60, "udp", player4, arenaAt)
	answers := exchangeAll(flows)

	a.setState(servers[0], api.ServerShutdown)
	a.awaitNewFlows(servers[1:]...)
	portdtest.Equal(t, "the answers while a stopped server runs", exchangeAll(flows), answers)
	a.end(servers[0])
	answers = awaitMoved(t, flows, answers, servers[0].Name)
	servers[0] = a.start(3, 1)[0]

	// While no balancer runs, a server ends, another takes its port, and a service goes.
	a.nodes.serve(t, "plain", at(nodes4+"2", 30000))
	long := strings.Repeat("x", api.MaxNameBytes-1)
	for i, name := range []string{long + "a", long + "b"} {
		a.put(api.Service{Name: name, Ports: both(80+i, 30000+i)})
		a.awaitEvent(name, ensured)
	}
	for n := 2; n <= 4; n++ {
		a.nodes.serve(t, "kept", at(fmt.Sprint(nodes4, n), 30001))
		if n > 2 {
			a.nodes.serve(t, "plain", at(fmt.Sprint(nodes4, n), 30000))
		}
	}
	plain, kept := a.players.flows(t, 1, "udp", player4, at(public4, 80))[0], a.players.flows(t, 1, "udp", player4, at(public4, 81))[0]
	portdtest.Equal(t, "the answer", nameIn(exchange(plain)), "plain")
	keptAnswer := exchange(kept)
	running.Kill()
	must(a.ForceDeleteService(t.Context(), long+"a"))(t)
	a.setState(servers[1], api.ServerShutdown)
	a.end(servers[1])
	heir := a.start(3, 1)[0]
	portdtest.Equal(t, "the new server's place", []any{heir.Node, heir.Ports}, []any{servers[1].Node, servers[1].Ports})
	a.nftables()
	answers = awaitMoved(t, flows, answers, servers[1].Name, heir.Name)
	awaitEqual(t, "the answer of a deleted service", "nobody", func() string { return askOn(plain) })
	a.awaitNewFlows(servers[0], heir, servers[2])
	portdtest.Equal(t, "the answer of the service that stays", exchange(kept), keptAnswer)

	// The player has gone on sending meanwhile, which must not keep it from a new service.
	a.put(api.Service{Name: "again", Ports: both(80, 30000)})
	awaitEqual(t, "the answer of a new service", "plain", func() string { return nameIn(askOn(plain)) })
	a.patch("again", `{"ports":[{"name":"tcp","port":80}]}`)
	awaitEqual(t, "the answer of a deleted port", "nobody", func() string { return askOn(plain) })

	must(a.ForceDeleteNode(t.Context(), servers[2].Node))(t)
	awaitMoved(t, flows, answers, servers[2].Name)
}

func TestFlowsOutlastAChangeOfSetOrTargetPort(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	a := newArena(newSite(t))
	a.node("n2", `{"address":"`+nodes4+`2"}`)
	servers, running := a.start(2, 2), a.nftables()
	a.awaitNewFlows(servers...)
	flows := a.players.flows(t, 30, "udp", player4, arenaAt)
	answers := exchangeAll(flows)

	a.patch("arena", `{"ports":[{"protocol":"UDP","port":7777,"targetPort":"renamed"}]}`)
	a.players.await(t, "udp", player4, arenaAt, "nobody")
	a.awaitEvent("arena", ensured)
	portdtest.Equal(t, "the answers after a change of targetPort", exchangeAll(flows), answers)

	must(a.PutSet(t.Context(), api.Set{Name: "green", Replicas: new(1), Template: &api.Template{Ports: []api.Port{{Name: "renamed", Protocol: api.UDP}}}}))(t)
	green := a.awaitServers("green", api.ServerStarting, 1)[0]
	a.nodes.serve(t, green.Name, at(green.Address, green.Ports[0].HostPort))
	a.setState(green, api.ServerReady)
	a.patch("arena", `{"set":"green"}`)
	a.awaitNewFlows(green)
	portdtest.Equal(t, "the answers after a change of set", exchangeAll(flows), answers)

	// Only the table tells the next balancer of the former set.
	running.Kill()
	a.nftables()
	for _, server := range servers {
		a.setState(server, api.ServerShutdown)
		a.end(server)
		answers = awaitMoved(t, flows, answers, server.Name)
	}
	portdtest.Equal(t, "the server of all flows", namesIn(answers), green.Name)
}
