package balancers

import (
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/portd/portd/internal/portdtest"
)

// inOwnNetwork reports whether this process is in a network namespace that was made for the test.
// If not, it has run the test in one. No test may run the nftables provider anywhere else.
func inOwnNetwork(t *testing.T) bool {
	t.Helper()
	nft := portdtest.Program(t, "nft")
	if !portdtest.InOwnNetwork(t) {
		return false
	}
	if output, err := exec.Command(nft, "list", "tables").CombinedOutput(); err != nil {
		portdtest.Lacks(t, "a network namespace with nftables: %s", output)
	}
	shell(t, "echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding")
	return true
}

// shell runs a script, and returns its output.
func shell(t *testing.T, script string) string {
	t.Helper()
	output, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// machine is another network namespace, with a link to that of the test. Its thread runs what it is sent.
type machine chan<- func()

// newMachine links a machine to this one, which has the addresses that end in 1. The other has those from 2 to 9.
func newMachine(t *testing.T, link, prefix4, prefix6 string) machine {
	t.Helper()
	work := make(chan func())
	t.Cleanup(func() { close(work) })
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		for do := range work {
			do()
		}
	}()
	m := machine(work)
	thread := must(on(m, func() (int, error) { return unix.Gettid(), unix.Unshare(unix.CLONE_NEWNET) }))(t)
	addresses := func(last string) string {
		return fmt.Sprintf("ip link set %s up; for n in %s; do ip address add %s$n/24 dev %[1]s; ip address add %[4]s$n/64 dev %[1]s nodad; done", link, last, prefix4, prefix6)
	}
	// Without duplicate address detection, a link can be used at once.
	const noDetection = "echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad; "
	m.shell(t, noDetection+"ip link set lo up")
	shell(t, fmt.Sprintf("%sip link add %s type veth peer name %[2]s netns %d; %s", noDetection, link, thread, addresses("1")))
	m.shell(t, addresses("$(seq 2 9)"))
	return m
}

// on calls a function on a machine. The sockets and processes that it makes belong to that one.
func on[A any](m machine, call func() (A, error)) (answer A, err error) {
	done := make(chan struct{})
	m <- func() {
		defer close(done)
		answer, err = call()
	}
	<-done
	return answer, err
}

func (m machine) shell(t *testing.T, script string) {
	t.Helper()
	if output, err := on(m, exec.Command("sh", "-ec", script).CombinedOutput); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// serve answers all that comes to an address, over TCP and UDP, with "NAME from ADDRESS", until stop is called.
func (m machine) serve(t *testing.T, name string, addr netip.AddrPort) (stop func()) {
	t.Helper()
	tcp := must(on(m, func() (net.Listener, error) { return net.Listen("tcp", addr.String()) }))(t)
	udp := must(on(m, func() (net.PacketConn, error) { return net.ListenPacket("udp", addr.String()) }))(t)
	stop = func() { _, _ = tcp.Close(), udp.Close() }
	t.Cleanup(stop)
	go func() {
		for conn, err := tcp.Accept(); err == nil; conn, err = tcp.Accept() {
			go func() {
				defer conn.Close()
				for _, err := conn.Read(make([]byte, 1)); err == nil; _, err = conn.Read(make([]byte, 1)) {
					fmt.Fprint(conn, name, " from ", conn.RemoteAddr())
				}
			}()
		}
	}()
	go func() {
		for _, from, err := udp.ReadFrom(make([]byte, 1)); err == nil; _, from, err = udp.ReadFrom(make([]byte, 1)) {
			_, _ = udp.WriteTo(fmt.Append(nil, name, " from ", from), from)
		}
	}()
	return stop
}

// flows opens some sockets, which are closed when the test ends.
func (m machine) flows(t *testing.T, count int, network, from string, to netip.AddrPort) (conns []net.Conn) {
	t.Helper()
	for range count {
		conn := must(on(m, func() (net.Conn, error) { return dial(network, from, to) }))(t)
		t.Cleanup(func() { _ = conn.Close() })
		conns = append(conns, conn)
	}
	return conns
}

// ask is [ask] from this machine, and returns only the name in an answer.
func (m machine) ask(network, from string, to netip.AddrPort) string {
	answer, _ := on(m, func() (string, error) { return ask(network, from, to), nil })
	return nameIn(answer)
}

// await waits until new flows get just these answers.
func (m machine) await(t *testing.T, network, from string, to netip.AddrPort, want string) {
	t.Helper()
	awaitEqual(t, "the answers from "+network+" "+to.String(), want, func() string {
		var answers []string
		for range 48 {
			if answers = append(answers, m.ask(network, from, to)); answers[len(answers)-1] == "nobody" {
				break
			}
		}
		return namesIn(answers)
	})
}

// The addresses of the balancer's machine toward the players, of a player, and of the nodes without their last digit.
const (
	public4, player4, nodes4 = "192.0.2.1", "192.0.2.2", "198.51.100."
	public6, player6, nodes6 = "2001:db8:1::1", "2001:db8:1::2", "2001:db8:2::"
)

// site is a balancer's machine with a cluster, between players and nodes. The nodes have no
// route to the players, so they can answer only what is masqueraded.
type site struct {
	fleet
	players, nodes machine
}

func newSite(t *testing.T) site {
	t.Helper()
	return site{
		fleet:   fleetOf(t, portdtest.Cluster{portdtest.Serve(t, "--shards", "1")}),
		players: newMachine(t, "players", "192.0.2.", "2001:db8:1::"),
		nodes:   newMachine(t, "nodes", nodes4, nodes6),
	}
}

func (s site) nftables(args ...string) *portdtest.Process {
	s.t.Helper()
	p := s.command(append([]string{"--bind", public4, "--retry", "50ms"}, args...)...)
	p.WaitLog("the balancer is running")
	return p
}

// addNode registers n2 at the address that ends in 2, and so on, with a backend at each node port.
func (s site) addNode(prefix string, number int, nodePorts ...int) {
	s.t.Helper()
	name, ip := fmt.Sprint("n", number), fmt.Sprint(prefix, number)
	for _, nodePort := range nodePorts {
		s.nodes.serve(s.t, name, at(ip, nodePort))
	}
	s.node(name, fmt.Sprintf(`{"address":%q}`, ip))
}
