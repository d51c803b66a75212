// Package peer is the transport between members. One TCP port carries the traffic of every Raft
// group, and remote calls from one member to another. It runs in every member.
//
// Members are named by id, and only this package knows their addresses, so a member can move
// without a change to any Raft configuration. Every connection opens with a hello that names
// the intended cluster and member, and any other listener refuses it.
package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/internal/rawsocket"
)

// acceptPause spaces out tries when the process is short of descriptors.
const acceptPause = 50 * time.Millisecond

// drainTimeout bounds the wait for a caller that is frozen or cut off.
const drainTimeout = time.Second

// Port is a member's end of all peer traffic. It is safe for concurrent use.
type Port struct {
	id        string
	advertise string
	cluster   atomic.Pointer[string]
	listener  net.Listener
	// secure returns the TLS that both ends of a new connection use, or nil for none.
	secure func() *tls.Config
	log    *slog.Logger
	book   addressBook

	anonymousConns anonymousConns

	// ctx ends when the port closes, and every connection with it.
	ctx   context.Context
	close context.CancelFunc

	// leaving is closed by Drain, and answering counts the connections that it waits for.
	leaving   chan struct{}
	answering atomic.Int64

	lostLinks chan string

	mu       sync.RWMutex
	handlers map[string]registered
	streams  map[int]*raftStream // by group
	links    map[linkKey]*link
	reach    map[string]Reach // by member
}

// Plain is the secure argument of [Serve] for a port without TLS.
func Plain() *tls.Config { return nil }

// Serve starts to accept peers on listener, as the member id that others reach at advertise.
// Until [Port.SetCluster] it answers only anonymous peers. If secure returns a configuration,
// every connection is mutual TLS with it.
func Serve(listener net.Listener, secure func() *tls.Config, id, advertise string, log *slog.Logger) *Port {
	p := &Port{
		id: id, advertise: advertise, listener: listener, secure: secure, log: log,
		leaving:   make(chan struct{}),
		lostLinks: make(chan string, maxLostLinks),
		handlers:  map[string]registered{},
		streams:   map[int]*raftStream{},
		links:     map[linkKey]*link{},
	}
	p.cluster.Store(new(string))
	p.ctx, p.close = context.WithCancel(context.Background())
	p.Handle(probeMethod, answerProbe)
	go p.acceptLoop()
	return p
}

// ID returns this member's id.
func (p *Port) ID() string { return p.id }

// SetCluster gives the port its cluster's id, after which it accepts that cluster's members.
func (p *Port) SetCluster(cluster string) { p.cluster.Store(&cluster) }

// Drain stops listening, and gives callers a moment to collect their answers and
// hang up. A call that is cut off instead has an unknown outcome. Call it once.
func (p *Port) Drain() {
	_ = p.listener.Close() // if it fails, Close ends the rest
	close(p.leaving)
	for began := time.Now(); p.answering.Load() > 0 && time.Since(began) < drainTimeout; {
		time.Sleep(time.Millisecond)
	}
}

// Close stops listening and ends every connection.
func (p *Port) Close() error {
	p.close()
	if err := p.listener.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

func (p *Port) acceptLoop() {
	for {
		conn, err := p.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			p.log.Debug("cannot accept a peer", "error", err)
			time.Sleep(acceptPause)
		default:
			setAckTimeout(conn, ackTimeout)
			conn = bind(p.ctx, p.secured(conn, tls.Server))
			go p.admit(conn, p.anonymousConns.add(conn))
		}
	}
}

// secured returns a socket under the port's TLS, if it has any. The first read or write shakes hands.
func (p *Port) secured(socket net.Conn, encrypt func(net.Conn, *tls.Config) *tls.Conn) net.Conn {
	socket = rawsocket.Wrap(socket)
	if config := p.secure(); config != nil {
		return tlsConn{encrypt(socket, config)}
	}
	return socket
}

type tlsConn struct{ *tls.Conn }

// Close skips TLS's close_notify, whose write could block on a frozen peer.
func (c tlsConn) Close() error { return c.NetConn().Close() }

// boundConn is a connection that closes when a context ends.
type boundConn struct {
	net.Conn
	unbind func() bool
}

func bind(ctx context.Context, conn net.Conn) net.Conn {
	return boundConn{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}
