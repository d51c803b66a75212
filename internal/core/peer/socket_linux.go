package peer

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// setAckTimeout has the kernel end a connection on which something sent stays
// unacknowledged that long. By default it would go on trying for a quarter of an hour.
func setAckTimeout(socket net.Conn, timeout time.Duration) {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return
	}
	// These fail only on a closed socket, which its next read or write reports.
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(timeout.Milliseconds()))
		})
	}
}
