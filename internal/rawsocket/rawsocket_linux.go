//go:build amd64 || arm64

package rawsocket

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

type socket struct {
	conn          *net.TCPConn
	raw           syscall.RawConn
	receive, send transfer
}

// transfer is one direction of a socket. It is kept so that a call allocates no closure.
type transfer struct {
	buffer []byte
	moved  int
	errno  syscall.Errno
	try    func(fd uintptr) (done bool)
}

// New returns the reads and writes of a connection.
func New(conn *net.TCPConn) io.ReadWriter {
	s := &socket{conn: conn}
	s.raw, _ = conn.SyscallConn() // it fails only for a nil conn
	s.receive.try = func(fd uintptr) bool { return s.receive.call(syscall.SYS_RECVFROM, fd, 0) }
	s.send.try = func(fd uintptr) bool { return s.send.call(syscall.SYS_SENDTO, fd, syscall.MSG_NOSIGNAL) }
	return s
}

// call returns false if the socket is not ready.
func (t *transfer) call(trap, fd, flags uintptr) bool {
	for {
		n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&t.buffer[0])), uintptr(len(t.buffer)), flags, 0, 0)
		if t.moved, t.errno = int(n), errno; errno != syscall.EINTR {
			return errno != syscall.EAGAIN
		}
	}
}

// run makes one transfer of some of p. when is the function that waits until the socket is ready.
func (t *transfer) run(p []byte, name string, when func(try func(uintptr) bool) error) (int, error) {
	t.buffer = p
	err := when(t.try)
	t.buffer = nil
	switch {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, os.NewSyscallError(name, t.errno)
	default:
		return t.moved, nil
	}
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) == 0 || len(p) > maxTransfer {
		return s.conn.Read(p)
	}
	n, err := s.receive.run(p, "recvfrom", s.raw.Read)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if len(p) == 0 || len(p) > maxTransfer {
		return s.conn.Write(p)
	}
	n, err := s.send.run(p, "sendto", s.raw.Write)
	if err != nil || n == len(p) {
		return n, err
	}
	rest, err := s.conn.Write(p[n:])
	return n + rest, err
}
