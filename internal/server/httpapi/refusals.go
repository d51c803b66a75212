package httpapi

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

// refuseUnreadable answers what fasthttp could not read as a request.
func (s *Server) refuseUnreadable(c *fasthttp.RequestCtx, err error) {
	refusal := api.Errorf(api.ErrInvalid, "the request is not valid HTTP/1.1, or did not arrive in time")
	socket := connOf(c).socket
	large := s.bodies.arrived(c)
	if large != nil {
		large.keep(0)
	}
	if os.IsTimeout(err) && len(c.Request.Header.Host()) == 0 {
		// The client has sent no request, so it gets no answer: a connection pool would take
		// that for the answer to its next request.
		_ = socket.CloseWrite() // the write that follows fails, and ends the connection
		return
	}
	if errors.Is(err, fasthttp.ErrBodyTooLarge) && large != nil && large.refusal != nil {
		refusal = api.AsError(large.refusal)
	} else if errors.Is(err, fasthttp.ErrBodyTooLarge) {
		refusal = api.Errorf(api.ErrTooLarge, "the body is over %d MiB; send less at a time", api.MaxBodyBytes>>20)
	} else if connOf(c).head.bareLF {
		refusal = api.Errorf(api.ErrInvalid, "the request's lines end in a bare LF; end each with CR LF")
	} else if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](err); ok {
		refusal = api.Errorf(api.ErrInvalid, "the URL and headers are over %d KiB", maxHeaderBytes>>10)
	}
	writeError(c, refusal)
	s.metrics.requests.WithLabelValues("unknown", string(refusal.Code)).Inc()
	socket.linger.Store(true)
}

func notFound(_ context.Context, c *fasthttp.RequestCtx) error {
	return api.Errorf(api.ErrNotFound, "there is no route %.256q; the API's are under /v1, such as POST /v1/allocate", c.URI().PathOriginal())
}

func methodNotAllowed(_ context.Context, c *fasthttp.RequestCtx) error {
	// The router always lists OPTIONS, which no route takes.
	listed := strings.Split(string(c.Response.Header.Peek(fasthttp.HeaderAllow)), ", ")
	allowed := strings.Join(slices.DeleteFunc(listed, func(method string) bool { return method == fasthttp.MethodOptions }), ", ")
	c.Response.Header.Set(fasthttp.HeaderAllow, allowed)
	return api.Errorf(api.ErrMethodNotAllowed, "this route does not take %.16q; use %s", c.Method(), allowed)
}
