//go:build !linux || !(amd64 || arm64)

package rawsocket

import (
	"io"
	"net"
)

// New returns the connection itself, as raw calls are made only on Linux.
func New(conn *net.TCPConn) io.ReadWriter { return conn }
