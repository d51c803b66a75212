package httpapi

import (
	"context"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/apijson"
)

// fastPath makes the handler of a route that is critical to throughput. readPlain parses common
// bodies without reflection, and returns nil for those that need [decode].
func fastPath[R, A any](readPlain func([]byte) *R, call bodyCall[R, A], write func([]byte, A) []byte) handler {
	return func(ctx context.Context, c *fasthttp.RequestCtx) error {
		return answerFast(ctx, c, readPlain(c.PostBody()), call, write)
	}
}

func answerFast[R, A any](ctx context.Context, c *fasthttp.RequestCtx, request *R, call bodyCall[R, A], write func([]byte, A) []byte) error {
	if request == nil {
		request = new(R)
		if err := decode(c.PostBody(), request); err != nil {
			return err
		}
	}
	answer, err := call(ctx, c, request)
	if err != nil {
		return err
	}
	c.SetContentType("application/json")
	c.Response.SwapBody(append(write(c.Response.SwapBody(nil), answer), '\n'))
	return nil
}

var spareAllocates = sync.Pool{New: func() any { return new(apijson.Allocate) }}

// serveAllocate is a [fastPath] that reuses the request's memory, which is most of what an allocate would take.
func (h *handlers) serveAllocate(ctx context.Context, c *fasthttp.RequestCtx) error {
	memory := spareAllocates.Get().(*apijson.Allocate)
	request := memory.Read(c.PostBody())
	if request == nil || request.Wait == 0 { // the queue of waiters may keep the ports of one
		defer spareAllocates.Put(memory)
	}
	return answerFast(ctx, c, request, h.allocate, apijson.AppendLease)
}

func (h *handlers) allocate(ctx context.Context, c *fasthttp.RequestCtx, request *api.AllocateRequest) (lease api.Lease, _ error) {
	if err := mayChange(c, request.Node); err != nil {
		return lease, err
	}
	if request.Wait <= 0 {
		return h.Leases.Allocate(ctx, request)
	}
	ctx, leave, err := h.waiters.enter(ctx, c, time.Duration(min(request.Wait, api.MaxWait))+workTimeout)
	if err != nil {
		return lease, err
	}
	defer leave()
	defer h.load.setAside(c)()
	return h.Leases.Allocate(ctx, request)
}

func (h *handlers) free() handler {
	free := onNode(func(r *api.FreeRequest) string { return r.Node }, h.Leases.Free)
	return fastPath(apijson.ReadFree, free, apijson.AppendFreed)
}

func (h *handlers) renew() handler {
	renew := onNode(func(r *api.RenewRequest) string { return r.Node }, h.Leases.Renew)
	return fastPath(apijson.ReadRenew, renew, apijson.AppendRenewal)
}

func (h *handlers) sync() handler {
	return decoding(onNode(func(r *api.SyncRequest) string { return r.Node }, h.Leases.Sync))
}

func (h *handlers) batch(ctx context.Context, c *fasthttp.RequestCtx, request *api.BatchRequest) (api.BatchResponse, error) {
	answer, err := h.Leases.Batch(ctx, request, func(node string) error { return mayChange(c, node) })
	h.batches.observe(request.Ops, answer.Results)
	return answer, err
}
