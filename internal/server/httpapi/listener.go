package httpapi

import (
	"crypto/tls"
	"errors"
	"math"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/portd/portd/internal/rawsocket"
	"github.com/portd/portd/internal/server/auth"
)

const (
	// maxConnections bounds the buffers and goroutines of clients.
	maxConnections = 65536
	// acceptPause spaces out tries while there is no descriptor or slot to spare.
	acceptPause = 10 * time.Millisecond
	// backlogDrain is ample time to accept and read all that waits in the backlog.
	backlogDrain = 2 * time.Second
)

// descriptors returns how many files and sockets the process may have open.
func descriptors() int64 {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return math.MaxInt32
	}
	return int64(min(files.Cur, math.MaxInt32))
}

// listener bounds the number of connections, and works around how fasthttp accepts and closes them.
type listener struct {
	net.Listener
	tls     *tls.Config // or nil
	stalls  *stalls
	answers *answers
	// hasTokens says that a connection is anonymous until it has shown one.
	hasTokens bool
	anonymous anonymous
	// slots has a token for each connection. Without one, a client waits.
	slots   chan struct{}
	closed  chan struct{}
	closing sync.Once
	// silent has, as keys, the connections that have sent nothing yet, such as the spares of a
	// client's pool. Close ends them, or a shutdown would wait 5 s for them.
	silent sync.Map
	// lateUntil is backlogDrain after Accept last had to wait for a slot. Requests that arrive
	// before then may have waited in the backlog. Only Accept uses it.
	lateUntil time.Time
}

// newListener leaves an eighth of the process's descriptors to its files and peers.
func newListener(accepting net.Listener, secrets *auth.Secrets, stalls *stalls, answers *answers) *listener {
	return &listener{
		Listener: accepting, tls: secrets.APITLS(), hasTokens: secrets.Tokens() != nil,
		stalls: stalls, answers: answers, closed: make(chan struct{}),
		slots: make(chan struct{}, min(maxConnections, descriptors()/8*7)),
	}
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	// fasthttp would stop serving for good. The client waits in the backlog instead.
	for errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		l.makeRoom()
		time.Sleep(acceptPause)
		accepted, err = l.Listener.Accept()
	}
	if err != nil {
		return nil, err
	}
	if !l.takeSlot() {
		_ = accepted.Close()
		return l.Listener.Accept() // for its error
	}
	tcp := accepted.(*net.TCPConn)
	s := &socket{TCPConn: tcp, raw: rawsocket.New(tcp), listener: l, lateUntil: l.lateUntil}
	l.silent.Store(s, nil)
	c := &conn{Conn: s, socket: s, anonymous: l.hasTokens}
	if c.anonymous {
		l.anonymous.add(s)
	}
	if l.tls != nil {
		c.Conn = tls.Server(s, l.tls)
	}
	return c, nil
}

// takeSlot returns false if the listener is closed before there is one.
func (l *listener) takeSlot() bool {
	select {
	case l.slots <- struct{}{}:
		return true
	default:
	}
	for {
		l.makeRoom()
		select {
		case l.slots <- struct{}{}:
			return true
		case <-l.closed:
			return false
		case <-time.After(acceptPause):
		}
	}
}

// makeRoom closes an anonymous connection, if there is one. It is called repeatedly while
// clients wait for a slot.
func (l *listener) makeRoom() {
	l.lateUntil = time.Now().Add(backlogDrain)
	l.anonymous.closeOne()
}

func (l *listener) Close() error {
	err := l.Listener.Close()
	l.closing.Do(func() { close(l.closed) })
	for c := range l.silent.Range {
		_ = c.(*socket).CloseRead() // its worker reads the end, and closes it
	}
	return err
}
