package rawsocket

import (
	"io"
	"net"
)

// maxTransfer keeps a raw system call short, as the collector must wait for it.
const maxTransfer = 16 << 10

// Wrap returns a TCP connection whose reads, and small writes, are raw. It returns any other as it is.
func Wrap(plain net.Conn) net.Conn {
	if tcp, ok := plain.(*net.TCPConn); ok {
		return conn{tcp, New(tcp)}
	}
	return plain
}

type conn struct {
	net.Conn
	raw io.ReadWriter
}

// Read fills only a part of a large buffer, as most messages are small whatever their reader has room for.
func (c conn) Read(p []byte) (int, error) { return c.raw.Read(p[:min(len(p), maxTransfer)]) }

func (c conn) Write(p []byte) (int, error) { return c.raw.Write(p) }
