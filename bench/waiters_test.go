package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/portd/portd/internal/cli/bench/load"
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
		dialWaiter(b, addr, fmt.Sprint("full-", i%nodes), i).ask(b)
	}
	c.await(b, "/metrics", fmt.Sprintf("\nportd_waiters %d\n", waiters))
}

// waiter is a connection that waits for port 80 of a node.
type waiter struct {
	net.Conn
	node, id string
}

func dialWaiter(b *testing.B, addr, node string, number int) waiter {
	conn := portdtest.Must(net.Dial("tcp", addr))(b)
	b.Cleanup(func() { _ = conn.Close() })
	return waiter{conn, node, fmt.Sprint("waiter-", number)}
}

// ask sends the allocate, and leaves its answer unread.
func (w waiter) ask(b *testing.B) {
	body := fmt.Sprintf(`{"node":%q,"id":%q,"ports":[{"hostPort":80}],"wait":"5m"}`, w.node, w.id)
	_, err := fmt.Fprintf(w, "POST /v1/allocate HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", w.RemoteAddr(), len(body), body)
	portdtest.NoError(b, err)
}

// announceAnswers sends the waiter on a channel at each answer, until its connection closes.
func (w waiter) announceAnswers(answered chan<- waiter) {
	for reader := bufio.NewReaderSize(w, 512); ; answered <- w {
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
}

// An op frees a port that all wait for, and ends when the next has it. Its last holder waits again.
func BenchmarkHandOver(b *testing.B) {
	for _, waiters := range []int{scaled(1500), scaled(15000)} {
		b.Run(fmt.Sprintf("waiters=%d", waiters), func(b *testing.B) {
			member := portdtest.Serve(b)
			c, answered := newCaller(member.Addr), make(chan waiter, waiters+1)
			for i := range waiters + 1 {
				w := dialWaiter(b, member.Addr, "n1", i)
				w.ask(b)
				go w.announceAnswers(answered)
			}
			c.await(b, "/metrics", fmt.Sprintf("\nportd_waiters %d\n", waiters))
			holder := <-answered
			reportCost(b, member, func() {
				portdtest.Contains(b, c.must(b, "POST", "/v1/free", fmt.Sprintf(`{"node":"n1","id":%q}`, holder.id)), `"freed":true`)
				next := <-answered
				holder.ask(b)
				holder = next
			})
		})
	}
}
