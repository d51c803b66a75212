package httpapi

import (
	"io"
	"net"
	"sync/atomic"
	"time"
)

// lingerTimeout bounds the wait for a refused client to stop sending.
const lingerTimeout = 2 * time.Second

// lingeringListener accepts connections that can close gently. To close a
// socket with unread input resets it, and a client that is still sending an
// oversized body would lose the 413.
type lingeringListener struct{ net.Listener }

func (l lingeringListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		return &lingeringConn{TCPConn: tcp}, err
	}
	return conn, err
}

type lingeringConn struct {
	*net.TCPConn
	linger atomic.Bool
}

func lingerOnClose(conn net.Conn) {
	if c, ok := conn.(*lingeringConn); ok {
		c.linger.Store(true)
	}
}

func (c *lingeringConn) Close() error {
	if c.linger.Swap(false) && c.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
		_, _ = io.Copy(io.Discard, c.TCPConn) // however it ends, the socket is closed next
	}
	return c.TCPConn.Close()
}
