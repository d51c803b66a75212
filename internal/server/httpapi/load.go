package httpapi

import (
	"sync/atomic"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

// A write weighs its body and requestWeight. maxLoad lets in some 30,000 plain
// ones at once, or 200 full batches: a second or two of work.
const (
	maxLoad       = 16 << 20
	requestWeight = 448
)

// load is the writes that a member is working on. To refuse one more before it
// is decoded costs next to nothing, which keeps the cores free for those that
// were let in, for renewals, and for Raft.
type load struct{ weight atomic.Int64 }

func weightOf(c *fasthttp.RequestCtx) int64 { return requestWeight + int64(len(c.PostBody())) }

// enter admits a write. If it does, the caller must call leave.
func (l *load) enter(c *fasthttp.RequestCtx) error {
	// Going by the weight before it, a large request has the same chance as a small one.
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
