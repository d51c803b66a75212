package load

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/portd/portd/api"
)

// DialPortd is the [Dialer] for portd's HTTP API. It returns a [BatchConn] that is also a [RenewConn].
func DialPortd(ctx context.Context, addr string) (Conn, error) { return Portd{}.Dial(ctx, addr) }

// Portd has the settings of a connection to portd, all of which are optional. [DialPortd] uses none.
type Portd struct {
	Token      string
	TLS        *tls.Config
	PathPrefix string
	// NodePrefix and Range must need no escaping in JSON, as names do not.
	NodePrefix, Range string
	TTL               time.Duration
	// Timeout bounds each request.
	Timeout time.Duration
	// Yield makes the connection a [Yielding] one.
	Yield bool
}

// Dial is a [Dialer].
func (p Portd) Dial(ctx context.Context, addr string) (Conn, error) {
	dial := new(net.Dialer).DialContext
	if p.TLS != nil {
		dial = (&tls.Dialer{Config: p.TLS}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	if p.Yield {
		conn = Yielding(conn)
	}
	return p.over(conn, addr), nil
}

func (p Portd) over(conn net.Conn, host string) *portdConn {
	c := &portdConn{http: newHTTPClient(conn, host), nodePrefix: p.NodePrefix, fields: `"ports":[{"name":"game","protocol":"UDP","containerPort":7777`}
	c.http.token, c.http.pathPrefix, c.http.timeout = p.Token, p.PathPrefix, p.Timeout
	if p.Range != "" {
		c.fields += `,"range":"` + p.Range + `"`
	}
	c.fields += "}]"
	if p.TTL != 0 {
		c.fields += fmt.Sprintf(`,"ttl":"%.0fs"`, p.TTL.Seconds())
	}
	return c
}

// A portdConn scans answers for the one field that it needs, without decoding
// them. That is safe because it chooses every string that they echo.
type portdConn struct {
	http       *httpClient
	nodePrefix string
	fields     string // the fields of an allocate after its id
	body       []byte
	// renewal is the part of a renewal's body after its node, which is the same for all.
	renewal []byte
}

func (c *portdConn) Allocate(node Node, id uint64) (uint16, error) {
	c.body = c.appendAllocate(c.body[:0], node, id)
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
	c.body = c.appendFree(c.body[:0], lease)
	answer, err := c.http.post("/v1/free", c.body)
	if err != nil {
		return err
	}
	switch rest, freed := scanFreed(answer); {
	case freed:
		return nil
	case bytes.HasPrefix(rest, []byte("false")):
		return fmt.Errorf("%w: %w", ErrNotHeld, unexpected(answer))
	default:
		return unexpected(answer)
	}
}

func (c *portdConn) Batch(grants, frees []Lease) error {
	c.body = c.appendBatch(c.body[:0], grants, frees)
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

func (c *portdConn) Renew(node Node, count int) error {
	if c.renewal == nil {
		c.renewal = []byte(`","ids":[`)
		for n := range count {
			c.renewal = append(AppendID(append(c.renewal, '"'), ResidentID(n)), `",`...)
		}
		c.renewal = append(bytes.TrimSuffix(c.renewal, []byte(",")), "]}"...)
	}
	c.body = append(node.AppendName(append(append(c.body[:0], `{"node":"`...), c.nodePrefix...)), c.renewal...)
	answer, err := c.http.post("/v1/renew", c.body)
	if err != nil {
		return err
	}
	_, rest, _ := bytes.Cut(answer, []byte(`renewed":`))
	if renewed, _ := leadingNumber(rest, count); renewed != count {
		return unexpected(answer)
	}
	return nil
}

func (c *portdConn) Close() error { return c.http.conn.Close() }

func (c *portdConn) appendLeaseKey(b []byte, node Node, id uint64) []byte {
	b = node.AppendName(append(append(b, `"node":"`...), c.nodePrefix...))
	b = AppendID(append(b, `","id":"`...), id)
	return append(b, '"')
}

func (c *portdConn) appendAllocate(b []byte, node Node, id uint64) []byte {
	b = append(c.appendLeaseKey(append(b, '{'), node, id), ',')
	return append(append(b, c.fields...), '}')
}

func (c *portdConn) appendFree(b []byte, lease Lease) []byte {
	return append(c.appendLeaseKey(append(b, '{'), lease.Node, lease.ID), '}')
}

func (c *portdConn) appendBatch(b []byte, grants, frees []Lease) []byte {
	b = append(b, `{"ops":[`...)
	for i, grant := range grants {
		if i > 0 {
			b = append(b, ',')
		}
		b = c.appendAllocate(append(b, `{"allocate":`...), grant.Node, grant.ID)
		b = c.appendFree(append(b, `},{"free":`...), frees[i])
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

// refusalAt returns the API's error that a text starts with, or nil.
func refusalAt(text []byte) error {
	var answer api.ErrorResponse
	if json.NewDecoder(bytes.NewReader(text)).Decode(&answer) != nil || answer.Error == nil {
		return nil
	}
	return answer.Error
}

// unexpected describes a bad answer from its first failure, which may be deep in a batch.
func unexpected(answer []byte) error {
	for _, failure := range []string{`{"error"`, `{"freed":false`} {
		if i := bytes.Index(answer, []byte(failure)); i >= 0 {
			answer = answer[i:]
			break
		}
	}
	return cmp.Or(refusalAt(answer), fmt.Errorf("unexpected answer: %.300s", answer))
}
