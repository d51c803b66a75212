package peer

import (
	"bufio"
	"context"
	"net"
	"sync"
	"time"

	"github.com/portd/portd/internal/beat"
)

const (
	// keepAlivePeriod is how often the answering side shows that it is there.
	keepAlivePeriod = 2 * beat.Period
	// silenceLimit is how long a caller waits for any sign of it. A frozen or
	// cut-off peer does not close its connections.
	silenceLimit = 2 * time.Second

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
	go p.keepAlive(ctx, send)

	limit := uint32(maxBody)
	if stranger {
		limit = maxStrangerBody
	}
	var cancels sync.Map // of the calls that are running, by number
	in := bufio.NewReaderSize(conn, readBuffer)
	for {
		request, err := readFrame(in, limit)
		if err != nil {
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

func (p *Port) keepAlive(ctx context.Context, send func(frame)) {
	for leaving := p.leaving; ; {
		select {
		case <-ctx.Done():
			return
		case <-leaving:
			leaving = nil
			send(frame{tag: tagGoodbye})
		case <-time.After(beat.Until(keepAlivePeriod)):
			send(frame{tag: tagKeepAlive})
		}
	}
}
