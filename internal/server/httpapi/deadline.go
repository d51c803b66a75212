package httpapi

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// workTimeout leaves time to answer within the promised 5 s.
	workTimeout = 4500 * time.Millisecond
	// slowWorkTimeout is for the few requests that move whole shards.
	slowWorkTimeout = 10 * time.Minute
	// sharingPeriod is how long one context is handed to new requests.
	sharingPeriod = 100 * time.Millisecond
)

// deadlines gives the requests that start close together one context. A
// context of its own would cost each request four allocations and a timer.
type deadlines struct {
	current atomic.Pointer[sharedContext]
}

type sharedContext struct {
	ctx   context.Context
	until time.Time
}

// contextAt returns a context that ends at most workTimeout after now. Two
// callers that race to renew it each get a good one.
func (d *deadlines) contextAt(now time.Time) context.Context {
	if shared := d.current.Load(); shared != nil && now.Before(shared.until) {
		return shared.ctx
	}
	ctx, cancel := context.WithDeadline(context.Background(), now.Add(workTimeout))
	context.AfterFunc(ctx, cancel) // it has no owner to cancel it sooner
	d.current.Store(&sharedContext{ctx: ctx, until: now.Add(sharingPeriod)})
	return ctx
}
