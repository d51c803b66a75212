package balancers

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/balancer/nginx"
	"github.com/portd/portd/internal/portdtest"
)

func countWorkers(t *testing.T, dir string) (count int) {
	t.Helper()
	master := masterOf(t, dir)
	for _, process := range must(procfs.AllProcs())(t) {
		if stat, err := process.Stat(); err == nil && stat.PPID == master {
			count++
		}
	}
	return count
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
	p, port := provide(t, `sed -i 's/worker_processes auto/worker_processes 4/' candidate.conf`), portdtest.ReservePort(t)
	backend(t, "a", at("127.0.0.2", port+1))
	backend(t, "b", at("127.0.0.3", port+1))
	must(p.Ensure(t.Context(), serviceOn("web", port, "127.0.0.2")))(t)
	awaitEqual(t, "the workers", 4, func() int { return countWorkers(t, p.Dir) })

	// Five more descriptors are enough to read a configuration, but each worker needs two.
	master := masterOf(t, p.Dir)
	used := must(must(procfs.NewProc(master))(t).FileDescriptors())(t)
	var usual, tight unix.Rlimit
	portdtest.NoError(t, unix.Prlimit(master, unix.RLIMIT_NOFILE, nil, &usual))
	tight.Max = usual.Max
	for free := 0; free < 5; tight.Cur++ {
		if !slices.Contains(used, uintptr(tight.Cur)) {
			free++
		}
	}
	portdtest.NoError(t, unix.Prlimit(master, unix.RLIMIT_NOFILE, &tight, nil))
	portdtest.Fails(t, p.Update(t.Context(), serviceOn("web", port, "127.0.0.3")), nil, "cannot start its workers", "Too many open files")

	// With no further call, the last good configuration gets all its workers back.
	portdtest.NoError(t, unix.Prlimit(master, unix.RLIMIT_NOFILE, &usual, nil))
	awaitBoth(t, at(front, port), "a")
	portdtest.NoError(t, p.Update(t.Context(), serviceOn("web", port, "127.0.0.3")))
	awaitBoth(t, at(front, port), "b")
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
