package httpapi

import (
	"context"
	"net"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/internal/cluster"
)

// conn is a client's connection as fasthttp sees it, above any TLS. Only the
// goroutine that serves it changes its fields.
type conn struct {
	net.Conn
	socket *socket

	// withCaller is shared, with this connection as its caller.
	shared, withCaller context.Context
}

func connOf(c *fasthttp.RequestCtx) *conn { return c.Conn().(*conn) }

// asCaller returns shared with this connection as its caller. It keeps the
// result, so that a busy connection does not allocate one for each request.
func (c *conn) asCaller(shared context.Context) context.Context {
	if c.shared != shared {
		c.shared, c.withCaller = shared, cluster.WithCaller(shared, c)
	}
	return c.withCaller
}
