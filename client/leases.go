package client

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/portd/portd/api"
)

// Allocate grants all the ports of a request, or none. The same request again
// returns the same lease, renewed. Retries do not start its Wait over.
func (c *Client) Allocate(ctx context.Context, allocate api.AllocateRequest) (api.Lease, error) {
	r := post("/v1/allocate", allocate)
	r.wait = time.Duration(allocate.Wait)
	r.body = func(wait time.Duration) ([]byte, error) {
		allocate.Wait = api.Duration(wait)
		return encode(allocate)
	}
	// An invalid call goes alone, so that it gets its own error and fails no other.
	checked := allocate
	checked.Ports = slices.Clone(allocate.Ports)
	if r.wait == 0 && checked.Normalize() == nil {
		r = c.batchable(r, "allocate", checked.Node)
	}
	return call[api.Lease](ctx, c, r)
}

// Free ends a lease, and reports whether there was one. Give the serial where
// it is known: only then is a free repeated after an unknown outcome.
func (c *Client) Free(ctx context.Context, free api.FreeRequest) (bool, error) {
	r := post("/v1/free", free)
	r.unrepeatable = free.Serial == nil
	if checked := free; checked.Normalize() == nil {
		r = c.batchable(r, "free", checked.Node)
	}
	answer, err := call[api.FreeResponse](ctx, c, r)
	return answer.Freed, err
}

// Renew starts the TTL of each of a node's leases over. It knows them by id
// alone, so a caller that reuses ids wants [Client.RenewWith] or [Client.KeepAlive].
func (c *Client) Renew(ctx context.Context, node string, ids ...string) (api.RenewResponse, error) {
	return c.RenewWith(ctx, api.RenewRequest{Node: node, IDs: append([]string{}, ids...)})
}

// RenewWith is Renew with the leases' serials. One that has another by now is missing.
func (c *Client) RenewWith(ctx context.Context, renew api.RenewRequest) (api.RenewResponse, error) {
	return c.renew(ctx, renew, request{})
}

// Batch returns a result for each op, in order. Ops succeed or fail singly, and
// one that failed is not retried.
func (c *Client) Batch(ctx context.Context, ops ...api.BatchOp) ([]api.BatchResult, error) {
	r := post("/v1/batch", api.BatchRequest{Ops: append([]api.BatchOp{}, ops...)})
	r.unrepeatable = slices.ContainsFunc(ops, func(op api.BatchOp) bool { return op.Free != nil && op.Free.Serial == nil })
	answer, err := call[api.BatchResponse](ctx, c, r)
	return answer.Results, err
}

// Sync makes portd agree with the leases that a node reports. After a retry, a
// lease that the first attempt adopted is listed as kept, and has a new serial.
func (c *Client) Sync(ctx context.Context, report api.SyncRequest) (api.SyncResponse, error) {
	return call[api.SyncResponse](ctx, c, post("/v1/sync", report))
}

// Fit says for each node whether the ports would be granted there. It holds nothing.
func (c *Client) Fit(ctx context.Context, fit api.FitRequest) ([]api.Fit, error) {
	answer, err := call[api.FitResponse](ctx, c, post("/v1/fit", fit))
	return answer.Items, err
}

// Port says what stands on a port number of a node.
func (c *Client) Port(ctx context.Context, node string, port int, options ...ReadOption) (api.PortStatus, error) {
	return callNamed[api.PortStatus](ctx, c, nodesPath, node, get("/ports/"+strconv.Itoa(port), options))
}

// Leases yields the leases that match, by node and then id. An error is the last thing that it yields.
func (c *Client) Leases(ctx context.Context, filter api.LeaseFilter, options ...ReadOption) iter.Seq2[api.Lease, error] {
	return items(options, func(page api.Page, options []ReadOption) (api.List[api.Lease], error) {
		return c.LeasePage(ctx, filter, page, options...)
	})
}

// LeasePage returns one page of the leases that match, with the version to watch.
func (c *Client) LeasePage(ctx context.Context, filter api.LeaseFilter, page api.Page, options ...ReadOption) (api.List[api.Lease], error) {
	r := getPage("/v1/leases", page, options)
	if filter.Node != "" {
		r.query.Set("node", filter.Node)
	}
	if filter.ID != "" {
		r.query.Set("id", filter.ID)
	}
	if filter.Port != 0 {
		r.query.Set("port", strconv.Itoa(int(filter.Port)))
	}
	if filter.Range != "" {
		r.query.Set("range", filter.Range)
	}
	for key, value := range filter.Labels {
		r.query.Add("label", key+"="+value)
	}
	return call[api.List[api.Lease]](ctx, c, r)
}
