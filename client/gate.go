package client

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

var errGateRefused = errors.New("the request was withdrawn")

// gate decides at the last moment, once there is a connection, whether a request's body is sent.
// Cancelling the request would not do: that leaves it unknown whether it was sent.
type gate struct {
	// decide is called at most once, from a goroutine of the transport.
	decide func() bool
	once   sync.Once
	// refused means that no byte of the body was sent, or will be.
	refused atomic.Bool
}

// guard makes the gate stand before a request's body.
func (g *gate) guard(outgoing *http.Request, body []byte) {
	open := func() io.ReadCloser { return io.NopCloser(gatedReader{g, bytes.NewReader(body)}) }
	outgoing.Body = open()
	outgoing.GetBody = func() (io.ReadCloser, error) { return open(), nil }
}

type gatedReader struct {
	gate *gate
	body io.Reader
}

func (r gatedReader) Read(buffer []byte) (int, error) {
	r.gate.once.Do(func() { r.gate.refused.Store(!r.gate.decide()) })
	if r.gate.refused.Load() {
		return 0, errGateRefused
	}
	return r.body.Read(buffer)
}
