package httpapi

import (
	"sync/atomic"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

// A write's weight is the size of its body plus requestWeight. maxLoad admits about 30,000
// plain writes at once, or 200 full batches, which is a second or two of work.
const (
	maxLoad       = 16 << 20
	requestWeight = 448
)

// load is admission control for writes: the total weight of those in progress. Refusing a write
// before it is decoded costs almost nothing, which keeps the cores free for admitted writes,
// renewals and Raft.
type load struct{ weight atomic.Int64 }

func weightOf(c *fasthttp.RequestCtx) int64 { return requestWeight + int64(len(c.PostBody())) }

// enter admits a write. If it does, the caller must call leave.
func (l *load) enter(c *fasthttp.RequestCtx) error {
	// The check ignores this request's weight, so that large requests are not starved by small ones.
	if weight := weightOf(c); l.weight.Add(weight)-weight >= maxLoad {
		l.leave(c)
		return api.Errorf(api.ErrOverloaded, "this member has all the writes that it can work on; nothing was changed, so try again after a pause")
	}
	return nil
}

func (l *load) leave(c *fasthttp.RequestCtx) { l.weight.Add(-weightOf(c)) }

// setAside stops counting a write that is going to wait, until resume is called.
func (l *load) setAside(c *fasthttp.RequestCtx) (resume func()) {
	l.leave(c)
	return func() { l.weight.Add(weightOf(c)) }
}
