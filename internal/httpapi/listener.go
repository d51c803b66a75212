package httpapi

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// lingerTimeout bounds the wait for a refused client to stop sending.
	lingerTimeout = 2 * time.Second
	// acceptPause spaces out tries while the process has no descriptor to spare.
	acceptPause = 10 * time.Millisecond
)

// listener mends how fasthttp accepts and ends connections.
type listener struct {
	net.Listener
	// silent has, as keys, the connections that have sent nothing yet, such as
	// the spares of a client's pool. A shutdown would wait 5 s for them.
	silent sync.Map
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	// fasthttp would stop serving for good. The client waits in the backlog instead.
	for errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		time.Sleep(acceptPause)
		accepted, err = l.Listener.Accept()
	}
	tcp, ok := accepted.(*net.TCPConn)
	if !ok {
		return accepted, err
	}
	c := &conn{TCPConn: tcp, listener: l}
	l.silent.Store(c, nil)
	return c, nil
}

func (l *listener) Close() error {
	err := l.Listener.Close()
	for c := range l.silent.Range {
		_ = c.(*conn).CloseRead() // its worker reads the end, and closes it
	}
	return err
}

type conn struct {
	*net.TCPConn
	listener *listener
	spoke    bool // only the reading goroutine uses it
	linger   atomic.Bool
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if !c.spoke {
		c.spoke = true
		c.listener.silent.Delete(c)
	}
	return n, err
}

// lingerOnClose makes a connection read to the end before it closes. To close a
// socket with unread input resets it, and a client that is still sending an
// oversized body would lose the 413.
func lingerOnClose(refused net.Conn) {
	if c, ok := refused.(*conn); ok {
		c.linger.Store(true)
	}
}

func (c *conn) Close() error {
	c.listener.silent.Delete(c)
	if c.linger.Swap(false) && c.CloseWrite() == nil && c.SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
		_, _ = io.Copy(io.Discard, c.TCPConn) // however it ends, the socket is closed next
	}
	return c.TCPConn.Close()
}
