package client

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

var errWithdrawn = errors.New("the request was withdrawn")

// gate lets a request be withdrawn at any moment, and still learn whether it was applied.
// Cancelling the request would leave that unknown.
type gate struct {
	// decide says whether to send the body. A goroutine of the transport calls
	// it at most once, when there is a connection.
	decide func() bool
	once   sync.Once
	// refused means that decide said no, so that no byte of the body was sent.
	refused atomic.Bool
	// withdrawn means that no further byte of the body is sent.
	withdrawn atomic.Bool

	// mu guards what the transport reports. It keeps [gate.withdraw] from closing
	// a connection that has passed to another request.
	mu sync.Mutex
	// socket is nil unless the request has one to itself.
	socket halfCloser
	// written says that the whole request was, and answered that its answer has begun.
	written, answered bool
	// cutShort says that a withdrawal kept the end of the request from being written.
	cutShort bool
}

type halfCloser interface{ CloseWrite() error }

// guard returns the request with the gate before its body.
func (g *gate) guard(outgoing *http.Request, body []byte) *http.Request {
	open := func() io.ReadCloser { return io.NopCloser(gatedReader{g, bytes.NewReader(body)}) }
	outgoing.Body = open()
	outgoing.GetBody = func() (io.ReadCloser, error) { return open(), nil }
	return outgoing.WithContext(httptrace.WithClientTrace(outgoing.Context(), &httptrace.ClientTrace{
		GotConn:              g.noteConn,
		WroteHeaderField:     g.noteHeader,
		WroteRequest:         g.noteWrite,
		GotFirstResponseByte: g.noteAnswer,
	}))
}

func (g *gate) noteConn(info httptrace.GotConnInfo) {
	conn := info.Conn
	if encrypted, ok := conn.(*tls.Conn); ok {
		conn = encrypted.NetConn() // TLS would write a message to close, which can block
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.socket, _ = conn.(halfCloser)
	g.answered = false // an earlier answer was a redirect
}

// noteHeader detects HTTP/2, in which requests share a socket, by one of its pseudo-headers.
func (g *gate) noteHeader(name string, _ []string) {
	if name == ":method" {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.socket = nil
	}
}

func (g *gate) noteWrite(info httptrace.WroteRequestInfo) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.written = g.written || info.Err == nil
	g.cutShort = !g.written && g.socket != nil && g.withdrawn.Load()
}

func (g *gate) noteAnswer() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.answered = true
}

// withdraw closes the sending side of the request's socket. The member then drops the request
// wherever it would drop that of a client that has gone, and still answers it. withdraw
// reports false if there is no such socket, and the caller must then cancel the request.
func (g *gate) withdraw() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.withdrawn.Swap(true) || g.answered {
		return true
	}
	return g.socket != nil && g.socket.CloseWrite() == nil
}

func (g *gate) wasCutShort() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.cutShort
}

type gatedReader struct {
	gate *gate
	body *bytes.Reader
}

func (r gatedReader) Read(buffer []byte) (int, error) {
	r.gate.once.Do(func() { r.gate.refused.Store(!r.gate.decide()) })
	// The transport also reads past the end, and an error there would pass for a request cut short.
	if r.body.Len() > 0 && (r.gate.refused.Load() || r.gate.withdrawn.Load()) {
		return 0, errWithdrawn
	}
	return r.body.Read(buffer)
}
