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
	// tlsHandshake is the first byte of every TLS connection.
	tlsHandshake = 0x16
)

const plainRefusal = "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n" +
	`{"error":{"code":"invalid","message":"this member serves TLS; start its address with https://"}}` + "\n"

// conn is a client's connection, below any TLS.
type conn struct {
	*net.TCPConn
	listener       *listener
	spoke          bool // only the reading goroutine uses it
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
	return n, err
}

// Close reads to the end first, if linger is set. To close a socket with unread
// input resets it, and a client that is still sending would lose its refusal.
func (c *conn) Close() error {
	c.listener.silent.Delete(c)
	if c.linger.Swap(false) && c.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
		_, _ = io.Copy(io.Discard, c.TCPConn) // however it ends, the socket is closed next
	}
	if !c.closed.Swap(true) {
		<-c.listener.slots
	}
	return c.TCPConn.Close()
}
