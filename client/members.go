package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/portd/portd/api"
)

const (
	// trustFor is how long after its last answer a member gets requests without a probe.
	trustFor = time.Second
	// probeDelay is how long a probe may go unanswered before the next member is probed too.
	probeDelay = 250 * time.Millisecond
	// hedgeDelay is the same for a renewal or a heartbeat, which waits for a commit.
	hedgeDelay = 500 * time.Millisecond
)

var errOvertaken = errors.New("another member answered first")

// member is one address of the cluster, and what the client has seen of it.
type member struct {
	// index is its place in [Client.members].
	index         int
	url, hostPort string
	probes        singleflight.Group

	mu         sync.Mutex
	answeredAt time.Time
	// watches ends when the member seems to hang. It is nil until a watch needs it.
	watches    context.Context
	endWatches context.CancelFunc
}

func (m *member) noteAnswer() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.answeredAt = time.Now()
}

func (m *member) hasAnsweredLately() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.answeredAt) < trustFor
}

// noteSilence sends the member's watches elsewhere. They could not tell that it hangs until their wait ends.
func (m *member) noteSilence() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.watches != nil {
		m.endWatches()
		m.watches = nil
	}
}

// untilSilence returns a context that also ends at [member.noteSilence].
func (m *member) untilSilence(ctx context.Context) (_ context.Context, release func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.watches == nil {
		m.watches, m.endWatches = context.WithCancel(context.Background())
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(m.watches, func() { cancel(errOvertaken) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// untilOvertaken returns a context for a repeatable write that goes straight to a leader. It ends if
// the write is slow and the leader then loses a race of probes. A forwarding member would notice
// a hung leader as soon, so without this, to skip the hop could cost the whole answerTimeout.
func (c *Client) untilOvertaken(ctx context.Context, leader *member) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	slow := time.AfterFunc(hedgeDelay, func() {
		// The winner is not preferred for it: a leader that is cut off from its peers answers probes too.
		if _, place := c.race(ctx, leader.index, probeDelay, c.probe); place > 0 {
			cancel(errOvertaken)
		}
	})
	return ctx, func() {
		slow.Stop()
		cancel(nil)
	}
}

// probe asks whether a member answers at all. Concurrent calls share one request.
func (c *Client) probe(ctx context.Context, m *member) outcome {
	shared := m.probes.DoChan("", func() (any, error) {
		r := request{method: http.MethodGet, path: "/livez", anyAnswer: true}
		return nil, c.attempt(context.WithoutCancel(ctx), m, r, 0).err
	})
	select {
	case result := <-shared:
		return outcome{err: result.Err}
	case <-ctx.Done():
		return outcome{err: &unanswered{api.ErrUnavailable, fmt.Errorf("no answer from portd at %s: %w", m.url, ctx.Err())}}
	}
}

// try makes one attempt, starting at a member. If that fails, passed says how
// many members it has ruled out, from that one on.
//
// A write that a hung member has been sent has an unknown outcome, and takes
// seconds to give up on. So where there is a choice, a request goes only to a
// member that has just answered.
func (c *Client) try(ctx context.Context, first int, r request, wait time.Duration) (_ outcome, passed int) {
	m := c.members[first]
	switch {
	case len(c.members) > 1 && r.hedged:
		result, _ := c.choose(ctx, first, c.hedgeDelay(ctx, r), func(ctx context.Context, m *member) outcome {
			return c.deliver(ctx, m, r, 0)
		})
		return result, len(c.members)
	case len(c.members) > 1 && !m.hasAnsweredLately(), r.timeout == noTimeout:
		result, place := c.choose(ctx, first, probeDelay, c.probe)
		if result.err != nil {
			return result, len(c.members)
		}
		if place > 0 {
			return outcome{err: &unanswered{api.ErrUnavailable, fmt.Errorf("no answer from portd at %s", m.url)}}, place
		}
	}
	return c.deliver(ctx, m, r, wait), 1
}

// deliver makes an attempt at a member, in the request's own way if it has one.
func (c *Client) deliver(ctx context.Context, m *member, r request, wait time.Duration) outcome {
	if r.firstAttempt != nil {
		return r.firstAttempt(ctx, m, r)
	}
	return c.attempt(ctx, m, r, wait)
}

// hedgeDelay leaves time to ask every member in the first half of the request's time.
func (c *Client) hedgeDelay(ctx context.Context, r request) time.Duration {
	limit := r.attemptTimeout()
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline))
	}
	return min(hedgeDelay, limit/time.Duration(2*len(c.members)))
}

// choose is a race whose winner becomes the preferred member.
func (c *Client) choose(ctx context.Context, first int, delay time.Duration, ask func(context.Context, *member) outcome) (_ outcome, place int) {
	result, place := c.race(ctx, first, delay, ask)
	if winsRace(result.err) {
		c.preferred.Store(int64((first + place) % len(c.members)))
	}
	return result, place
}

// winsRace counts a full queue as an answer. It is the shard's, so another member would only add to it.
func winsRace(err error) bool { return !api.IsTransient(err) || errors.Is(err, api.ErrOverloaded) }

// race asks the members in turn, without waiting longer than delay
// for any. It returns the first answer, and how far from first its member is.
func (c *Client) race(ctx context.Context, first int, delay time.Duration, ask func(context.Context, *member) outcome) (_ outcome, place int) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type finish struct {
		outcome
		place int
	}
	finishes := make(chan finish, len(c.members))
	indexOf := func(place int) int { return (first + place) % len(c.members) }
	var silent []*member // by place, and nil once it has finished
	var failure outcome

	for finished := 0; finished < len(c.members); {
		var patience <-chan time.Time
		if place := len(silent); place < len(c.members) {
			m := c.members[indexOf(place)]
			silent, patience = append(silent, m), time.After(delay)
			go func() { finishes <- finish{ask(ctx, m), place} }()
		}
		select {
		case <-patience:
		case f := <-finishes:
			if winsRace(f.err) {
				for _, m := range silent[:f.place] {
					if m != nil {
						m.noteSilence()
					}
				}
				return f.outcome, f.place
			}
			failure.err, failure.retryAfter = graver(failure.err, f.err), max(failure.retryAfter, f.retryAfter)
			silent[f.place] = nil
			finished++
		}
	}
	return failure, 0
}
