package httpapi

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
)

// conn is a client's connection as fasthttp sees it, above any TLS. Only the
// goroutine that serves it changes its fields.
type conn struct {
	net.Conn
	socket *socket
	head   headScanner
	// anonymous is set until the client shows a good token, if the member has tokens.
	anonymous bool
	// answer is set while a large one is being sent.
	answer *answer

	// withCaller caches the context shared, with this connection set as its caller, and actor.
	shared, withCaller context.Context
	actor              raftfsm.Actor
}

func connOf(c *fasthttp.RequestCtx) *conn { return c.Conn().(*conn) }

// noteState is fasthttp's ConnState.
func noteState(client net.Conn, state fasthttp.ConnState) {
	c := client.(*conn)
	switch state {
	case fasthttp.StateActive:
		// A pipelined request began in an earlier read, so it is not known where its headers end.
		c.head.ended = c.head.ended || !c.head.begun
	case fasthttp.StateIdle:
		c.head = headScanner{}
		c.releaseAnswer()
		if c.anonymous {
			c.socket.listener.anonymous.noteAnswer(c.socket)
		}
	case fasthttp.StateClosed:
		c.releaseAnswer()
		c.stopBeingAnonymous()
	case fasthttp.StateNew, fasthttp.StateHijacked:
	}
}

func (c *conn) stopBeingAnonymous() {
	if c.anonymous {
		c.anonymous = false
		c.socket.listener.anonymous.remove(c.socket)
	}
}

func (c *conn) Read(p []byte) (int, error) {
	if c.head.bareLF {
		return 0, errBareLF
	}
	n, err := c.Conn.Read(p)
	c.head.scan(p[:n])
	return n, err
}

// Write sends a large answer in chunks, to see whether the client still reads.
func (c *conn) Write(p []byte) (written int, _ error) {
	if c.answer == nil {
		return c.Conn.Write(p)
	}
	for chunk := range slices.Chunk(p, answerChunk) {
		n, err := c.Conn.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
		c.socket.listener.answers.progress(time.Now(), c.answer)
	}
	return written, nil
}

// countAnswer counts the request's answer against the budget, if it is large and has not been
// counted. It can fail only if refusable is set.
func (c *conn) countAnswer(request *fasthttp.RequestCtx, refusable bool) (err error) {
	if c.answer != nil || request.IsBodyStream() || len(request.Response.Body()) <= smallAnswer {
		return nil
	}
	all, size := c.socket.listener.answers, cap(request.Response.Body())
	if !refusable {
		c.answer = all.force(time.Now(), size, c.socket.abort)
		return nil
	}
	if c.answer, err = all.admit(time.Now(), size, c.socket.abort); err != nil {
		request.Response.ReleaseBody(smallAnswer)
	}
	return err
}

func (c *conn) releaseAnswer() {
	if c.answer != nil {
		c.socket.listener.answers.release(c.answer)
		c.answer = nil
	}
}

// asCaller returns shared with this connection as its caller, and an actor. It keeps the
// result, so that a busy connection does not allocate one for each request.
func (c *conn) asCaller(shared context.Context, actor raftfsm.Actor) context.Context {
	if c.shared != shared || c.actor != actor {
		c.shared, c.actor, c.withCaller = shared, actor, cluster.WithActor(cluster.WithCaller(shared, c), actor)
	}
	return c.withCaller
}
