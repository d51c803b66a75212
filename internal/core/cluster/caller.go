package cluster

import (
	"context"

	"github.com/portd/portd/api"
)

// Caller is the client on whose behalf work is sent to a leader.
type Caller interface {
	// GaveUp reports whether the client is known to have left. It is asked before
	// every try, from any goroutine, and must be cheap unless the try is a retry.
	GaveUp(retry bool) bool
}

type callerKey struct{}

// WithCaller returns a context whose work is sent to no leader once the caller
// has given up. By then the caller may have gone on through another member, and
// a late write would undo what it did there.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

func callerGaveUp(ctx context.Context, retry bool) bool {
	caller, known := ctx.Value(callerKey{}).(Caller)
	return known && caller.GaveUp(retry)
}

// Abandoned returns the refusal of a request whose caller has given up. Only a
// client that has closed no more than its sending side gets to read it.
func Abandoned() *api.Error {
	return api.Errorf(api.ErrUnavailable, "the request was delayed, and its client closed the connection meanwhile; nothing was changed, so try again")
}
