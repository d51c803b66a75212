package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/api"
)

// group is the calls that share one request. It gives each the outcome that a
// request of its own would have had, whenever its context ends.
type group[P any] struct {
	member *member
	// The combiner's lock guards these three until the group is sent.
	calls   []*sharedCall[P]
	size    int
	overdue *time.Timer
	// done is closed once every call has its outcome.
	done chan struct{}

	// mu orders the start of the request's body against callers that give up.
	mu sync.Mutex
	// waiting counts the calls that were sent and have not given up.
	waiting int
	// gate and cancel are those of the request in which they were sent.
	gate   *gate
	cancel context.CancelCauseFunc
}

type sharedCall[P any] struct {
	ctx  context.Context
	part P
	// sent is guarded by the group's lock.
	sent    bool
	outcome outcome
}

// await returns a call's outcome, as soon as it is known or the call's context ends.
func (g *group[P]) await(call *sharedCall[P]) outcome {
	select {
	case <-g.done:
		return call.outcome
	case <-call.ctx.Done():
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if !call.sent {
		return g.unsent(call)
	}
	// The member may hold the request for an election, and must not apply this call after its caller
	// has gone on, perhaps to undo it. So the request is withdrawn, though others wait for its answer.
	// If the call was overtaken, the member hangs, and they should move on too.
	cause := context.Cause(call.ctx)
	answerable := g.gate.withdraw()
	g.waiting--
	switch {
	case errors.Is(cause, errOvertaken):
		g.cancel(cause)
	case !answerable || g.waiting == 0:
		g.cancel(errWithdrawn)
	}
	return outcome{err: &unanswered{api.ErrOutcomeUnknown, fmt.Errorf("no answer from portd at %s: %w", g.member.url, cause)}}
}

func (g *group[P]) unsent(call *sharedCall[P]) outcome {
	return outcome{err: &unanswered{api.ErrUnavailable, fmt.Errorf("not sent to portd at %s: %w", g.member.url, context.Cause(call.ctx))}}
}

// send sets the outcome of every call.
func (g *group[P]) send(c *Client, f format[P]) {
	for {
		var calls []*sharedCall[P]
		for _, call := range g.calls {
			if call.ctx.Err() == nil {
				calls = append(calls, call)
			} else {
				call.outcome = g.unsent(call)
			}
		}
		if len(calls) == 0 || g.exchange(c, f, calls) {
			return
		}
	}
}

// exchange makes one request. It reports false, and has sent none of the calls,
// if one of them ended while the connection was being made.
func (g *group[P]) exchange(c *Client, f format[P], calls []*sharedCall[P]) bool {
	// The request belongs to no one caller. The attempt limits its time.
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	parts := make([]P, len(calls))
	for i, call := range calls {
		parts[i] = call.part
	}
	r := f.merge(parts)
	r.gate = &gate{decide: func() bool { return g.markSent(calls, r.gate, cancel) }}
	whole := c.attempt(ctx, g.member, r, 0)
	if r.gate.refused.Load() {
		return false
	}

	outcomes := g.splitOutcome(f, r, parts, whole)
	for i, call := range calls {
		call.outcome = outcomes[i]
		// It was dropped for another's sake, which must not count as a failure of its own.
		if r.gate.withdrawn.Load() && errors.Is(call.outcome.err, api.ErrUnavailable) {
			call.outcome = outcome{err: errSendAlone}
		}
	}
	return true
}

// splitOutcome returns each part's share of the outcome of their request r.
func (g *group[P]) splitOutcome(f format[P], r request, parts []P, whole outcome) []outcome {
	if whole.err == nil {
		if outcomes, ok := f.split(parts, whole.answer); ok {
			return outcomes
		}
		whole = outcome{err: r.lost(fmt.Errorf("%s did not answer %s as portd does: %.200q", g.member.url, r.path, whole.answer))}
	}
	if !concernsAll(whole.err) || r.gate.wasCutShort() {
		whole = outcome{err: errSendAlone}
	}
	return slices.Repeat([]outcome{whole}, len(parts))
}

// markSent commits the calls to being sent, unless one of them has ended. A caller that gives up
// before this is certainly not applied, and the outcome of one that gives up later is unknown.
func (g *group[P]) markSent(calls []*sharedCall[P], gate *gate, cancel context.CancelCauseFunc) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slices.ContainsFunc(calls, func(call *sharedCall[P]) bool { return call.ctx.Err() != nil }) {
		return false
	}
	for _, call := range calls {
		call.sent = true
	}
	g.waiting, g.gate, g.cancel = len(calls), gate, cancel
	return true
}

// concernsAll reports whether each call would have failed as their shared request did. Any
// other refusal may be the fault of one call, and has changed nothing, so each can be sent again.
func concernsAll(err error) bool {
	return api.IsTransient(err) || errors.Is(err, api.ErrInternal) || refusesSerials(err)
}
