package httpapi

import (
	"errors"
	"net"
	"syscall"
	"time"
)

// onHangUp calls gone if the client closes its connection before stop is called.
// fasthttp would not notice until the handler returned, and a waiter that nobody
// listens to would still be granted its ports.
func onHangUp(client net.Conn, gone func()) (stop func()) {
	socket, encrypted := socketOf(client)
	raw, err := socket.SyscallConn()
	if err != nil || client.SetReadDeadline(time.Time{}) != nil {
		gone()
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		// It peeks, as any byte belongs to the client's next request. But TLS
		// takes its leave with a message, so there any byte counts as that.
		_ = raw.Read(func(fd uintptr) bool { // fails when stop ends it
			n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
			if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR) {
				return false
			}
			if n <= 0 || encrypted {
				gone()
			}
			return true
		})
	}()
	return func() {
		// fasthttp sets a deadline of its own before it reads again.
		_ = client.SetReadDeadline(time.Unix(1, 0))
		<-done
	}
}
