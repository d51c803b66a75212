package networks

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/portd/portd/internal/portdtest"
)

// The API is on each namespace's own loopback, so no fault touches the test's requests.
const apiAddress, peerPort = "127.0.0.1:4770", "4771"

// host is a network namespace, and the member that runs in it.
type host struct {
	*portdtest.Client
	*portdtest.Process

	t                   *testing.T
	name, namespace, ip string
	dataDir             string
	flags               []string
}

func TestMain(m *testing.M) { portdtest.RunCrowded(m, 2) }

// serveHosts returns a ready cluster of three hosts on one bridge.
func serveHosts(t *testing.T, flags ...string) (hosts []*host) {
	t.Parallel()
	portdtest.Program(t, "nft")
	bridge := newNamespace(t)
	ip(t, "-n", bridge, "link", "add", "name", "bridge0", "up", "type", "bridge")
	certificate := filepath.Join(t.TempDir(), "cluster.pem")
	portdtest.NoError(t, os.WriteFile(certificate, []byte(portdtest.Run(t, "keygen").Stdout), 0o600))

	var peers []string
	for i := range 3 {
		h := &host{t: t, name: portdtest.NameOf(i), namespace: newNamespace(t), ip: fmt.Sprint("192.0.2.", i+1), dataDir: t.TempDir()}
		h.Client = portdtest.NewClientWith(t, apiAddress, h.dial)
		ip(t, "-n", bridge, "link", "add", "name", "to-"+h.name, "up", "master", "bridge0", "type", "veth", "peer", "name", "eth0", "netns", h.namespace)
		ip(t, "-n", h.namespace, "address", "add", h.ip+"/24", "dev", "eth0")
		ip(t, "-n", h.namespace, "link", "set", "eth0", "up")
		ip(t, "-n", h.namespace, "link", "set", "lo", "up")
		hosts, peers = append(hosts, h), append(peers, net.JoinHostPort(h.ip, peerPort))
	}
	for i, h := range hosts {
		h.flags = slices.Concat(flags, []string{
			"--name", h.name, "--data-dir", h.dataDir, "--listen", apiAddress, "--peer-listen", peers[i],
			"--cluster-cert", certificate, "--bootstrap-expect", "3", "--join", strings.Join(peers, ","),
		})
		h.start()
	}
	for _, h := range hosts {
		h.WaitReadyAt(h.Client)
	}
	return hosts
}

func (h *host) start() {
	args := slices.Concat([]string{"netns", "exec", h.namespace, portdtest.Binary(h.t), "serve"}, h.flags)
	h.Process = portdtest.Command{Program: portdtest.Program(h.t, "ip"), Args: args}.Start(h.t)
}

func newNamespace(t *testing.T) string {
	t.Helper()
	name := "portdtest-" + rand.Text()[:10]
	if exit := runIP(t, "netns", "add", name); exit.Code != 0 {
		portdtest.Lacks(t, "the right to make a network namespace, which root has: %s", exit.Stderr)
	}
	t.Cleanup(func() { ip(t, "netns", "delete", name) })
	return name
}

func runIP(t *testing.T, args ...string) portdtest.Exit {
	t.Helper()
	return portdtest.Command{Program: portdtest.Program(t, "ip"), Args: args, Dir: "/"}.Start(t).Wait()
}

func ip(t *testing.T, args ...string) {
	t.Helper()
	if exit := runIP(t, args...); exit.Code != 0 {
		t.Fatalf("ip %s: %s", strings.Join(args, " "), exit.Stderr)
	}
}

// drop discards the packets that match an nftables expression, at the hook "input" or "output".
func (h *host) drop(hook, match string) {
	h.t.Helper()
	ip(h.t, "netns", "exec", h.namespace, "nft", fmt.Sprintf(
		"add table inet fault; add chain inet fault %[1]s { type filter hook %[1]s priority 0; }; add rule inet fault %[1]s %[2]s drop", hook, match))
}

func (h *host) heal() {
	h.t.Helper()
	ip(h.t, "netns", "exec", h.namespace, "nft", "delete table inet fault")
}

// dial connects from inside the host's namespace.
func (h *host) dial(ctx context.Context, network, address string) (net.Conn, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, homeErr := os.Open("/proc/thread-self/ns/net")
	there, thereErr := os.Open(filepath.Join("/run/netns", h.namespace))
	defer home.Close()
	defer there.Close()
	if err := errors.Join(homeErr, thereErr); err != nil {
		return nil, err
	}
	if err := unix.Setns(int(there.Fd()), unix.CLONE_NEWNET); err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		panic(err) // other goroutines would run in the wrong namespace
	}
	return conn, err
}
