package peer

import (
	"net"
	"sync/atomic"
	"time"
)

const (
	// silenceLimit is how long a peer may send nothing while a message or keep-alive is due. It
	// is needed because a frozen or cut-off peer does not close its connections.
	silenceLimit = 2 * time.Second
	// ackTimeout is how long the kernel waits for a peer's machine to
	// acknowledge data or a TCP keep-alive. It ends idle connections to a machine
	// that has vanished, and outlasts a follower whose disk pauses during a snapshot.
	ackTimeout = 15 * time.Second
)

// timeoutReader fails when no byte comes for silenceLimit, unless it is idle.
type timeoutReader struct {
	conn net.Conn
	// idle is set between two messages, and cleared by the first byte of the next.
	idle atomic.Bool
}

func (r *timeoutReader) Read(p []byte) (int, error) {
	var deadline time.Time
	if !r.idle.Swap(false) {
		deadline = time.Now().Add(silenceLimit)
	}
	if err := r.conn.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	n, err := r.conn.Read(p)
	if err != nil {
		_ = r.conn.Close() // so that a further read does not wait again
	}
	return n, err
}

// requestConn is the accepting end of a Raft connection, on which requests and answers
// alternate. It adds the read deadline that Raft lacks: Raft reads a snapshot in its main loop,
// so a stalled sender would block elections.
type requestConn struct {
	net.Conn
	reader timeoutReader
}

func newRequestConn(conn net.Conn) *requestConn {
	c := &requestConn{Conn: conn, reader: timeoutReader{conn: conn}}
	c.reader.idle.Store(true)
	return c
}

func (c *requestConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *requestConn) Write(p []byte) (int, error) {
	c.reader.idle.Store(true)
	return c.Conn.Write(p)
}
