package peer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

var (
	// ErrNotSent means that a call certainly did not run.
	ErrNotSent = errors.New("the peer is out of reach")
	// ErrNoAnswer means that a call may have run.
	ErrNoAnswer = errors.New("the peer did not answer")
)

// Call runs a method on a member, over the one connection that all calls to it
// share. It fails with [ErrNotSent] or [ErrNoAnswer].
func (p *Port) Call(ctx context.Context, member, method string, request []byte) ([]byte, error) {
	return p.linkTo(member).call(ctx, method, request)
}

// callAlone makes a call on a connection of its own.
func (p *Port) callAlone(ctx context.Context, dial func(context.Context) (net.Conn, error), method string, request []byte) ([]byte, error) {
	connCtx, hangUp := context.WithCancel(p.ctx)
	defer hangUp()
	l := newLink()
	go l.run(func() (net.Conn, error) { return dial(connCtx) }, func() {})
	return l.call(ctx, method, request)
}

// linkTo returns the link to a member, and starts one if there is none.
func (p *Port) linkTo(member string) *link {
	p.mu.RLock()
	l := p.links[member]
	p.mu.RUnlock()
	if l != nil {
		return l
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links[member] == nil {
		p.links[member] = newLink()
		go p.links[member].run(
			func() (net.Conn, error) { return p.dialMember(p.ctx, member, nil) },
			sync.OnceFunc(func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				delete(p.links, member)
			}))
	}
	return p.links[member]
}

// link is one connection for calls, from its dial to its first failure.
type link struct {
	// dialled is closed once out or dialErr is set.
	dialled chan struct{}
	out     *outbox
	dialErr error

	mu       sync.Mutex
	lastCall uint64
	pending  map[uint64]pendingCall
}

type pendingCall struct {
	place   uint64 // in the outbox
	outcome chan outcome
}

type outcome struct {
	answer []byte
	err    error
}

func newLink() *link {
	return &link{dialled: make(chan struct{}), pending: map[uint64]pendingCall{}}
}

// run dials, and delivers answers until the connection fails. It calls retire
// before any caller hears of that, so that a retry gets a new link.
func (l *link) run(dial func() (net.Conn, error), retire func()) {
	conn, err := dial()
	if err != nil {
		retire()
		l.dialErr = err
		close(l.dialled)
		return
	}
	l.out = startOutbox(conn)
	close(l.dialled)

	err = l.deliverAnswers(conn, retire)
	retire()
	_ = conn.Close()

	l.mu.Lock()
	defer l.mu.Unlock()
	handed := l.out.close()
	for _, call := range l.pending {
		verdict := ErrNoAnswer
		if call.place > handed {
			verdict = ErrNotSent
		}
		call.outcome <- outcome{err: fmt.Errorf("%w: %w", verdict, err)}
	}
}

func (l *link) deliverAnswers(conn net.Conn, retire func()) error {
	in := bufio.NewReaderSize(impatientReader{conn}, readBuffer)
	for parting := false; !parting || !l.closeIfIdle(); {
		f, err := readFrame(in, maxBody)
		if err != nil {
			return err
		}
		switch call, waiting := l.forget(f.call); {
		case f.tag == tagGoodbye:
			parting = true
			retire()
		case !waiting: // a keep-alive, or the caller has given up
		case f.tag == tagRefused:
			call.outcome <- outcome{err: fmt.Errorf("%w: it is starting, or its version lacks the call", ErrNotSent)}
		default:
			call.outcome <- outcome{answer: f.body}
		}
	}
	return net.ErrClosed
}

// closeIfIdle takes no more calls, if none is pending.
func (l *link) closeIfIdle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) == 0 {
		l.out.close()
	}
	return len(l.pending) == 0
}

func (l *link) call(ctx context.Context, method string, request []byte) ([]byte, error) {
	select {
	case <-l.dialled:
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", ErrNotSent, ctx.Err())
	}
	if l.dialErr != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, l.dialErr)
	}
	number, result, err := l.send(method, request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	select {
	case o := <-result:
		return o.answer, o.err
	case <-ctx.Done():
		if _, waiting := l.forget(number); waiting {
			_, _ = l.out.put(frame{call: number, tag: tagCancel}) // or it ends with the connection
		}
		return nil, fmt.Errorf("%w: %w", ErrNoAnswer, ctx.Err())
	}
}

func (l *link) send(method string, request []byte) (number uint64, result <-chan outcome, err error) {
	call := pendingCall{outcome: make(chan outcome, 1)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastCall++
	if call.place, err = l.out.put(frame{call: l.lastCall, tag: method, body: request}); err != nil {
		return 0, nil, err
	}
	l.pending[l.lastCall] = call
	return l.lastCall, call.outcome, nil
}

func (l *link) forget(number uint64) (pendingCall, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	call, ok := l.pending[number]
	delete(l.pending, number)
	return call, ok
}

// impatientReader fails when no byte comes for silenceLimit.
type impatientReader struct{ conn net.Conn }

func (r impatientReader) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return 0, err
	}
	return r.conn.Read(p)
}
