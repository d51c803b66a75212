package load

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strconv"
)

// A Node is a machine whose ports are handed out.
type Node int

// AppendName appends the name by which servers know n.
func (n Node) AppendName(b []byte) []byte {
	return strconv.AppendInt(append(b, 'n'), int64(n), 10)
}

func (n Node) String() string { return string(n.AppendName(nil)) }

// AppendID appends the text of a lease's id. It has 20 bytes, as those of users do.
func AppendID(b []byte, id uint64) []byte {
	const least14Digits = 1e13
	return strconv.AppendUint(append(b, "match-"...), least14Digits+id, 10)
}

// ResidentID returns the id of a node's nth lease among those that outlast runs. No run grants it.
func ResidentID(n int) uint64 { return 5e13 + uint64(n) }

// A Lease is one port on one node. Its ID is unique within a run.
type Lease struct {
	Node Node
	ID   uint64
	Port uint16
}

func (l Lease) String() string { return fmt.Sprintf("lease %d on %s", l.ID, l.Node) }

// ErrNotHeld means that a server does not have the lease that was to be freed.
var ErrNotHeld = errors.New("no such lease")

// A Conn is one connection to an allocator. Only Close may be called during
// another call, which it must interrupt.
type Conn interface {
	// Allocate asks for any one port on node, for a new lease.
	Allocate(node Node, id uint64) (port uint16, err error)
	// Free ends a lease. It fails if the server does not have it, which [Repeating] needs to be [ErrNotHeld].
	Free(Lease) error
	Close() error
}

// A BatchConn can carry many ops in a request.
type BatchConn interface {
	Conn
	// Batch allocates grants[0], frees frees[0], allocates grants[1] and so
	// on, and sets each grant's Port. The slices are equally long and may
	// overlap: a free can name an earlier grant of the same batch.
	Batch(grants, frees []Lease) error
}

// A RenewConn can renew leases.
type RenewConn interface {
	Conn
	// Renew renews the first count of a node's resident leases. It fails if one is missing.
	// Every call on a connection must give the same count.
	Renew(node Node, count int) error
}

// A Dialer opens a connection to the server at addr.
type Dialer func(ctx context.Context, addr string) (Conn, error)

// Yielding returns a connection that lets other goroutines run after each write. Its answer
// has then mostly arrived by the next read, which spares one that would find nothing.
func Yielding(conn net.Conn) net.Conn { return yieldingConn{conn} }

type yieldingConn struct{ net.Conn }

func (c yieldingConn) Write(p []byte) (int, error) {
	defer runtime.Gosched()
	return c.Conn.Write(p)
}
