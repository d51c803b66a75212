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
	// keepAlivePeriod is how often the answering side shows that it is there.
	keepAlivePeriod = 2 * tick.Period

	readBuffer = 64 << 10
)

// A Handler answers a call. Each runs on a goroutine of its own, and ctx ends
// when the caller's connection does.
type Handler func(ctx context.Context, request []byte) (answer []byte)

type registered struct {
	handler   Handler
	strangers bool
	// brief spares a handler that never waits long the cost of being cancellable.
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

func (p *Port) handler(method string, stranger bool) registered {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if r := p.handlers[method]; r.strangers || !stranger {
		return r
	}
	return registered{}
}

func (p *Port) answerCalls(conn net.Conn, stranger bool) {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	defer conn.Close()
	out := startOutbox(conn)
	defer out.close()
	send := out.putPatiently
	p.answering.Add(1)
	defer p.answering.Add(-1)
	var clock keepAliveClock
	clock.note()
	go p.keepAlive(ctx, out, &clock)

	limit := uint32(maxBody)
	if stranger {
		limit = maxStrangerBody
	}
	var cancels sync.Map // of the calls that are running, by number
	source := &impatientReader{conn: conn}
	in := bufio.NewReaderSize(source, readBuffer)
	// A stranger makes one call. Whatever it sends next cancels that.
	for frames := 0; !stranger || frames < 2; frames++ {
		source.idle.Store(in.Buffered() == 0)
		request, err := readFrame(in, limit)
		if err != nil || clock.hasLapsed() {
			return
		}
		switch r := p.handler(request.tag, stranger); {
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
			go out.putPatiently(frame{tag: tagGoodbye})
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

// keepAliveClock has when a connection's last keep-alive was due. After a longer gap than
// callers wait for, this process has stood still, and the caller has given up on
// the calls that wait in the socket. To run them now could undo later work.
type keepAliveClock struct{ last atomic.Pointer[time.Time] }

func (c *keepAliveClock) note() { c.last.Store(new(time.Now())) }

func (c *keepAliveClock) hasLapsed() bool {
	return time.Since(*c.last.Load()) > silenceLimit+keepAlivePeriod
}
