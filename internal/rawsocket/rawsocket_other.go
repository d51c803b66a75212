//go:build !linux || !(amd64 || arm64)

package httpapi

import (
	"io"
	"net"
)

func newRawSocket(conn *net.TCPConn) io.ReadWriter { return conn }
