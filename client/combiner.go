package client

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// longestGathering is how long a call may wait behind other requests. They may
	// hang, or be held for an election, and that must not use up the call's time.
	longestGathering = 50 * time.Millisecond
	// maxSharedBytes keeps a shared request below the size from which a member
	// rations bodies, and far below the limits of proxies.
	maxSharedBytes = 60 << 10
	// A call larger than maxPartBytes gains little by sharing, and goes alone.
	maxPartBytes = 8 << 10
)

// errSendAlone is the outcome of a call that must make its own request to get its own answer.
var errSendAlone = errors.New("the call must be sent alone")

// combiner lets concurrent calls share requests. Calls may share if they have
// the same key K and go to the same member; P is a call's part of the request.
//
// While a key has few requests in flight, a call makes its own, at once. Further
// calls gather in a group, which is sent when one of those requests ends. A
// combiner replaces a single attempt, so retries remain each call's own.
type combiner[K comparable, P any] struct {
	client *Client
	format format[P]

	mu sync.Mutex
	// lanes has only those with a request in flight.
	lanes map[laneKey[K]]*lane[P]
}

// format says how calls of one kind share a request.
type format[P any] struct {
	// inFlight is the number of requests behind which calls gather, for gatherFor at most.
	inFlight  int
	gatherFor time.Duration
	maxParts  int
	merge     func(parts []P) request
	// split returns each part's outcome, or false for an answer that is not portd's.
	split func(parts []P, answer []byte) ([]outcome, bool)
}

type laneKey[K comparable] struct {
	member *member
	key    K
}

type lane[P any] struct {
	inFlight int
	// gathering is nil unless calls wait.
	gathering *group[P]
}

func newCombiner[K comparable, P any](c *Client, f format[P]) *combiner[K, P] {
	return &combiner[K, P]{client: c, format: f, lanes: map[laneKey[K]]*lane[P]{}}
}

// attempt is [Client.attempt] for a request r that adds part, of about size bytes, to a shared one.
func (cb *combiner[K, P]) attempt(ctx context.Context, m *member, r request, key K, part P, size int) outcome {
	if size > maxPartBytes {
		return cb.client.attempt(ctx, m, r, 0)
	}
	call := &sharedCall[P]{ctx: ctx, part: part}
	if r.timeout > 0 { // the shared request has only the default limit
		var cancel context.CancelFunc
		call.ctx, cancel = context.WithTimeoutCause(ctx, r.timeout, errHung)
		defer cancel()
	}
	at := laneKey[K]{m, key}
	if g := cb.enter(at, call, size); g == nil {
		defer cb.leave(at)
	} else if result := g.await(call); !errors.Is(result.err, errSendAlone) {
		return result
	}
	return cb.client.attempt(ctx, m, r, 0)
}

// enter returns the group that the call has joined. If that is nil, the caller
// makes its own request, and then calls leave.
func (cb *combiner[K, P]) enter(at laneKey[K], call *sharedCall[P], size int) *group[P] {
	cb.mu.Lock()
	defer cb.mu.Unlock()
	l := cb.lanes[at]
	if l == nil {
		l = &lane[P]{}
		cb.lanes[at] = l
	}
	if l.inFlight < cb.format.inFlight {
		l.inFlight++
		return nil
	}

	if g := l.gathering; g != nil && (len(g.calls) == cb.format.maxParts || g.size+size > maxSharedBytes) {
		cb.dispatch(at, l)
	}
	if l.gathering == nil {
		cb.gather(at, l)
	}
	g := l.gathering
	g.calls = append(g.calls, call)
	g.size += size
	return g
}

// leave notes the end of a request, whose place the gathered calls then take.
func (cb *combiner[K, P]) leave(at laneKey[K]) {
	cb.mu.Lock()
	defer cb.mu.Unlock()
	l := cb.lanes[at]
	l.inFlight--
	if l.gathering != nil && l.inFlight < cb.format.inFlight {
		cb.dispatch(at, l)
	}
	if l.inFlight == 0 {
		delete(cb.lanes, at)
	}
}

// gather starts a group. The caller holds mu.
func (cb *combiner[K, P]) gather(at laneKey[K], l *lane[P]) {
	g := &group[P]{member: at.member, done: make(chan struct{})}
	g.overdue = time.AfterFunc(cb.format.gatherFor, func() {
		cb.mu.Lock()
		defer cb.mu.Unlock()
		if l.gathering == g {
			cb.dispatch(at, l)
		}
	})
	l.gathering = g
}

// dispatch sends the gathered calls. The caller holds mu.
func (cb *combiner[K, P]) dispatch(at laneKey[K], l *lane[P]) {
	g := l.gathering
	g.overdue.Stop()
	l.gathering = nil
	l.inFlight++
	go func() {
		g.send(cb.client, cb.format)
		// Leave first, or a caller's next call could wait behind the request that has just answered it.
		cb.leave(at)
		close(g.done)
	}()
}
