package load

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"math"
	"net"
	"strconv"
)

// DialPortd is the [Dialer] for portd's HTTP API. It returns a [BatchConn].
func DialPortd(ctx context.Context, addr string) (Conn, error) {
	return GuardedPortd("", nil)(ctx, addr)
}

// GuardedPortd is [DialPortd] with a token and with TLS, as far as they are given.
func GuardedPortd(token string, config *tls.Config) Dialer {
	dial := new(net.Dialer).DialContext
	if config != nil {
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	return func(ctx context.Context, addr string) (Conn, error) {
		conn, err := dial(ctx, "tcp", addr)
		if err != nil {
			return nil, err
		}
		client := newHTTPClient(conn, addr)
		client.token = token
		return &portdConn{http: client}, nil
	}
}

// A portdConn scans answers for the one field that it needs, without decoding
// them. That is safe because it chooses every string that they echo.
type portdConn struct {
	http *httpClient
	body []byte
}

func (c *portdConn) Allocate(node Node, id uint64) (uint16, error) {
	c.body = appendAllocate(c.body[:0], node, id)
	answer, err := c.http.post("/v1/allocate", c.body)
	if err != nil {
		return 0, err
	}
	port, _, ok := scanPort(answer)
	if !ok {
		return 0, unexpected(answer)
	}
	return port, nil
}

func (c *portdConn) Free(lease Lease) error {
	c.body = appendFree(c.body[:0], lease)
	answer, err := c.http.post("/v1/free", c.body)
	if err != nil {
		return err
	}
	if _, ok := scanFreed(answer); !ok {
		return unexpected(answer)
	}
	return nil
}

func (c *portdConn) Batch(grants, frees []Lease) error {
	c.body = appendBatch(c.body[:0], grants, frees)
	answer, err := c.http.post("/v1/batch", c.body)
	if err != nil {
		return err
	}
	// A failed op leaves the answer a field short, so the scan runs out.
	rest, ok := answer, false
	for i := range grants {
		if grants[i].Port, rest, ok = scanPort(rest); !ok {
			return unexpected(answer)
		}
		if rest, ok = scanFreed(rest); !ok {
			return unexpected(answer)
		}
	}
	return nil
}

func (c *portdConn) Close() error { return c.http.conn.Close() }

func appendLeaseKey(b []byte, node Node, id uint64) []byte {
	b = node.AppendName(append(b, `"node":"`...))
	b = strconv.AppendUint(append(b, `","id":"`...), id, 10)
	return append(b, '"')
}

func appendAllocate(b []byte, node Node, id uint64) []byte {
	return append(appendLeaseKey(append(b, '{'), node, id), `,"ports":[{}]}`...)
}

func appendFree(b []byte, lease Lease) []byte {
	return append(appendLeaseKey(append(b, '{'), lease.Node, lease.ID), '}')
}

func appendBatch(b []byte, grants, frees []Lease) []byte {
	b = append(b, `{"ops":[`...)
	for i, grant := range grants {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendAllocate(append(b, `{"allocate":`...), grant.Node, grant.ID)
		b = appendFree(append(b, `},{"free":`...), frees[i])
		b = append(b, '}')
	}
	return append(b, "]}"...)
}

// scanPort finds the next granted port, and returns what is left to scan.
func scanPort(answer []byte) (port uint16, rest []byte, ok bool) {
	// A search is faster from a rare byte than from the key's opening quote.
	_, rest, _ = bytes.Cut(answer, []byte(`hostPort":`))
	n, ok := leadingNumber(rest, math.MaxUint16)
	return uint16(n), rest, ok && n != 0
}

// scanFreed finds the next free's result, and returns what is left to scan.
func scanFreed(answer []byte) (rest []byte, freed bool) {
	_, rest, _ = bytes.Cut(answer, []byte(`freed":`))
	return bytes.CutPrefix(rest, []byte("true"))
}

// unexpected quotes a bad answer from its first failure, which may be deep in a batch.
func unexpected(answer []byte) error {
	for _, failure := range []string{`{"error"`, `{"freed":false`} {
		if i := bytes.Index(answer, []byte(failure)); i >= 0 {
			answer = answer[i:]
			break
		}
	}
	return fmt.Errorf("unexpected answer: %.300s", answer)
}
