package httpapi

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"
)

const (
	// lingerTimeout bounds the wait for a refused client to stop sending.
	lingerTimeout = 2 * time.Second
	// What requests have beyond freeBytes each, from their arrival until their
	// answer, is at most maxArrivingBytes in all.
	freeBytes        = 64 << 10
	maxArrivingBytes = 256 << 20
	// tlsHandshake is the first byte of every TLS connection.
	tlsHandshake = 0x16
)

const plainRefusal = "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n" +
	`{"error":{"code":"invalid","message":"this member serves TLS; start its address with https://"}}` + "\n"

var errNoRoom = errors.New("too many large requests are arriving")

// conn is a client's connection, below any TLS.
type conn struct {
	*net.TCPConn
	listener *listener
	// Only the connection's worker uses these. received counts the bytes since
	// the last answer, and starved says that there was no room for them.
	spoke, starved bool
	received       int64

	held           atomic.Int64 // of listener.arriving
	linger, closed atomic.Bool
}

// socketOf returns the connection that fasthttp's is, or wraps.
func socketOf(client net.Conn) (_ *conn, encrypted bool) {
	if wrapper, encrypted := client.(*tls.Conn); encrypted {
		return wrapper.NetConn().(*conn), true
	}
	return client.(*conn), false
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if !c.spoke {
		c.spoke = true
		if c.listener.silent.Delete(c); c.listener.tls != nil && n > 0 && p[0] != tlsHandshake {
			c.linger.Store(true)
			_, err = io.WriteString(c.TCPConn, plainRefusal)
			return 0, errors.Join(io.EOF, err)
		}
	}
	if c.received += int64(n); c.received > freeBytes {
		if c.starved = !c.listener.arriving.TryAcquire(int64(n)); c.starved {
			return 0, errNoRoom
		}
		c.held.Add(int64(n))
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	c.received = 0
	c.giveBack()
	return c.TCPConn.Write(p)
}

func (c *conn) giveBack() {
	if c.held.Load() != 0 {
		c.listener.arriving.Release(c.held.Swap(0))
	}
}

// Close reads to the end first, if linger is set. To close a socket with unread
// input resets it, and a client that is still sending would lose its refusal.
func (c *conn) Close() error {
	c.listener.silent.Delete(c)
	c.giveBack()
	if c.linger.Swap(false) && c.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
		_, _ = io.Copy(io.Discard, c.TCPConn) // however it ends, the socket is closed next
	}
	if !c.closed.Swap(true) {
		<-c.listener.slots
	}
	return c.TCPConn.Close()
}
