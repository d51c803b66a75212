package httpapi

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/apijson"
	"github.com/portd/portd/internal/server/auth"
)

// A handler writes the answer of a success, and returns any failure. fasthttp
// reuses the bytes of c afterwards, so nothing may keep them.
type handler func(ctx context.Context, c *fasthttp.RequestCtx) error

type route struct {
	method, path string
	// op is the route's label in metrics.
	op string
	// needs is the role that a token must have. A route without one is for admins alone.
	needs auth.Role
	// teams says what a team's token may do. Without it, a route that needs more than auth.Read refuses that token.
	teams teamRule
	// showsSecrets says that its answer may have some. Without it, a team's token sees none.
	showsSecrets bool
	// urgent exempts the route from admission control, because it keeps leases or nodes alive,
	// or reports the load.
	urgent bool
	// params are the query parameters that the route takes. Any other is
	// refused, unless anyParams: a misspelt filter must not widen an answer.
	params    []string
	anyParams bool
	// slow exempts the route from answering within 5 s.
	slow   bool
	handle handler
}

const get, post, put, patch, del = "GET", "POST", "PUT", "PATCH", "DELETE"

// handlers has what the routes' handlers use.
type handlers struct {
	Features
	waiters, watches *waits
	load             *load
	reads            *reads
	batches          batchMetrics
}

func (h handlers) routes() []route {
	ranges := newCollection(h, "range", h.Ranges,
		func(r *api.Range) *string { return &r.Name }, func(r api.Range) string { return r.Version })
	nodes := newCollection(h, "node", h.Nodes,
		func(n *api.Node) *string { return &n.Name }, func(n api.Node) string { return n.Version })
	placements := newCollection(h, "placement", h.Placements,
		func(p *api.Placement) *string { return &p.Name }, func(p api.Placement) string { return p.Version })
	sets := newCollection(h, "set", h.Sets,
		func(s *api.Set) *string { return &s.Name }, func(s api.Set) string { return s.Version })
	sets.hide = func(c *fasthttp.RequestCtx, s *api.Set) { hideEnv(c, s.Name, &s.Template) }
	sets.showsSecrets = true
	autoscalers := newCollection(h, "autoscaler", h.Autoscalers,
		func(a *api.Autoscaler) *string { return &a.Name }, func(a api.Autoscaler) string { return a.Version })
	services := newCollection(h, "service", h.Services, func(s *api.Service) *string { return &s.Name }, serviceVersion)
	teams := newCollection(h, "team", h.Teams,
		func(t *api.Team) *string { return &t.Name }, func(t api.Team) string { return t.Version })
	nodes.teamWrites = byFeature
	placements.teamWrites, sets.teamWrites, autoscalers.teamWrites, services.teamWrites = ownNames, ownNames, ownNames, ownNames

	objects := slices.Concat(ranges.routes(auth.Admin), nodes.routes(auth.Agent, "force"), placements.routes(auth.App),
		sets.routes(auth.Admin, "force"), autoscalers.routes(auth.Admin),
		services.routesWith(auth.Admin, answering(h.getService), watchParams("backends"), "force"), teams.routes(auth.Admin))
	return slices.Concat(objects, []route{
		{method: get, path: "/v1/sets/{name}/servers", op: "list_servers", needs: auth.Read, showsSecrets: true, params: listParams("state", "node"), handle: h.listServers},
		{method: get, path: "/v1/sets/{name}/servers/{server}", op: "get_server", needs: auth.Read, showsSecrets: true, params: watchParams(), handle: answering(h.getServer)},
		{method: post, path: "/v1/sets/{name}/servers/{server}", op: "change_server", needs: auth.Agent, teams: ownNames, handle: answering(h.changeServer)},
		{method: post, path: "/v1/sets/{name}/servers/{server}/recover", op: "recover_server", needs: auth.Agent, teams: ownNames, handle: withoutSettings(answering(h.recoverServer))},
		{method: get, path: "/v1/sets/{name}/revisions", op: "list_revisions", needs: auth.Read, showsSecrets: true, params: listParams(), handle: h.listRevisions},
		{method: post, path: "/v1/sets/{name}/rollback", op: "rollback", needs: auth.Admin, teams: ownNames, handle: answering(h.rollback)},
		{method: post, path: "/v1/claim", op: "claim", needs: auth.App, teams: byFeature, handle: h.serveClaim},
		{method: post, path: "/v1/services/{name}/report", op: "report", needs: auth.App, teams: ownNames, handle: answering(h.report)},
		{method: get, path: "/v1/standings", op: "list_standings", needs: auth.Read, params: listParams(), handle: h.listStandings},

		{method: post, path: "/v1/allocate", op: "allocate", needs: auth.Agent, teams: byFeature, handle: h.serveAllocate},
		{method: post, path: "/v1/free", op: "free", needs: auth.Agent, teams: byFeature, handle: h.free()},
		{method: post, path: "/v1/renew", op: "renew", needs: auth.Agent, teams: byFeature, urgent: true, handle: h.renew()},
		{method: post, path: "/v1/batch", op: "batch", needs: auth.Agent, teams: byFeature, handle: fastPath(apijson.ReadBatch, h.batch, apijson.AppendResults)},
		{method: post, path: "/v1/sync", op: "sync", needs: auth.Agent, teams: byFeature, handle: h.sync()},
		{method: post, path: "/v1/fit", op: "fit", needs: auth.Read, handle: h.fit},
		{method: get, path: "/v1/usage", op: "get_usage", needs: auth.Read, params: readParams("contains", "nodeState", "limit"), handle: h.scanning(answering(h.getUsage))},
		{method: get, path: "/v1/leases", op: "list_leases", needs: auth.Read, params: listParams("node", "id", "port", "label", "range"), handle: h.listLeases},
		{method: get, path: "/v1/discovery/prometheus", op: "discover", needs: auth.Read, params: readParams("port", "node", "id", "label", "set"), handle: h.scanning(answering(h.discover))},
		{method: get, path: "/v1/nodes/{name}/ports/{port}", op: "get_port", needs: auth.Read, params: readParams(), handle: answering(h.getPort)},
		{method: post, path: "/v1/nodes/{name}/heartbeat", op: "heartbeat", needs: auth.Agent, teams: byFeature, urgent: true, handle: onNodeInPath(answering(h.heartbeat))},

		{method: get, path: "/v1/events", op: "list_events", needs: auth.Read, showsSecrets: true, params: eventParams, handle: h.listEvents},
		{method: get, path: "/v1/history", op: "get_history", needs: auth.Read, params: historyParams, handle: h.scanning(answering(h.getHistory))},

		{method: get, path: "/v1/cluster", op: "get_cluster", needs: auth.Read, params: readParams(), handle: plain(h.Members.Describe)},
		{method: del, path: "/v1/cluster/members/{name}", op: "remove_member", needs: auth.Admin, slow: true, handle: withName(h.Members.Remove)},
		{method: get, path: "/v1/cluster/verify", op: "verify", needs: auth.Read, slow: true, handle: untilHangUp(plain(h.Members.Verify))},
		{method: get, path: "/v1/cluster/snapshot", op: "snapshot", needs: auth.Admin, slow: true, handle: h.snapshot},
		{method: post, path: "/v1/cluster/resume", op: "resume", needs: auth.Admin, handle: answering(h.resume)},
	})
}

// processRoutes are served even while the member has no cluster.
func processRoutes(registry prometheus.Gatherer, ready func(context.Context) error) []route {
	return []route{
		{method: get, path: "/", op: "page", needs: auth.Anybody, anyParams: true, handle: pageFile},
		{method: get, path: "/ui/{file}", op: "page_file", needs: auth.Anybody, anyParams: true, handle: pageFile},
		{method: get, path: "/readyz", op: "readyz", needs: auth.Anybody, anyParams: true, handle: plain(readiness(ready))},
		{method: get, path: "/livez", op: "livez", needs: auth.Anybody, anyParams: true, handle: answering(live)},
		{method: get, path: "/metrics", op: "metrics", needs: auth.Read, urgent: true, anyParams: true, handle: scrape(registry)},
		{method: get, path: "/openapi.json", op: "openapi", needs: auth.Read, handle: openAPI},
		{method: get, path: "/debug/pprof/{profile:*}", op: "profile", needs: auth.Admin, anyParams: true, handle: profiles()},
	}
}

// Route describes one route of the API.
type Route struct {
	Method, Path, Op string
	Needs            auth.Role
	// Params are the query parameters that it takes.
	Params []string
}

// Routes lists all that a member serves.
func Routes() (all []Route) {
	for _, r := range slices.Concat(handlers{}.routes(), processRoutes(nil, nil)) {
		all = append(all, Route{r.method, r.path, r.op, r.needs, r.params})
	}
	return all
}

func readParams(own ...string) []string { return append(own, staleParam) }

func watchParams(own ...string) []string { return readParams(append(own, "after", "wait")...) }

func listParams(filters ...string) []string {
	return watchParams(append(filters, "limit", "cursor")...)
}

func (r *route) changesNothing() bool { return r.method == get || r.needs == auth.Read }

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

// bodyCall is a call that takes the request, and its decoded body.
type bodyCall[R, A any] = func(context.Context, *fasthttp.RequestCtx, *R) (A, error)

// decoding makes a handler of a bodyCall.
func decoding[R, A any](call bodyCall[R, A]) handler {
	return answering(func(ctx context.Context, c *fasthttp.RequestCtx) (answer A, err error) {
		request := new(R)
		if err := decode(c.PostBody(), request); err != nil {
			return answer, err
		}
		return call(ctx, c, request)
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

// withoutSettings is for routes that take no body. It refuses a body with any field, so that
// the client does not think that the field had an effect.
func withoutSettings(handle handler) handler {
	return func(ctx context.Context, c *fasthttp.RequestCtx) error {
		if len(trimBody(c.PostBody())) > 0 {
			if err := decode(c.PostBody(), &struct{}{}); err != nil {
				return err
			}
		}
		return handle(ctx, c)
	}
}
