package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/retry"
)

// The bounds of the pause between two rounds of the members.
const (
	firstPause   = 50 * time.Millisecond
	longestPause = time.Second
)

// send repeats a request until it is answered, or to repeat it is unsafe or too late.
func (c *Client) send(ctx context.Context, r request) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, &unanswered{api.ErrUnavailable, err}
	}
	start := time.Now()
	pauses := retry.NewBackoff(firstPause, longestPause).WithJitter(0.5)
	member, wait := int(c.preferred.Load()), r.wait
	if r.firstMember != nil {
		member = r.firstMember.index
	}
	var failure error
	var pause time.Duration

	for tried := 0; ; {
		result, passed := c.try(ctx, member, r, wait)
		if !api.IsTransient(result.err) {
			return result.answer, result.err
		}
		// An attempt that ctx cut short says less of the cause than the one before it, unless it may have been applied.
		if failure == nil || ctx.Err() == nil || errors.Is(result.err, api.ErrOutcomeUnknown) {
			failure = graver(failure, result.err)
		}
		// Retries go alone, because the failure of a shared request can hide a call's own refusal.
		r.firstAttempt = nil
		next := (member + passed) % len(c.members)
		if !errors.Is(ctx.Err(), context.Canceled) {
			// Of the requests that one member fails, only the first moves the rest on.
			c.preferred.CompareAndSwap(int64(member), int64(next))
		}
		if r.unrepeatable && errors.Is(failure, api.ErrOutcomeUnknown) {
			return nil, withContextError(ctx, failure)
		}

		// A full queue is the shard's, so another member would only add to it.
		pause, tried = max(pause, result.retryAfter), tried+passed
		if tried >= len(c.members) || errors.Is(result.err, api.ErrOverloaded) {
			pause += pauses.Next()
			if r.singleRound || c.retryFor < 0 || time.Since(start)+pause-r.wait > c.retryFor {
				return nil, withContextError(ctx, failure)
			}
			retry.Sleep(ctx, pause)
			pause, tried = 0, tried%len(c.members)
		}
		if ctx.Err() != nil {
			return nil, withContextError(ctx, failure)
		}
		if member = next; r.wait > 0 {
			// Zero would ask a watch for its default.
			wait = max((r.wait - time.Since(start)).Round(time.Millisecond), time.Millisecond)
		}
	}
}

// graver returns the failure to report. Once an attempt may have been applied,
// no later refusal to serve undoes that.
func graver(earlier, later error) error {
	if errors.Is(earlier, api.ErrOutcomeUnknown) {
		return earlier
	}
	return later
}

func withContextError(ctx context.Context, failure error) error {
	if err := ctx.Err(); err != nil && !errors.Is(failure, err) {
		return fmt.Errorf("%w (%w)", failure, err)
	}
	return failure
}
