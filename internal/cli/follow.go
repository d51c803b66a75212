package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/retry"
)

// longPoll is how long each request of a command that follows the cluster waits for a change. The client
// retries for that long too, so a shorter outage passes unremarked.
const longPoll = 10 * time.Second

// untilInterrupted runs a command that has no end of its own. Ctrl-C and SIGTERM end it, as a success.
func (s session) untilInterrupted(follow func(context.Context) error) error {
	ctx, stop := signal.NotifyContext(s.command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := follow(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// once makes a request within --timeout, and wait more.
func once[T any](ctx context.Context, s session, wait time.Duration, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout()+wait)
	defer cancel()
	return request(ctx)
}

// persist repeats a long poll for as long as the cluster cannot serve it, and says when that starts and ends.
// A command's first request does not go through it, so that a wrong address is an error.
func persist[T any](ctx context.Context, s session, request func(ctx context.Context, wait time.Duration) (T, error)) (T, error) {
	pauses := retry.NewBackoff(100*time.Millisecond, 2*time.Second).WithJitter(0.5)
	for wait := longPoll; ; {
		answer, err := once(ctx, s, wait, func(ctx context.Context) (T, error) { return request(ctx, wait) })
		hasFailed := wait < longPoll
		if err == nil && hasFailed {
			printNote(s.output, "The cluster answers again.")
		}
		if ctx.Err() != nil || !api.IsTransient(err) {
			return answer, err
		}
		if !hasFailed {
			printNote(s.output, "The cluster does not answer, so this keeps trying: "+printable(err.Error()))
		}
		// Without a wait, the end of the outage shows at once.
		wait = time.Millisecond
		pauses.Wait(ctx)
	}
}

// nextEvents waits for the events that follow a cursor.
func nextEvents(ctx context.Context, s session, filter api.EventFilter, cursor string) (api.ChangeEvents, error) {
	return persist(ctx, s, func(ctx context.Context, wait time.Duration) (api.ChangeEvents, error) {
		return s.Events(ctx, api.EventQuery{EventFilter: filter, After: cursor, Wait: api.Duration(wait)})
	})
}
