package balancers

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestNftablesServesWhatAServiceAsksFor(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	s, web := newSite(t), at(public4, 80)
	s.nftables()
	s.put(api.Service{Name: "web", Ports: append(both(80, 30000), api.ServicePort{Name: "sctp", Protocol: api.SCTP, Port: 80, NodePort: 30000})})
	portdtest.Equal(t, "the ingress", s.awaitEvent("web", ensured).Status.Ingress, []api.Ingress{{IP: public4}})
	portdtest.Equal(t, "the answer without backends", s.players.ask("tcp", player4, web), "closed")

	s.addNode(nodes4, 2, 30000)
	for _, network := range []string{"tcp", "udp"} {
		s.players.await(t, network, player4, web, "n2")
		awaitEqual(t, "the answer to the balancer's machine", "n2", func() string { return nameIn(ask(network, public4, web)) })
		s.nodes.shell(t, "ip route replace "+public4+" via "+nodes4+"1")
		s.nodes.await(t, network, nodes4+"2", web, "n2")
	}
	s.wantSCTP(80, nodes4+"2", 30000)

	s.patch("web", `{"loadBalancerSourceRanges":["192.0.2.5/30","192.0.2.4/31","2001:db8::/32"]}`)
	s.players.await(t, "udp", player4, web, "nobody")
	s.players.await(t, "udp", "192.0.2.7", web, "n2")
	s.patch("web", `{"loadBalancerSourceRanges":["2001:db8::/32"]}`)
	s.players.await(t, "udp", "192.0.2.7", web, "nobody")

	// The first service keeps a port, and the second gets it as soon as that is free.
	s.nodes.serve(t, "second", at(nodes4+"2", 30001))
	s.put(api.Service{Name: "second", Ports: both(80, 30001)})
	portdtest.Contains(t, lastEvent(s.awaitEvent("second", failed)).Message, "192.0.2.1:80/TCP: the service web has it")
	s.remove("web")
	s.players.await(t, "tcp", player4, web, "second")
	s.awaitEvent("second", ensured)

	backend(t, "sshd", at(public4, 22))
	s.put(api.Service{Name: "ssh", Ports: both(22, 0)})
	portdtest.Contains(t, lastEvent(s.awaitEvent("ssh", failed)).Message, "address already in use")
	portdtest.Equal(t, "the answer of another program", s.players.ask("tcp", player4, at(public4, 22)), "sshd")
	s.put(api.Service{Name: "elsewhere", LoadBalancerIP: player4})
	portdtest.Contains(t, lastEvent(s.awaitEvent("elsewhere", failed)).Message, "cannot assign requested address")

	s.addNode(nodes6, 3, 30002)
	s.put(api.Service{Name: "six", LoadBalancerIP: public6, Ports: both(80, 30002), SessionAffinity: api.AffinityClientIP})
	portdtest.Contains(t, lastEvent(s.awaitEvent("six", failed)).Message, "node n2 is left out")
	s.players.await(t, "tcp", player6, at(public6, 80), "n3")
	s.players.await(t, "udp", player6, at(public6, 80), "n3")
	flow := s.players.flows(t, 1, "udp", player6, at(public6, 80))[0]
	portdtest.Contains(t, exchange(flow), "n3 from ["+nodes6+"1]:")
	must(s.DeleteNode(t.Context(), "n3"))(t)
	awaitEqual(t, "the answer of a deleted node", "nobody", func() string { return askOn(flow) })
}

func TestABackendMayBeOnTheBalancersMachine(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	s := newSite(t)
	s.nftables("--bind", "::")
	// It listens on all addresses, so the kernel chooses the one from which it answers.
	backend(t, "here", at("::", 30000))
	for _, c := range []struct{ public, private, player string }{{public4, nodes4 + "1", player4}, {public6, nodes6 + "1", player6}} {
		s.node("here", fmt.Sprintf(`{"address":%q}`, c.private))
		s.put(api.Service{Name: "web", Ports: both(80, 30000)})
		for _, network := range []string{"tcp", "udp"} {
			s.players.await(t, network, c.player, at(c.public, 80), "here")
			awaitAnswers(t, network, c.public, at(c.public, 80), "here")
		}
	}

	// No player could reach a node at a loopback address, so it must get none.
	s.addNode(nodes4, 2, 30000)
	s.node("here", `{"address":"127.0.1.1"}`)
	portdtest.Contains(t, lastEvent(s.awaitEvent("web", failed)).Message, "node here is left out")
	s.players.await(t, "udp", player4, at(public4, 80), "n2")
}

// wantSCTP sends the packet that begins an association, as not every kernel has SCTP sockets.
func (s site) wantSCTP(port int, node string, nodePort int) {
	s.t.Helper()
	receiver := must(on(s.nodes, func() (net.PacketConn, error) { return net.ListenPacket("ip4:132", node) }))(s.t)
	defer receiver.Close()
	sender := must(on(s.players, func() (net.Conn, error) { return net.Dial("ip4:132", public4) }))(s.t)
	defer sender.Close()
	packet := []byte{0x13, 0x88, 0, byte(port), 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 20, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1}
	binary.LittleEndian.PutUint32(packet[8:], crc32.Checksum(packet, crc32.MakeTable(crc32.Castagnoli)))
	must(sender.Write(packet))(s.t)

	portdtest.NoError(s.t, receiver.SetDeadline(time.Now().Add(10*time.Second)))
	got := make([]byte, 256)
	_, from, err := receiver.ReadFrom(got)
	portdtest.NoError(s.t, err)
	portdtest.Equal(s.t, "the SCTP packet", fmt.Sprint(from, " to ", binary.BigEndian.Uint16(got[2:])), fmt.Sprint(nodes4, "1 to ", nodePort))
}

func TestAClientKeepsItsBackendWhileThatIsEligible(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	s, web := newSite(t), at(public4, 80)
	running := s.nftables()
	s.addNode(nodes4, 2, 30000)
	s.put(api.Service{Name: "web", Ports: both(80, 30000), SessionAffinity: api.AffinityClientIP})
	awaitAll := func(want string) {
		t.Helper()
		for n := 2; n <= 9; n++ {
			s.players.await(t, "udp", fmt.Sprint("192.0.2.", n), web, want)
		}
	}
	awaitAll("n2")

	s.addNode(nodes4, 3, 30000)
	s.awaitEvent("web", updated)
	awaitAll("n2")
	running.Kill()
	s.patch("web", `{"annotations":{"to":"cause an event"}}`)
	s.addNode(nodes4, 4, 30000)
	s.nftables("--resync", "200ms")
	awaitEqual(t, "whether n4 is a backend", true, func() bool { return strings.Contains(shell(t, "nft list ruleset"), nodes4+"4") })
	shell(t, "nft add chain inet portd junk")
	awaitEqual(t, "whether the table has junk", false, func() bool { return strings.Contains(shell(t, "nft list ruleset"), "junk") })
	awaitAll("n2")

	s.node("n4", `{"draining":true}`)
	s.node("n2", `{"draining":true}`)
	awaitAll("n3")
}

// A flow that has found its client's backend just before that is forgotten has it remembered again.
func TestABusyClientLeavesADrainingBackend(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	s, web := newSite(t), at(public4, 80)
	s.nftables()
	shell(t, "echo 1 | tee /proc/sys/net/netfilter/nf_conntrack_udp_timeout*") // so that a source port soon makes a new flow again
	s.addNode(nodes4, 2, 30000)
	s.addNode(nodes4, 3, 30000)
	s.put(api.Service{Name: "web", Ports: both(80, 30000), SessionAffinity: api.AffinityClientIP})
	flooding, stop := context.WithCancel(t.Context())
	defer stop()
	s.players <- func() {
		for flooding.Err() == nil {
			if conn, err := dial("udp", player4, web); err == nil {
				_, _ = conn.Write([]byte("?"))
				_ = conn.Close()
			}
		}
	}
	for turn := range 30 {
		leaves, stays := 2+turn%2, 3-turn%2
		s.node(fmt.Sprint("n", stays), `{"draining":false}`)
		s.node(fmt.Sprint("n", leaves), `{"draining":true}`)
		awaitEqual(t, fmt.Sprint("whether the client has moved in turn ", turn), true, func() bool {
			return strings.Contains(shell(t, "nft list map inet portd affinity4"), fmt.Sprint(nodes4, stays))
		})
	}
}

func TestAChangedTableIsMended(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	const class = "a; flush ruleset # \"é"
	s, web := newSite(t), at(public4, 80)
	shell(t, "nft add table inet other")
	s.addNode(nodes4, 2, 30000)
	s.put(api.Service{Name: "web", Ports: both(80, 30000), LoadBalancerClass: class})
	running := s.nftables("--class", class, "--bind", "0.0.0.0")
	s.players.await(t, "udp", player4, web, "n2")
	const table = "inet portd-a__flush_ruleset_____-8a3625ea8da90525"
	portdtest.Equal(t, "the tables", shell(t, "nft list tables"), "table inet other\ntable "+table+"\n")
	portdtest.Contains(t, s.command("--class", class, "--bind", public4).Wait().Stderr, "another balancer uses the table")

	// The reload of a firewall does not have to wait for --resync.
	shell(t, "nft flush ruleset")
	s.players.await(t, "udp", player4, web, "n2")

	running.Stop()
	shell(t, "nft 'flush map "+table+" listeners4; flush chain "+table+" postrouting'")
	s.nftables("--class", class, "--resync", "200ms")
	s.players.await(t, "udp", player4, web, "n2")
	for _, damage := range []string{"insert rule %s prerouting drop", "flush set %s targets4", "add table %s { flags dormant; }"} {
		shell(t, "nft '"+fmt.Sprintf(damage, table)+"'")
		s.players.await(t, "udp", player4, web, "n2")
	}
}

func TestALowPortIsCheckedWithoutTheRightToBindIt(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	s := newSite(t)
	line := []string{"--bounding-set=-net_bind_service", portdtest.Binary(t), "balancer", "--addr", s.addrs[0], "--bind", public4}
	portdtest.Command{Program: portdtest.Program(t, "setpriv"), Args: line}.Start(t)
	backend(t, "sshd", at("0.0.0.0", 22))
	s.addNode(nodes4, 2, 30000)
	s.put(api.Service{Name: "web", Ports: both(80, 30000)})
	s.put(api.Service{Name: "ssh", Ports: both(22, 0)})
	s.players.await(t, "tcp", player4, at(public4, 80), "n2")
	portdtest.Contains(t, lastEvent(s.awaitEvent("ssh", failed)).Message, "22/TCP: address already in use", "22/UDP: address already in use")
}

func TestNftablesSaysWhatTheMachineLacks(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	refusal := func(line ...string) string {
		t.Helper()
		exit := portdtest.Command{Program: line[0], Args: line[1:]}.Start(t).Wait()
		portdtest.Equal(t, "the status", exit.Code, 1)
		return exit.Stderr
	}
	portd := portdtest.Binary(t)
	portdtest.Contains(t, refusal(portdtest.Program(t, "setpriv"), "--bounding-set=-net_admin", portd, "balancer", "--bind", front), "needs CAP_NET_ADMIN")
	portdtest.Contains(t, refusal(portd, "balancer", "--bind", public4), "an address of this machine")
	shell(t, "echo 0 >/proc/sys/net/ipv4/ip_forward; echo 0 >/proc/sys/net/ipv6/conf/all/forwarding")
	portdtest.Contains(t, refusal(portd, "balancer", "--bind", front), "IP forwarding", "sysctl -w net.ipv4.ip_forward=1")
	portdtest.Contains(t, refusal(portd, "balancer", "--bind", "::1"), "sysctl -w net.ipv6.conf.all.forwarding=1")
	portdtest.Equal(t, "the rules", shell(t, "nft list ruleset"), "")
}
