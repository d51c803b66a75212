package httpapi

import (
	"errors"

	"golang.org/x/sys/unix"
)

// probe reports whether a socket's peer has stopped sending for good, even behind
// unread input, and whether there is such input. It does not wait.
func probe(fd int) (closed, unread bool) {
	polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN | unix.POLLRDHUP}}
	_, err := unix.Poll(polled, 0)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll(polled, 0)
	}
	events := polled[0].Revents
	return events&(unix.POLLRDHUP|unix.POLLHUP|unix.POLLERR) != 0, events&unix.POLLIN != 0
}
