package httpapi

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

// A handler writes the answer of a success, and returns any failure. fasthttp
// reuses the bytes of c afterwards, so nothing may keep them.
type handler func(ctx context.Context, c *fasthttp.RequestCtx) error

type route struct {
	method, path string
	// op is the route's label in metrics.
	op string
	// params are the query parameters that the route takes. Any other is
	// refused, unless anyParams: a misspelt filter must not widen an answer.
	params    []string
	anyParams bool
	// slow exempts the route from answering within 5 s.
	slow   bool
	handle handler
}

const get, post, put, patch, del = "GET", "POST", "PUT", "PATCH", "DELETE"

func routes(f Features) []route {
	return []route{
		{method: post, path: "/v1/allocate", op: "allocate", handle: withBody(f.Leases.Allocate)},
		{method: post, path: "/v1/free", op: "free", handle: withBody(f.Leases.Free)},
		{method: post, path: "/v1/batch", op: "batch", handle: withBody(f.Leases.Batch)},
		{method: get, path: "/v1/leases", op: "list_leases", params: listParams("node", "id", "port", "label"), handle: answering(f.listLeases)},
		{method: get, path: "/v1/nodes/{name}/ports/{port}", op: "get_port", params: readParams(), handle: answering(f.getPort)},

		{method: get, path: "/v1/ranges", op: "list_ranges", params: listParams(), handle: withPage(f.Ranges.List)},
		{method: get, path: "/v1/ranges/{name}", op: "get_range", params: readParams(), handle: withName(f.Ranges.Get)},
		{method: put, path: "/v1/ranges/{name}", op: "put_range", handle: answering(f.putRange)},
		{method: patch, path: "/v1/ranges/{name}", op: "patch_range", handle: answering(f.patchRange)},
		{method: del, path: "/v1/ranges/{name}", op: "delete_range", handle: withName(f.Ranges.Delete)},

		{method: get, path: "/v1/cluster", op: "get_cluster", params: readParams(), handle: plain(f.Members.Describe)},
		{method: del, path: "/v1/cluster/members/{name}", op: "remove_member", slow: true, handle: withName(f.Members.Remove)},
		{method: get, path: "/v1/cluster/verify", op: "verify", slow: true, handle: plain(f.Members.Verify)},
		{method: get, path: "/v1/cluster/snapshot", op: "snapshot", slow: true, handle: f.snapshot},
		{method: post, path: "/v1/cluster/resume", op: "resume", handle: answering(f.resume)},
		{method: get, path: "/readyz", op: "readyz", anyParams: true, handle: answering(f.ready)},
	}
}

// processRoutes are served even while the member has no cluster.
func processRoutes(registry prometheus.Gatherer) []route {
	return []route{
		{method: get, path: "/livez", op: "livez", anyParams: true, handle: answering(live)},
		{method: get, path: "/metrics", op: "metrics", anyParams: true, handle: scrape(registry)},
	}
}

func readParams(own ...string) []string { return append(own, staleParam) }

func listParams(filters ...string) []string { return readParams(append(filters, "limit", "cursor")...) }

func (r *route) checkParams(query *fasthttp.Args) error {
	if r.anyParams || query.Len() == 0 {
		return nil
	}
	seen := map[string]bool{}
	for key := range query.All() {
		name := printablePrefix(key)
		switch {
		case !slices.Contains(r.params, name):
			return api.Invalidf(name, "is not a query parameter of this route, which takes %v", r.params)
		case seen[name] && name != "label":
			return api.Invalidf(name, "is given twice")
		}
		seen[name] = true
	}
	return nil
}

// answering makes a handler of a function that returns its answer.
func answering[A any](call func(context.Context, *fasthttp.RequestCtx) (A, error)) handler {
	return func(ctx context.Context, c *fasthttp.RequestCtx) error {
		answer, err := call(ctx, c)
		if err != nil {
			return err
		}
		return writeJSON(c, &answer)
	}
}

// plain makes a handler of a feature that takes nothing from the request.
func plain[A any](call func(context.Context) (A, error)) handler {
	return answering(func(ctx context.Context, _ *fasthttp.RequestCtx) (A, error) { return call(ctx) })
}

// withBody makes a handler of a feature that takes the request's body.
func withBody[R, A any](call func(context.Context, *R) (A, error)) handler {
	return answering(func(ctx context.Context, c *fasthttp.RequestCtx) (answer A, err error) {
		request := new(R)
		if err := decode(c.PostBody(), request); err != nil {
			return answer, err
		}
		return call(ctx, request)
	})
}

// withName makes a handler of a feature that takes the name in the path.
func withName[A any](call func(context.Context, string) (A, error)) handler {
	return answering(func(ctx context.Context, c *fasthttp.RequestCtx) (answer A, err error) {
		name, err := pathName(c)
		if err != nil {
			return answer, err
		}
		return call(ctx, name)
	})
}

// withPage makes a handler of a feature that lists.
func withPage[A any](call func(context.Context, api.Page) (A, error)) handler {
	return answering(func(ctx context.Context, c *fasthttp.RequestCtx) (answer A, err error) {
		page, err := pageOf(c.QueryArgs())
		if err != nil {
			return answer, err
		}
		return call(ctx, page)
	})
}
