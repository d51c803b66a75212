package load

import (
	"context"
	"fmt"
	"strconv"
)

// A Node is a machine whose ports are handed out.
type Node int

// AppendName appends the name by which servers know n.
func (n Node) AppendName(b []byte) []byte {
	return strconv.AppendInt(append(b, 'n'), int64(n), 10)
}

func (n Node) String() string { return string(n.AppendName(nil)) }

// A Lease is one port on one node. Its ID is unique within a run.
type Lease struct {
	Node Node
	ID   uint64
	Port uint16
}

func (l Lease) String() string { return fmt.Sprintf("lease %d on %s", l.ID, l.Node) }

// A Conn is one connection to an allocator. Only Close may be called during
// another call, which it must interrupt.
type Conn interface {
	// Allocate asks for any one port on node, for a new lease.
	Allocate(node Node, id uint64) (port uint16, err error)
	// Free ends a lease. It fails if the server does not have it.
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

// A Dialer opens a connection to the server at addr.
type Dialer func(ctx context.Context, addr string) (Conn, error)
