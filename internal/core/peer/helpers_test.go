package peer_test

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"

	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
)

const ourCluster = "ours"

// endpoint is a port, and the listener under it.
type endpoint struct {
	*peer.Port
	net.Listener
	accepted atomic.Int64
}

func (e *endpoint) Accept() (net.Conn, error) {
	conn, err := e.Listener.Accept()
	if err == nil {
		e.accepted.Add(1)
	}
	return conn, err
}

func (e *endpoint) Close() error { return e.Listener.Close() }

func (e *endpoint) address() string { return e.Addr().String() }

// serve starts a member of a cluster, or of none if that is empty.
func serve(t *testing.T, id, cluster string) *endpoint {
	t.Helper()
	e := &endpoint{Listener: portdtest.Must(net.Listen("tcp", portdtest.Loopback(portdtest.ReservePort(t))))(t)}
	e.Port = peer.Serve(e, peer.Plain, id, e.address(), slog.New(slog.DiscardHandler))
	e.SetCluster(cluster)
	t.Cleanup(e.stop)
	return e
}

func (e *endpoint) stop() { _ = e.Port.Close() } // a test may have stopped it already

// pair returns the members a and b of one cluster. Only a knows where the other is.
func pair(t *testing.T) (a, b *endpoint) {
	t.Helper()
	a, b = serve(t, "a", ourCluster), serve(t, "b", ourCluster)
	a.SetMembers(map[string]string{"b": b.address()})
	return a, b
}

// serveEcho gives a member the method echo, and returns how often that has run.
func (e *endpoint) serveEcho() *atomic.Int64 {
	runs := new(atomic.Int64)
	e.Handle("echo", func(_ context.Context, request []byte) []byte {
		runs.Add(1)
		return request
	})
	return runs
}

func (e *endpoint) echo(t *testing.T, member string) error {
	return portdtest.ErrorOf(e.Call(t.Context(), member, "echo", nil))
}
