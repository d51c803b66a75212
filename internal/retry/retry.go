// Package retry has the pauses between the tries of an operation. It is used by
// members, agents, commands and the client alike.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Sleep waits for d, and reports whether it did. It returns false as soon as ctx ends.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}

// Backoff gives pauses that double after each failure, up to a limit. It is not
// safe for concurrent use.
type Backoff struct{ pauses backoff.ExponentialBackOff }

// NewBackoff returns pauses that grow from first to longest.
func NewBackoff(first, longest time.Duration) Backoff {
	return Backoff{backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2}}
}

// WithJitter varies each pause by up to a fraction of it, either way, so that
// callers that failed together do not retry together.
func (b Backoff) WithJitter(fraction float64) Backoff {
	b.pauses.RandomizationFactor = fraction
	return b
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration { return b.pauses.NextBackOff() }

// After returns the pause that follows a number of failures in a row, for callers
// that count failures themselves. It does not advance b.
func (b *Backoff) After(failures int) time.Duration {
	fresh := *b
	fresh.Reset()
	for range failures - 1 {
		if fresh.Next() >= fresh.pauses.MaxInterval {
			break
		}
	}
	return fresh.Next()
}

// Wait sleeps for the next pause. It returns false as soon as ctx ends.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Reset starts again from the first pause.
func (b *Backoff) Reset() { b.pauses.Reset() }
