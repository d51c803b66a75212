package balancers

import (
	"errors"
	"maps"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const (
	front = "127.0.0.1"
	// silence is how long a datagram's answer is waited for, before it is taken for lost.
	silence = 250 * time.Millisecond
)

func at(ip string, port int) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(ip), uint16(port))
}

// needNginx returns its path, which is not on the PATH of most users.
func needNginx(t *testing.T) string {
	t.Helper()
	if path, err := exec.LookPath("nginx"); err == nil {
		return path
	}
	return portdtest.Program(t, "/usr/sbin/nginx")
}

// backend answers all that it gets, over TCP and UDP, with its name.
func backend(t *testing.T, name string, addr netip.AddrPort) {
	t.Helper()
	tcp, udp := must(net.Listen("tcp", addr.String()))(t), must(net.ListenPacket("udp", addr.String()))(t)
	t.Cleanup(func() { _, _ = tcp.Close(), udp.Close() })
	go func() {
		for conn, err := tcp.Accept(); err == nil; conn, err = tcp.Accept() {
			go func() {
				defer conn.Close()
				for _, err := conn.Read(make([]byte, 1)); err == nil; _, err = conn.Read(make([]byte, 1)) {
					_, _ = conn.Write([]byte(name))
				}
			}()
		}
	}()
	go func() {
		for _, from, err := udp.ReadFrom(make([]byte, 1)); err == nil; _, from, err = udp.ReadFrom(make([]byte, 1)) {
			_, _ = udp.WriteTo([]byte(name), from)
		}
	}()
}

// both returns a TCP and a UDP port with the same numbers.
func both(port, nodePort int) []api.ServicePort {
	return []api.ServicePort{
		{Name: "tcp", Protocol: api.TCP, Port: port, NodePort: nodePort},
		{Name: "udp", Protocol: api.UDP, Port: port, NodePort: nodePort},
	}
}

func dial(network, from string, to netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(at(from, 0))}
	if network == "udp" {
		dialer.LocalAddr = net.UDPAddrFromAddrPort(at(from, 0))
	}
	return dialer.Dial(network, to.String())
}

// askOn returns the name of the backend that answers, or "nobody".
func askOn(conn net.Conn) string {
	wait := portdtest.Patience
	if conn.LocalAddr().Network() == "udp" {
		wait = silence
	}
	_ = conn.SetDeadline(time.Now().Add(wait))
	_, _ = conn.Write([]byte("?"))
	answer := make([]byte, 256)
	if n, err := conn.Read(answer); err == nil {
		return string(answer[:n])
	}
	return "nobody"
}

// ask is askOn with a new connection. It returns "closed" if nothing listens for TCP.
func ask(network, from string, to netip.AddrPort) string {
	conn, err := dial(network, from, to)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return "closed"
	} else if err != nil {
		return "nobody"
	}
	defer conn.Close()
	return askOn(conn)
}

// awaitAnswers waits until many clients, all from one address, get just these answers.
func awaitAnswers(t *testing.T, network, from string, to netip.AddrPort, want string) {
	t.Helper()
	awaitEqual(t, "the answers from "+network+" "+to.String(), want, func() string {
		seen := map[string]bool{}
		for i := 0; i < 24 && !seen["nobody"]; i++ {
			seen[ask(network, from, to)] = true
		}
		return strings.Join(slices.Sorted(maps.Keys(seen)), " ")
	})
}

func awaitBoth(t *testing.T, to netip.AddrPort, want string) {
	t.Helper()
	awaitAnswers(t, "tcp", front, to, want)
	awaitAnswers(t, "udp", front, to, want)
}

// exchange returns the answer on a flow that must have one, or else the error.
func exchange(conn net.Conn) string {
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	answer := make([]byte, 256)
	n, err := conn.Write([]byte("?"))
	if err == nil {
		n, err = conn.Read(answer)
	}
	if err != nil {
		return err.Error()
	}
	return string(answer[:n])
}

func exchangeAll(conns []net.Conn) (answers []string) {
	for _, conn := range conns {
		answers = append(answers, exchange(conn))
	}
	return answers
}

func nameIn(answer string) string {
	name, _, _ := strings.Cut(answer, " from ")
	return name
}

func namesIn(answers []string) string {
	names := map[string]bool{}
	for _, answer := range answers {
		names[nameIn(answer)] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(names)), " ")
}
