//go:build !linux

package peer

import (
	"net"
	"time"
)

// setAckTimeout leaves the system's own timeout in place.
func setAckTimeout(net.Conn, time.Duration) {}
