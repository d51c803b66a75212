package bench

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/portd/portd/internal/load"
	"github.com/portd/portd/internal/portdtest"
)

// An op is an allocate or a free, on other nodes than those with waiters.
func BenchmarkBesideWaiters(b *testing.B) {
	for _, waiters := range []int{0, scaled(10000)} {
		// A process of its own, as one may not have descriptors for both ends of each wait.
		member := portdtest.Serve(b)
		addr := member.Addr
		park(b, addr, waiters)
		b.Run(fmt.Sprintf("waiters=%d", waiters), func(b *testing.B) {
			// Not b.N ops: to connect takes so long that it would be left at a handful.
			lasting := time.Duration(scaled(2500)) * time.Millisecond
			portdtest.Must(load.Run(b.Context(), load.Config{Dial: load.DialPortd, Addrs: []string{addr}, Conns: 256, Duration: lasting}))(b).Report(b)
		})
		member.Stop()
	}
}

// park leaves allocates waiting for a port that is held, over 100 nodes.
func park(b *testing.B, addr string, waiters int) {
	const nodes = 100
	c := newCaller(addr)
	for node := range nodes {
		c.must(b, "POST", "/v1/allocate", fmt.Sprintf(`{"node":"full-%d","id":"holder","ports":[{"hostPort":80}]}`, node))
	}
	for i := range waiters {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = conn.Close() })
		body := fmt.Sprintf(`{"node":"full-%d","id":"waiter-%d","ports":[{"hostPort":80}],"wait":"5m"}`, i%nodes, i)
		if _, err := fmt.Fprintf(conn, "POST /v1/allocate HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", addr, len(body), body); err != nil {
			b.Fatal(err)
		}
	}
	c.await(b, "/metrics", fmt.Sprintf("\nportd_waiters %d\n", waiters))
}
