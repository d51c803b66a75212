package peer

import (
	"bufio"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/internal/tick"
)

const (
	// keepAlivePeriod is how often the answering side of a connection sends a keep-alive.
	keepAlivePeriod = 2 * tick.Period

	readBuffer = 64 << 10
)

// A Handler answers a call. Each runs on a goroutine of its own, and ctx ends
// when the caller's connection does.
type Handler func(ctx context.Context, request []byte) (answer []byte)

type registered struct {
	handler Handler
	// anonymous lets processes that are not members call the handler.
	anonymous bool
	// brief marks a handler that never waits long. It gets no context of its own, which saves
	// an allocation.
	brief bool
}

// Handle lets the members of the cluster call a method that never waits long.
func (p *Port) Handle(method string, handler Handler) {
	p.register(method, registered{handler: handler, brief: true})
}

func (p *Port) register(method string, r registered) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handlers[method] = r
}

func (p *Port) handler(method string, anonymous bool) registered {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if r := p.handlers[method]; r.anonymous || !anonymous {
		return r
	}
	return registered{}
}

func (p *Port) answerCalls(conn net.Conn, anonymous bool) {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	defer conn.Close()
	out := startOutbox(conn)
	defer out.close()
	send := out.putBlocking
	p.answering.Add(1)
	defer p.answering.Add(-1)
	var clock keepAliveClock
	clock.note()
	go p.keepAlive(ctx, out, &clock)

	limit := uint32(maxBody)
	if anonymous {
		limit = maxAnonymousBody
	}
	var cancels sync.Map // of the calls that are running, by number
	source := &timeoutReader{conn: conn}
	in := bufio.NewReaderSize(source, readBuffer)
	// An anonymous peer gets two frames: one call, and its cancellation.
	for frames := 0; !anonymous || frames < 2; frames++ {
		source.idle.Store(in.Buffered() == 0)
		request, err := readFrame(in, limit)
		if err != nil || clock.hasLapsed() {
			return
		}
		r := p.handler(request.tag, anonymous)
		switch {
		case request.tag == tagCancel:
			if cancel, running := cancels.Load(request.call); running {
				cancel.(context.CancelFunc)()
			}
		case r.handler == nil:
			send(frame{call: request.call, tag: tagRefused})
		case r.brief:
			go func() { send(frame{call: request.call, tag: tagAnswer, body: r.handler(ctx, request.body)}) }()
		default:
			ctx, cancel := context.WithCancel(ctx)
			cancels.Store(request.call, cancel)
			go func() {
				defer cancel()
				defer cancels.Delete(request.call)
				send(frame{call: request.call, tag: tagAnswer, body: r.handler(ctx, request.body)})
			}()
		}
	}
}

func (p *Port) keepAlive(ctx context.Context, out *outbox, clock *keepAliveClock) {
	for leaving := p.leaving; ; {
		select {
		case <-ctx.Done():
			return
		case <-leaving:
			leaving = nil
			go out.putBlocking(frame{tag: tagGoodbye})
		case <-time.After(tick.Until(keepAlivePeriod)):
			if clock.hasLapsed() {
				out.close()
				return
			}
			clock.note()
			_, _ = out.put(frame{tag: tagKeepAlive}) // a full outbox has bytes to send anyway
		}
	}
}

// keepAliveClock records when a connection's last keep-alive was due, to detect that this
// process was paused. After a gap longer than silenceLimit, the caller has given up on the
// calls still in the socket, and running them now could undo its later work.
type keepAliveClock struct{ last atomic.Pointer[time.Time] }

func (c *keepAliveClock) note() { c.last.Store(new(time.Now())) }

func (c *keepAliveClock) hasLapsed() bool {
	return time.Since(*c.last.Load()) > silenceLimit+keepAlivePeriod
}
