package httpapi

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/semaphore"

	"github.com/portd/portd/api"
)

// Bodies larger than smallBody share a budget of maxLargeBodies. Each counts from the arrival
// of its headers until it is answered.
const (
	smallBody      = 64 << 10
	maxLargeBodies = 256 << 20
)

// An idle connection would otherwise keep the buffers of its largest request and answer.
func init() { fasthttp.SetBodySizePoolLimit(smallBody, smallBody) }

// bodies bounds the memory of large requests. It reserves by the length in the headers, because
// fasthttp allocates that much before the body arrives.
type bodies struct {
	access *accessControl
	room   *semaphore.Weighted
	// expected has a *body for each *fasthttp.RequestHeader whose body is being read.
	expected sync.Map
}

// body is one request's reservation.
type body struct {
	room *semaphore.Weighted
	held atomic.Int64
	// refusal is why the request got no reservation, and so is limited to smallBody.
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
	_, b.refusal = all.access.identify(header)
	if b.refusal == nil && !all.room.TryAcquire(size) {
		b.refusal = api.Errorf(api.ErrOverloaded, "this member has all the large requests that it can hold; nothing was changed, so try again after a pause")
	}
	if b.refusal == nil {
		b.held.Store(size)
	} else {
		config.MaxRequestBodySize = smallBody
	}
	// fasthttp may drop a connection without calling either handler.
	b.expiry = time.AfterFunc(2*transferTimeout, func() {
		all.expected.CompareAndDelete(header, b)
		b.keep(0)
	})
	all.expected.Store(header, b)
	return config
}

// arrived returns the reservation of a request that has been read or has failed, or nil for a
// small request. The caller must release it with keep(0).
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

// keep shrinks the reservation to size bytes.
func (b *body) keep(size int) {
	held := b.held.Swap(0)
	kept := min(held, int64(size))
	b.held.Add(kept)
	b.room.Release(held - kept)
}
