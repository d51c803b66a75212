//go:build !linux

package httpapi

import (
	"errors"
	"syscall"
)

// probe reports whether a socket's peer has stopped sending for good, and whether
// there is unread input, which hides the former. It does not wait.
func probe(fd int) (closed, unread bool) {
	n, _, err := syscall.Recvfrom(fd, make([]byte, 1), syscall.MSG_PEEK)
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR) {
		return false, false
	}
	return n <= 0, n > 0
}
