package httpapi

import (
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

// socket is a client's connection below any TLS.
type socket struct {
	*net.TCPConn
	raw      io.ReadWriter
	listener *listener
	// lateUntil is set if the connection waited in the backlog for a slot. Until that time, a
	// request may be one that was sent during the wait.
	lateUntil      time.Time
	spoke          bool // only the reading goroutine uses it
	linger, closed atomic.Bool
	// sentUrgent says that [socket.stoppedReading] has sent its one byte.
	sentUrgent atomic.Bool
	entry      anonymousEntry

	readBy, writeBy lazyDeadline
}

func (s *socket) encrypted() bool { return s.listener.tls != nil }

func (s *socket) Read(p []byte) (int, error) {
	if err := s.readBy.enforce(s.TCPConn.SetReadDeadline); err != nil {
		return 0, err
	}
	n, err := s.raw.Read(p)
	if !s.spoke {
		s.spoke = true
		s.listener.silent.Delete(s)
		if s.encrypted() && n > 0 && p[0] != tlsHandshake {
			s.linger.Store(true)
			_, err = io.WriteString(s.TCPConn, plainRefusal)
			return 0, errors.Join(io.EOF, err)
		}
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if err := s.writeBy.enforce(s.TCPConn.SetWriteDeadline); err != nil {
		return 0, err
	}
	return s.raw.Write(p)
}

// abort resets the connection, so that the kernel too drops what it has not sent.
// The goroutine that serves it then fails, and calls Close.
func (s *socket) abort() {
	_ = s.SetLinger(0) // both fail only if it is closed already
	_ = s.TCPConn.Close()
}

// Close first discards the remaining input, if linger is set. Closing a socket with unread
// input resets it, and a client that is still sending would lose the error response.
func (s *socket) Close() error {
	s.listener.silent.Delete(s)
	if s.linger.Swap(false) && s.CloseWrite() == nil && s.setReadDeadlineNow(time.Now().Add(lingerTimeout)) == nil {
		_, _ = io.Copy(io.Discard, s.TCPConn) // however it ends, the socket is closed next
	}
	if !s.closed.Swap(true) {
		<-s.listener.slots
	}
	return s.TCPConn.Close()
}
