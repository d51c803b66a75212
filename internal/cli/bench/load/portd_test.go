package load

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
)

// A cannedConn answers each request with the next of its replies, in a cycle.
type cannedConn struct {
	net.Conn
	replies []string
	pending strings.Reader
	writes  int
	reads   int
}

func (c *cannedConn) Write(p []byte) (int, error) {
	c.pending.Reset(c.replies[c.writes%len(c.replies)])
	c.writes++
	return len(p), nil
}

func (c *cannedConn) Read(p []byte) (int, error) {
	c.reads++
	return c.pending.Read(p)
}

func (c *cannedConn) Close() error { return nil }

func overPortd(conn net.Conn) *portdConn { return Portd{}.over(conn, "localhost") }

func reply(status, body string) string {
	return fmt.Sprintf("HTTP/1.1 %s\r\ncontent-length: %d\r\nServer: canned\r\n\r\n%s", status, len(body), body)
}

func okReply(body string) string { return reply("200 OK", body) }

const (
	grantedJSON = `{"ports":[{"hostPort":7042}]}`
	freedJSON   = `{"freed":true}`
	turnJSON    = `{"lease":` + grantedJSON + `},` + freedJSON
	refusedJSON = `{"error":{"code":"range_exhausted"}}`
)

func batchReply(results ...string) string {
	return okReply(`{"results":[` + strings.Join(results, ",") + `]}`)
}

func TestBadAnswersFail(t *testing.T) {
	allocate := func(c *portdConn) error {
		_, err := c.Allocate(1, 1)
		return err
	}
	free := func(c *portdConn) error { return c.Free(Lease{}) }
	batch := func(c *portdConn) error { return c.Batch(make([]Lease, 2), make([]Lease, 2)) }
	tests := map[string]struct {
		send        func(*portdConn) error
		reply, want string
	}{
		"refused":       {allocate, reply("409 Conflict", refusedJSON), "range_exhausted"},
		"no port":       {allocate, okReply(`{"ports":[]}`), "unexpected answer"},
		"port zero":     {allocate, okReply(`{"hostPort":0}`), "unexpected answer"},
		"port too high": {allocate, okReply(`{"hostPort":65537}`), "unexpected answer"},
		"not HTTP":      {allocate, "-ERR unknown command\r\n", "bad status line"},
		"chunked":       {allocate, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", "Content-Length"},
		"cut short":     {allocate, strings.TrimSuffix(okReply(grantedJSON), "}"), "unexpected EOF"},
		"lost lease":    {free, okReply(`{"freed":false}`), `"freed":false`},
		"batch refusal": {batch, batchReply(refusedJSON, freedJSON, turnJSON), "range_exhausted"},
		"batch loss":    {batch, batchReply(turnJSON, `{"lease":`+grantedJSON+`}`, `{"freed":false}`), `"freed":false`},
		"batch short":   {batch, batchReply(turnJSON), "unexpected answer"},
	}
	for name, tt := range tests {
		err := tt.send(overPortd(&cannedConn{replies: []string{tt.reply}}))
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s: got %v, want an error with %q", name, err, tt.want)
		}
	}
}

type tricklingConn struct {
	net.Conn
	trickle io.Reader
}

func (c tricklingConn) Read(p []byte) (int, error) { return c.trickle.Read(p) }

func TestAnAnswerMayArriveInPieces(t *testing.T) {
	canned := &cannedConn{replies: []string{okReply(grantedJSON)}}
	port, err := overPortd(tricklingConn{canned, iotest.OneByteReader(canned)}).Allocate(1, 1)
	if port != 7042 || err != nil {
		t.Errorf("got port %d and %v, want 7042", port, err)
	}
}

func TestARequestCostsOneWriteOneReadAndNoAllocation(t *testing.T) {
	for batch, replies := range map[int][]string{
		0:   {okReply(grantedJSON), okReply(freedJSON)},
		100: {batchReply(strings.Repeat(turnJSON+",", 49) + turnJSON)},
	} {
		canned := &cannedConn{replies: []string{okReply(grantedJSON)}}
		cfg := Config{
			Dial:  func(context.Context, string) (Conn, error) { return overPortd(canned), nil },
			Addrs: []string{"canned"}, Conns: 1, Nodes: DefaultNodes, Batch: batch,
		}
		w, err := dialWorker(t.Context(), cfg, 0, newLedger(cfg.Nodes, true))
		if err != nil {
			t.Fatal(err)
		}
		if err := w.fill(); err != nil {
			t.Fatal(err)
		}

		*canned = cannedConn{replies: replies}
		var latencies histogram
		requests := 0
		twoAtATime := func() (instant, bool) {
			requests++
			return now(), requests%3 != 0
		}
		allocs := testing.AllocsPerRun(100, func() {
			if err := w.churn(twoAtATime, &latencies); err != nil {
				t.Fatal(err)
			}
		})
		if sent := latencies.count(); allocs != 0 || canned.writes != sent || canned.reads != sent {
			t.Errorf("batch=%d: %d requests took %d writes, %d reads and %v allocations a pair",
				batch, sent, canned.writes, canned.reads, allocs)
		}
	}
}
