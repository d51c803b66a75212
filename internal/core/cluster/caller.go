package cluster

import (
	"context"

	"github.com/portd/portd/api"
)

// Caller is the client on whose behalf work is sent to a leader.
type Caller interface {
	// GaveUp reports whether the client is known to have disconnected. It is called before
	// every try, from any goroutine. It must be cheap when retry is false, as every request
	// pays for that call.
	GaveUp(retry bool) bool
}

type callerKey struct{}

// WithCaller returns a context whose requests are not sent to a leader once the caller has
// given up. The caller may by then have continued through another member, and a late write
// could undo what it did there.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

func callerGaveUp(ctx context.Context, retry bool) bool {
	caller, known := ctx.Value(callerKey{}).(Caller)
	return known && caller.GaveUp(retry)
}

// Abandoned returns the error for a request whose caller has given up. A client sees it only if
// it closed just the sending half of its connection.
func Abandoned() *api.Error {
	return api.Errorf(api.ErrUnavailable, "the request was delayed, and its client closed the connection meanwhile; nothing was changed, so try again")
}
