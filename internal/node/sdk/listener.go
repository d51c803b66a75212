// Package sdk serves Agones's SDK to one game server, over gRPC, REST and a WebSocket. It runs on
// a user's machine.
//
// A [Listener] runs in the server's supervisor, so that a game's streams outlive the agent. It has
// no token, and never talks to portd. It checks each call against the last state that it knows,
// and queues it. A [Relay] in the agent takes the calls to portd one at a time, and brings back
// the server as portd has it. Calls are numbered, and a server shows the number of the last one that
// it took. So none is applied twice, and the listener knows which ones a state already includes.
package sdk

import (
	"context"
	"encoding/json"
	"reflect"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/agones"
	"github.com/portd/portd/internal/wakeup"
)

const (
	// Past maxQueued calls or maxQueuedBytes, only state calls are taken.
	maxQueued      = 1000
	maxQueuedBytes = 16 << 20
	// outcomeWait is how long a call waits for portd's answer. If none comes, it and the
	// calls after it are answered from the last known state, until portd answers again.
	outcomeWait = 500 * time.Millisecond
)

// Config is what a listener starts with.
type Config struct {
	Server    api.Server `json:"server"`
	Namespace string     `json:"namespace,omitzero"`
	// Health is the template's, and may be nil.
	Health *api.Health `json:"health,omitzero"`
	// Trace, if set, is told each call and its outcome, as a line of text.
	Trace func(string) `json:"-"`
}

// Listener is the state behind one server's SDK. It is safe for concurrent use.
type Listener struct {
	config Config
	// pinged has an element after a ping, and queued after a change to the head of the queue.
	pinged, queued chan struct{}

	mu sync.Mutex
	// known is the server as portd has it. shown has the queued calls applied too.
	known, shown api.Server
	queue        []*queuedCall
	queuedBytes  int
	sequence     uint64
	// links counts the relays that are connected. stalled says that one has not answered in time.
	links   int
	stalled bool

	// players has the ids of the connected players, oldest first.
	players []string
	// lastAllocated differs after each claim and Allocate. stoppedAt is when portd stopped the server.
	lastAllocated, stoppedAt time.Time
	watchers                 map[watcher]struct{}
	published                *agones.GameServer
}

// queuedCall is a call that portd has not answered.
type queuedCall struct {
	Call
	bytes int
	// done is closed once the outcome is set.
	done    chan struct{}
	result  api.Server
	refusal *api.Error
}

// NewListener returns a listener that has no relay yet: see [Listener.ServeRelay].
func NewListener(config Config) *Listener {
	return &Listener{
		config: config, known: config.Server, shown: config.Server, sequence: config.Server.Sequence,
		pinged: make(chan struct{}, 1), queued: make(chan struct{}, 1), watchers: map[watcher]struct{}{},
	}
}

// server returns the server as the game sees it, with its own writes.
func (l *Listener) server() api.Server {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.shown
}

// submit makes a call that is no state call, and returns the server as it leaves it. build runs
// under the lock, and may return nil for nothing to do. A change that the server cannot take is
// refused with the given code.
func (l *Listener) submit(ctx context.Context, code connect.Code, build func(shown api.Server) (*Call, error)) (api.Server, error) {
	queued, err := l.enqueueUnlessFull(code, build)
	if queued == nil {
		return api.Server{}, err
	}
	server, refusal := l.awaitOutcome(ctx, queued)
	if refusal != nil {
		return server, agones.Errorf(code, "%s", refusal.Message)
	}
	return server, nil
}

func (l *Listener) enqueueUnlessFull(code connect.Code, build func(api.Server) (*Call, error)) (*queuedCall, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) >= maxQueued || l.queuedBytes >= maxQueuedBytes {
		return nil, agones.Errorf(connect.CodeResourceExhausted, "%d calls are waiting for portd or its agent to return; try again later", len(l.queue))
	}
	call, err := build(l.shown)
	if call == nil {
		return nil, err
	}
	queued, err := l.enqueue(*call)
	if err != nil {
		return nil, agones.Errorf(code, "%s", api.AsError(err).Message)
	}
	return queued, nil
}

// setState makes a state call, which never fails.
func (l *Listener) setState(ctx context.Context, change api.ServerChange) {
	if queued := l.enqueueState(change); queued != nil {
		_, _ = l.awaitOutcome(ctx, queued)
	}
}

func (l *Listener) enqueueState(change api.ServerChange) *queuedCall {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shown.State.Ended() {
		return nil
	}
	call := Call{Change: change, At: time.Now()}
	if l.known.Claim != nil {
		call.SeenClaim = l.known.Claim.At
	}
	if change.State == api.ServerAllocated {
		l.lastAllocated = call.At
	}
	// Of the state calls past the limit only the latest is kept, which bounds the queue.
	if last := len(l.queue) - 1; last >= maxQueued {
		l.queuedBytes -= l.queue[last].bytes
		close(l.queue[last].done)
		l.queue = l.queue[:last]
	}
	queued, _ := l.enqueue(call) // a state fits any server
	return queued
}

// enqueue adds a call, unless the server cannot take it. The caller holds the lock.
func (l *Listener) enqueue(call Call) (*queuedCall, error) {
	call.Sequence = l.sequence + 1
	if err := call.Change.Normalize(); err != nil {
		return nil, err
	}
	next, err := call.applyTo(l.shown)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(call)
	if err != nil {
		return nil, err
	}
	queued := &queuedCall{Call: call, bytes: len(encoded), done: make(chan struct{})}
	l.sequence, l.shown = call.Sequence, next
	l.queue, l.queuedBytes = append(l.queue, queued), l.queuedBytes+queued.bytes
	wakeup.Send(l.queued)
	return queued, nil
}

// awaitOutcome returns portd's answer to a call. If that does not come soon, it returns the server
// as the game now sees it.
func (l *Listener) awaitOutcome(ctx context.Context, queued *queuedCall) (api.Server, *api.Error) {
	l.mu.Lock()
	inContact := l.links > 0 && !l.stalled
	l.mu.Unlock()
	var late bool
	if inContact {
		select {
		case <-queued.done:
			return queued.result, queued.refusal
		case <-time.After(outcomeWait):
			late = true
		case <-ctx.Done():
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stalled = l.stalled || late && len(l.queue) > 0
	l.publish()
	return l.shown, nil
}

// update takes what a relay has sent.
func (l *Listener) update(news toListener) {
	l.mu.Lock()
	defer l.mu.Unlock()
	expected := l.known
	l.noteServer(news.Server)
	if len(l.queue) > 0 && l.queue[0].Sequence == news.Done {
		head := l.queue[0]
		l.queue[0], l.queue, l.queuedBytes = nil, l.queue[1:], l.queuedBytes-head.bytes
		head.result, head.refusal, l.stalled = l.known, news.Refusal, false
		close(head.done)
		wakeup.Send(l.queued)
		expected, _ = head.applyTo(expected)
	}

	// To apply a long queue again after each of its calls would take quadratic time.
	expected.Version, expected.Sequence = l.known.Version, l.known.Sequence
	if len(l.queue) > 0 && reflect.DeepEqual(expected, l.known) {
		l.shown.Version = l.known.Version
	} else {
		l.shown = l.known
		for _, queued := range l.queue {
			l.shown, _ = queued.applyTo(l.shown)
		}
	}
	l.publish()
}

func (l *Listener) noteServer(server api.Server) {
	before := l.known
	l.known, l.sequence = server, max(l.sequence, server.Sequence)
	switch {
	case server.Claim != nil && (before.Claim == nil || !server.Claim.At.Equal(before.Claim.At)):
		l.lastAllocated = server.Claim.At
	case server.State == api.ServerAllocated && l.lastAllocated.IsZero():
		l.lastAllocated = time.Now() // somebody has reported that state through the API
	}
	if server.State == api.ServerShutdown && l.stoppedAt.IsZero() {
		l.stoppedAt = time.Now()
	}
}

// NoteStop shows the game that it is being stopped, which the relay may not have said yet.
func (l *Listener) NoteStop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stoppedAt.IsZero() {
		l.stoppedAt = time.Now()
		l.publish()
	}
}

// Undelivered returns the calls that portd has not answered.
func (l *Listener) Undelivered() []Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	calls := make([]Call, len(l.queue))
	for i, queued := range l.queue {
		calls[i] = queued.Call
	}
	return calls
}
