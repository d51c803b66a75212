package peer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
)

var (
	// ErrNotSent means that a call certainly did not run.
	ErrNotSent = errors.New("the peer is out of reach")
	// ErrNoAnswer means that a call may have run.
	ErrNoAnswer = errors.New("the peer did not answer")

	errRefused = fmt.Errorf("%w: it is starting, or its version lacks the call", ErrNotSent)
)

// Call runs a method on a member, over the one connection that all calls to it
// share. It fails with [ErrNotSent] or [ErrNoAnswer].
func (p *Port) Call(ctx context.Context, member, method string, request []byte) ([]byte, error) {
	return p.linkTo(linkKey{member: member}).call(ctx, method, request)
}

// callAlone makes a call on a connection of its own.
func (p *Port) callAlone(ctx context.Context, dial func(context.Context) (net.Conn, error), method string, request []byte) ([]byte, error) {
	l := startLink(p.ctx, dial, func() {})
	defer l.hangUp()
	return l.call(ctx, method, request)
}

// linkKey names a link. Probes have a link of their own, so that they neither
// wait behind other calls nor hold them up.
type linkKey struct {
	member string
	probes bool
}

// linkTo returns a link to a member, and starts it if there is none.
func (p *Port) linkTo(key linkKey) *link {
	p.mu.RLock()
	l := p.links[key]
	p.mu.RUnlock()
	if l != nil {
		return l
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links[key] == nil {
		p.links[key] = startLink(p.ctx,
			func(ctx context.Context) (net.Conn, error) { return p.dialLink(ctx, key.member) },
			sync.OnceFunc(func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				delete(p.links, key)
				if key.probes {
					p.noteLostLink(key.member)
				}
			}))
	}
	return p.links[key]
}

// dialLink dials a member. If that fails, it also closes the probes' connection to the member.
// A firewall may block new connections but pass established ones, and the probes would
// otherwise keep reporting a healthy link.
func (p *Port) dialLink(ctx context.Context, member string) (net.Conn, error) {
	conn, err := p.dialMember(ctx, member, nil)
	if err != nil {
		p.mu.RLock()
		defer p.mu.RUnlock()
		if probes := p.links[linkKey{member: member, probes: true}]; probes != nil {
			probes.hangUp()
		}
	}
	return conn, err
}

// link is one connection for calls, from its dial to its first failure.
type link struct {
	// dialled is closed once out or dialErr is set.
	dialled chan struct{}
	out     *outbox
	dialErr error
	hangUp  context.CancelFunc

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

// startLink starts a link that lasts no longer than ctx.
func startLink(ctx context.Context, dial func(context.Context) (net.Conn, error), retire func()) *link {
	ctx, hangUp := context.WithCancel(ctx)
	l := &link{dialled: make(chan struct{}), hangUp: hangUp, pending: map[uint64]pendingCall{}}
	go l.run(ctx, dial, retire)
	return l
}

// run dials, and delivers answers until the connection fails. It calls retire before it fails
// the pending calls, so that their retries get a new link.
func (l *link) run(ctx context.Context, dial func(context.Context) (net.Conn, error), retire func()) {
	defer l.hangUp()
	conn, err := dial(ctx)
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
	written := l.out.close()
	for _, call := range l.pending {
		cause := ErrNoAnswer
		if call.place > written {
			cause = ErrNotSent
		}
		call.outcome <- outcome{err: fmt.Errorf("%w: %w", cause, err)}
	}
}

func (l *link) deliverAnswers(conn net.Conn, retire func()) error {
	in := bufio.NewReaderSize(&timeoutReader{conn: conn}, readBuffer)
	for draining := false; !draining || !l.closeIfIdle(); {
		f, err := readFrame(in, maxBody)
		if err != nil {
			return err
		}
		call, waiting := l.forget(f.call)
		switch {
		case f.tag == tagGoodbye:
			draining = true
			retire()
		case !waiting: // a keep-alive, or the caller has given up
		case f.tag == tagRefused:
			call.outcome <- outcome{err: errRefused}
		default:
			call.outcome <- outcome{answer: f.body}
		}
	}
	return net.ErrClosed
}

// closeIfIdle closes the outbox if no call is pending, and reports whether it did.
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
