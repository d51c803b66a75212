package httpapi

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/portd/portd/api"
)

// hangUpPeriod is how often a long read checks whether its client is still connected.
const hangUpPeriod = 50 * time.Millisecond

// longAgo is a deadline that ends a read at once.
var longAgo = time.Unix(1, 0)

// GaveUp implements [cluster.Caller]. It checks the socket only if the request may have been
// delayed, because the check is a system call.
func (c *conn) GaveUp(retry bool) bool {
	return (retry || c.mayBeLate(time.Now())) && c.socket.hungUp()
}

// mayBeLate reports whether the connection's request may have waited for long before it was read.
func (c *conn) mayBeLate(now time.Time) bool {
	return c.socket.listener.stalls.recent(now) || now.Before(c.socket.lateUntil)
}

// abandoned is like GaveUp, for the goroutine that reads the connection. That one can also see
// a close_notify that TLS has already buffered. After true, the connection must be closed.
func (c *conn) abandoned(now time.Time) bool {
	if !c.mayBeLate(now) {
		return false
	}
	if c.socket.hungUp() {
		return true
	}
	if !c.socket.encrypted() {
		return false
	}
	// fasthttp sets a deadline of its own before it reads again.
	_ = c.SetReadDeadline(longAgo)
	_, err := c.Read(make([]byte, 1))
	return !os.IsTimeout(err)
}

// hungUp reports whether the client has closed the connection, or its sending side.
func (s *socket) hungUp() bool {
	raw, err := s.SyscallConn()
	left := true // if the socket itself is closed
	if err == nil {
		_ = raw.Control(func(fd uintptr) { left = s.showsHangUp(fd) })
	}
	return left
}

// showsHangUp checks for a hang-up without reading, as any input belongs to the client's next
// request. TLS closes with a message, so on a TLS connection any input counts as a hang-up.
func (s *socket) showsHangUp(fd uintptr) bool {
	closed, unread := probe(int(fd))
	return closed || unread && s.encrypted()
}

// stoppedReading reports whether the client has closed the whole connection. One
// that has closed only its sending side, as nc does, looks the same until something
// is sent to it. So this sends a byte of TCP's urgent data, which is no part of the
// stream: an open socket skips it, and a closed one answers with a reset, which a later call sees.
func (s *socket) stoppedReading() bool {
	raw, err := s.SyscallConn()
	if err != nil {
		return true
	}
	stopped := true // if the socket itself is closed
	_ = raw.Control(func(fd uintptr) {
		// A second urgent byte could push the first into the stream.
		if s.showsHangUp(fd) && !s.sentUrgent.Swap(true) {
			err := syscall.Sendto(int(fd), []byte("\n"), syscall.MSG_OOB, nil)
			stopped = errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
			return
		}
		pending, _ := syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_ERROR)
		stopped = syscall.Errno(pending) == syscall.ECONNRESET || syscall.Errno(pending) == syscall.EPIPE
	})
	return stopped
}

// whileConnected calls read with a context that ends soon after the client has left.
// A quick read costs no system call.
func (s *socket) whileConnected(ctx context.Context, read func(context.Context) error) error {
	reading, cancel := context.WithCancel(ctx)
	defer cancel()
	looking := time.AfterFunc(hangUpPeriod, func() {
		defer cancel()
		for reading.Err() == nil && !s.stoppedReading() {
			time.Sleep(hangUpPeriod)
		}
	})
	defer looking.Stop()
	err := read(reading)
	if err != nil && reading.Err() != nil && ctx.Err() == nil {
		return api.Errorf(api.ErrUnavailable, "the read was stopped, as its client closed the connection")
	}
	return err
}

// onHangUp calls gone if the client closes its connection before stop is called. fasthttp would
// not notice until the handler returned, so a waiting allocate would be granted ports that
// nobody hears of.
func (s *socket) onHangUp(gone func()) (stop func()) {
	raw, err := s.SyscallConn()
	if err != nil || s.setReadDeadlineNow(time.Time{}) != nil {
		gone()
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if raw.Read(s.showsHangUp) == nil { // it fails when stop ends it
			gone()
		}
	}()
	return func() {
		// fasthttp sets a deadline of its own before it reads again.
		_ = s.setReadDeadlineNow(longAgo)
		<-done
	}
}
