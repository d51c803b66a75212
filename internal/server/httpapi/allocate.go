package httpapi

import (
	"context"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

// fastPath makes the handler of a route that is critical to throughput. readPlain parses common
// bodies without reflection, and returns nil for those that need [decode].
func fastPath[R, A any](readPlain func([]byte) *R, call func(context.Context, *fasthttp.RequestCtx, *R) (A, error), write func([]byte, A) []byte) handler {
	return func(ctx context.Context, c *fasthttp.RequestCtx) error {
		request := readPlain(c.PostBody())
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
}

func (h handlers) allocate(ctx context.Context, c *fasthttp.RequestCtx, request *api.AllocateRequest) (lease api.Lease, _ error) {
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

func (h handlers) free(ctx context.Context, c *fasthttp.RequestCtx, request *api.FreeRequest) (api.FreeResponse, error) {
	if err := mayChange(c, request.Node); err != nil {
		return api.FreeResponse{}, err
	}
	return h.Leases.Free(ctx, request)
}

func (h handlers) renew(ctx context.Context, c *fasthttp.RequestCtx, request *api.RenewRequest) (api.RenewResponse, error) {
	if err := mayChange(c, request.Node); err != nil {
		return api.RenewResponse{}, err
	}
	return h.Leases.Renew(ctx, request)
}

func (h handlers) batch(ctx context.Context, c *fasthttp.RequestCtx, request *api.BatchRequest) (api.BatchResponse, error) {
	answer, err := h.Leases.Batch(ctx, request, func(node string) error { return mayChange(c, node) })
	h.batches.observe(request.Ops, answer.Results)
	return answer, err
}
