package httpapi

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/semaphore"

	"github.com/portd/portd/api"
)

// Bodies over smallBody have at most maxLargeBodies between them, from their
// headers until their answers.
const (
	smallBody      = 64 << 10
	maxLargeBodies = 256 << 20
)

// An idle connection would otherwise keep the buffers of its largest request and answer.
func init() { fasthttp.SetBodySizePoolLimit(smallBody, smallBody) }

// bodies bounds the memory of large requests. It goes by their headers, as
// fasthttp allocates all that those announce before a byte of it arrives.
type bodies struct {
	gate *gate
	room *semaphore.Weighted
	// expected has a *body for each *fasthttp.RequestHeader whose body is being read.
	expected sync.Map
}

// body is the room that one request has.
type body struct {
	room *semaphore.Weighted
	held atomic.Int64
	// refusal is why it has none, and so may only be small.
	refusal error
	expiry  *time.Timer
}

// expect is fasthttp's HeaderReceived.
func (all *bodies) expect(header *fasthttp.RequestHeader) (config fasthttp.RequestConfig) {
	const chunked = -1
	size := int64(header.ContentLength())
	if size == chunked {
		size = api.MaxBodyBytes
	}
	if size <= smallBody || size > api.MaxBodyBytes {
		return config
	}
	b := &body{room: all.room}
	if _, b.refusal = all.gate.identify(header); b.refusal == nil && all.room.TryAcquire(size) {
		b.held.Store(size)
	} else if config.MaxRequestBodySize = smallBody; b.refusal == nil {
		b.refusal = api.Errorf(api.ErrOverloaded, "this member has all the large requests that it can hold; nothing was changed, so try again after a pause")
	}
	// fasthttp may drop a connection without calling either handler.
	b.expiry = time.AfterFunc(2*transferTimeout, func() {
		all.expected.CompareAndDelete(header, b)
		b.keep(0)
	})
	all.expected.Store(header, b)
	return config
}

// arrived returns the room of a request that has been read or has failed, or nil
// for a small one. The caller must give it back.
func (all *bodies) arrived(c *fasthttp.RequestCtx) *body {
	found, large := all.expected.LoadAndDelete(&c.Request.Header)
	if !large {
		return nil
	}
	b := found.(*body)
	b.expiry.Stop()
	b.keep(len(c.PostBody()))
	return b
}

// keep gives back all but size bytes.
func (b *body) keep(size int) {
	held := b.held.Swap(0)
	kept := min(held, int64(size))
	b.held.Add(kept)
	b.room.Release(held - kept)
}
