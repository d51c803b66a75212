package balancers

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/balancer/nginx"
	"github.com/portd/portd/internal/portdtest"
)

func workersOf(t *testing.T, dir string) (workers []int) {
	t.Helper()
	master := masterOf(t, dir)
	for _, process := range must(procfs.AllProcs())(t) {
		if stat, err := process.Stat(); err == nil && stat.PPID == master {
			workers = append(workers, stat.PID)
		}
	}
	return workers
}

func countWorkers(t *testing.T, dir string) int {
	t.Helper()
	return len(workersOf(t, dir))
}

func descriptorsOf(t *testing.T, pid int) []uintptr {
	t.Helper()
	return must(must(procfs.NewProc(pid))(t).FileDescriptors())(t)
}

// limitDescriptors lets a process open only so many more, until the result is called.
func limitDescriptors(t *testing.T, pid, more int) (restore func()) {
	t.Helper()
	used := descriptorsOf(t, pid)
	var usual unix.Rlimit
	portdtest.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &usual))
	tight := unix.Rlimit{Max: usual.Max}
	for free := 0; free < more; tight.Cur++ {
		if !slices.Contains(used, uintptr(tight.Cur)) {
			free++
		}
	}
	portdtest.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &tight, nil))
	return func() { portdtest.NoError(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &usual, nil)) }
}

// fourWorkers returns a provider whose four workers lead a port to the backend a, at 127.0.0.2.
// The backend b is at 127.0.0.3.
func fourWorkers(t *testing.T) (p *nginx.Provider, port int) {
	t.Helper()
	p, port = provide(t, `sed -i 's/worker_processes auto/worker_processes 4/' candidate.conf
		while [ -e hold ] && grep -qF 127.0.0.2 candidate.conf; do sleep 0.01; done`), portdtest.ReservePort(t)
	backend(t, "a", at("127.0.0.2", port+1))
	backend(t, "b", at("127.0.0.3", port+1))
	master := masterOf(t, p.Dir)
	before := len(descriptorsOf(t, master))
	must(p.Ensure(t.Context(), serviceOn("web", port, "127.0.0.2")))(t)
	// The master is the last to let go of the old workers. It gains a TCP socket, and a UDP socket for each worker.
	awaitEqual(t, "the master's descriptors", before+5, func() int { return len(descriptorsOf(t, master)) })
	return p, port
}

// hold makes the provider of [fourWorkers] wait before it loads a configuration with the backend a.
func hold(t *testing.T, p *nginx.Provider) (release func()) {
	t.Helper()
	file := filepath.Join(p.Dir, "hold")
	portdtest.NoError(t, os.WriteFile(file, nil, 0o600))
	release = func() { portdtest.NoError(t, os.RemoveAll(file)) }
	t.Cleanup(release)
	return release
}

// takingClients returns those of the workers that have neither ended nor begun to drain.
func takingClients(workers []int) []int {
	return slices.DeleteFunc(slices.Clone(workers), func(pid int) bool {
		title, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return len(title) == 0 || bytes.Contains(title, []byte("shutting down"))
	})
}

// connect returns a TCP connection that has reached the backend n2.
func connect(t *testing.T, port int) net.Conn {
	t.Helper()
	conn := must(dial("tcp", front, at(front, port)))(t)
	t.Cleanup(func() { _ = conn.Close() })
	portdtest.Equal(t, "the answer", askOn(conn), "n2")
	return conn
}

func TestOldWorkersEndAfterTheDrainTimeout(t *testing.T) {
	f, port, dir := serve(t), portdtest.ReservePort(t), nginxDir(t)
	f.command("--provider", "nginx", "--dir", dir, "--bind", front, "--drain-timeout", "200ms")
	f.addNode(2, port+1)
	f.put(api.Service{Name: "web", Ports: both(port, port+1)})
	awaitBoth(t, at(front, port), "n2")
	kept := connect(t, port)
	f.addNode(3, port+1)
	awaitEqual(t, "the answer on the old connection", "nobody", func() string { return askOn(kept) })
	awaitBoth(t, at(front, port), "n2 n3")
}

func TestTheOldestWorkersMakeRoom(t *testing.T) {
	t.Parallel()
	port, dir := portdtest.ReservePort(t), nginxDir(t)
	backend(t, "n2", at("127.0.0.2", port+1))
	first := open(t, "", dir)
	each := countWorkers(t, dir)
	portdtest.NoError(t, first.Close())

	p := must(nginx.Open(nginx.Config{Dir: dir, Bind: netip.MustParseAddr(front), KeptWorkers: each + 2, Log: slog.New(slog.DiscardHandler)}))(t)
	defer p.Close()
	var conns []net.Conn
	for i := range 6 {
		web := serviceOn("web", port, "127.0.0.2")
		web.LoadBalancerSourceRanges = []string{fmt.Sprint("127.0.0.0/", 8+i)}
		must(p.Ensure(t.Context(), web))(t)
		conns = append(conns, connect(t, port))
		// Of the old workers, only those with a connection stay.
		awaitEqual(t, "the workers", each+min(i, 3), func() int { return countWorkers(t, dir) })
	}
	var answers []string
	for _, conn := range conns {
		answers = append(answers, askOn(conn))
	}
	portdtest.Equal(t, "the answers, oldest first", answers, []string{"nobody", "nobody", "n2", "n2", "n2", "n2"})
}

func TestAReloadThatCannotStartItsWorkersIsReportedAndMended(t *testing.T) {
	t.Parallel()
	p, port := fourWorkers(t)
	release := hold(t, p)

	// Five more descriptors are enough to read a configuration, but each worker needs two.
	restore := limitDescriptors(t, masterOf(t, p.Dir), 5)
	portdtest.Fails(t, p.Update(t.Context(), serviceOn("web", port, "127.0.0.3")), nil, "cannot start its workers", "Too many open files")
	restore()

	// The one worker that did start has kept the limit, and its clients use up its descriptors.
	starved := workersOf(t, p.Dir)
	awaitEqual(t, "a client has found it full", true, func() bool {
		conn := must(dial("udp", front, at(front, port)))(t)
		defer conn.Close()
		must(conn.Write([]byte("?")))(t)
		return strings.Contains(read(t, p, "error.log"), "Too many open files")
	})

	// With no further call, the last good configuration gets all its workers back, and no other stays.
	release()
	awaitEqual(t, "the old workers that take clients", nil, func() []int { return takingClients(starved) })
	awaitBoth(t, at(front, port), "a")
	portdtest.NoError(t, p.Update(t.Context(), serviceOn("web", port, "127.0.0.3")))
	awaitBoth(t, at(front, port), "b")
}

func TestAWorkerThatNginxCannotReplaceIsMended(t *testing.T) {
	t.Parallel()
	p, port := fourWorkers(t)
	release := hold(t, p)
	restore := limitDescriptors(t, masterOf(t, p.Dir), 0)
	portdtest.NoError(t, unix.Kill(workersOf(t, p.Dir)[0], unix.SIGKILL))
	awaitEqual(t, "nginx has given up", true, func() bool { return strings.Contains(read(t, p, "master.log"), "could not respawn") })
	restore()
	release()
	awaitBoth(t, at(front, port), "a")
}

// It needs Linux, as other systems limit a datagram by default.
func TestTheLargestDatagramsPassWholeBothWays(t *testing.T) {
	t.Parallel()
	for ip, largest := range map[string]int{front: 65507, "::1": 65527} {
		t.Run(ip, func(t *testing.T) {
			if ip != front {
				needIPv6(t)
			}
			p, port := provide(t, ""), portdtest.ReservePort(t)
			server := must(net.ListenUDP("udp", net.UDPAddrFromAddrPort(at(ip, port+1))))(t)
			defer server.Close()
			web := serviceOn("web", port, ip)
			web.LoadBalancerIP = ip
			must(p.Ensure(t.Context(), web))(t)
			client := must(dial("udp", ip, at(ip, port)))(t)
			defer client.Close()
			deadline := time.Now().Add(portdtest.Patience)
			portdtest.NoError(t, client.SetDeadline(deadline))
			portdtest.NoError(t, server.SetDeadline(deadline))

			// nginx reads the first datagram of a session in another way than the rest.
			random, got := rand.NewChaCha8([32]byte{}), make([]byte, 1<<16)
			for _, size := range []int{largest, 1, 20_000, largest} {
				sent := make([]byte, size)
				must(random.Read(sent))(t)
				must(client.Write(sent))(t)
				n, from, err := server.ReadFrom(got)
				if err != nil || !bytes.Equal(got[:n], sent) {
					t.Fatalf("the backend got %d of %d bytes: %v", n, size, err)
				}
				must(server.WriteTo(sent, from))(t)
				if n, err = client.Read(got); err != nil || !bytes.Equal(got[:n], sent) {
					t.Fatalf("the client got %d of %d bytes: %v", n, size, err)
				}
			}
		})
	}
}
