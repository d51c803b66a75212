package sdk

import (
	"context"
	"encoding/json"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/retry"
)

// A listener and its relay exchange lines of JSON. The listener sends one call, and the next when
// that is done. A later agent relays for an earlier supervisor, so the messages must stay compatible.

// toRelay has a call, or is a ping.
type toRelay struct {
	Call *Call `json:"call,omitzero"`
	Ping bool  `json:"ping,omitzero"`
}

// toListener has the server as portd has it now.
type toListener struct {
	Server api.Server `json:"server"`
	// Done is the number of the call that portd has just answered, if any.
	Done    uint64     `json:"done,omitzero"`
	Refusal *api.Error `json:"refusal,omitzero"`
}

// pingSpacing is the least time between two pings to the relay, as some games send one each frame.
const pingSpacing = 100 * time.Millisecond

// ServeRelay talks to a relay until the connection fails, and closes it. It must not be called concurrently.
func (l *Listener) ServeRelay(conn net.Conn) {
	ctx, cancel := context.WithCancel(context.Background())
	l.countLink(1)
	var senders sync.WaitGroup
	var sending sync.Mutex
	send := func(message toRelay) {
		sending.Lock()
		defer sending.Unlock()
		_ = json.NewEncoder(conn).Encode(message) // the read below fails too
	}
	senders.Go(func() { l.sendCalls(ctx, send) })
	senders.Go(func() { l.sendPings(ctx, send) })

	for decoder := json.NewDecoder(conn); ; {
		var news toListener
		if decoder.Decode(&news) != nil {
			break
		}
		l.update(news)
	}
	l.countLink(-1)
	cancel()
	_ = conn.Close()
	senders.Wait()
}

func (l *Listener) countLink(change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.links += change
}

// sendCalls starts with the head of the queue, even if an earlier relay has had it.
func (l *Listener) sendCalls(ctx context.Context, send func(toRelay)) {
	var sent uint64
	for {
		if head := l.head(); head != nil && head.Sequence != sent {
			sent = head.Sequence
			send(toRelay{Call: head})
		}
		select {
		case <-l.queued:
		case <-ctx.Done():
			return
		}
	}
}

// head returns the next call to deliver, if any.
func (l *Listener) head() *Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) == 0 {
		return nil
	}
	call := l.queue[0].Call
	// A server that the game has since taken back must not be claimed on its way through the queue.
	if call.offersServer() && slices.ContainsFunc(l.queue[1:], (*queuedCall).withdrawsServer) {
		call.Change.State, call.Change.ReserveFor = api.ServerReserved, 0
	}
	return &call
}

func (l *Listener) sendPings(ctx context.Context, send func(toRelay)) {
	for {
		select {
		case <-l.pinged:
			send(toRelay{Ping: true})
			retry.Sleep(ctx, pingSpacing)
		case <-ctx.Done():
			return
		}
	}
}
