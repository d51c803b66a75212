package httpapi

import (
	"context"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/apijson"
)

func (h handlers) listServers(ctx context.Context, c *fasthttp.RequestCtx) error {
	set, err := pathName(c)
	if err != nil {
		return err
	}
	query := c.QueryArgs()
	for _, key := range []string{"state", "node"} {
		if query.Has(key) && len(query.Peek(key)) == 0 {
			return api.Invalidf(key, "is empty; leave it out to list every server")
		}
	}
	filter := api.ServerFilter{State: api.ServerState(query.Peek("state")), Node: string(query.Peek("node"))}
	return writeList(ctx, h, c, h.Sets.ServersSubject(ctx, set, filter), func(ctx context.Context, page api.Page) (api.List[api.Server], error) {
		list, err := h.Sets.Servers(ctx, set, filter, page)
		for i := range list.Items {
			hideOutput(c, &list.Items[i])
		}
		return list, err
	})
}

func serverInPath(c *fasthttp.RequestCtx) (set, server string, err error) {
	if set, err = pathName(c); err != nil {
		return "", "", err
	}
	server, err = namedInPath(c, "server")
	return set, server, err
}

func (h handlers) getServer(ctx context.Context, c *fasthttp.RequestCtx) (api.Server, error) {
	set, name, err := serverInPath(c)
	if err != nil {
		return api.Server{}, err
	}
	read := func(ctx context.Context) (api.Server, error) { return h.Sets.Server(ctx, set, name) }
	server, err := watched(ctx, h, c, h.Sets.ServerSubject(set, name), read, func(s api.Server) string { return s.Version })
	hideOutput(c, &server)
	return server, err
}

// serverChange is an [api.ServerChange] in which a label or an annotation may be null.
type serverChange struct {
	api.ServerChange
	Labels      nullableText `json:"labels"`
	Annotations nullableText `json:"annotations"`
}

type nullableText map[string]*string

// split returns the entries that have a value, and appends the keys of the others to removed.
func (entries nullableText) split(removed *[]string) map[string]string {
	values := make(map[string]string, len(entries))
	for key, value := range entries {
		if value == nil {
			*removed = append(*removed, key)
		} else {
			values[key] = *value
		}
	}
	return values
}

func (h handlers) changeServer(ctx context.Context, c *fasthttp.RequestCtx) (api.Server, error) {
	var body serverChange
	if err := decode(c.PostBody(), &body); err != nil {
		return api.Server{}, err
	}
	set, name, err := h.serverToChange(ctx, c)
	if err != nil {
		return api.Server{}, err
	}
	change := &body.ServerChange
	change.Labels, change.Annotations = body.Labels.split(&change.RemoveLabels), body.Annotations.split(&change.RemoveAnnotations)
	return h.Sets.Change(ctx, set, name, change)
}

func (h handlers) recoverServer(ctx context.Context, c *fasthttp.RequestCtx) (api.Server, error) {
	set, name, err := h.serverToChange(ctx, c)
	if err != nil {
		return api.Server{}, err
	}
	return h.Sets.Recover(ctx, set, name)
}

// serverToChange returns the server in the path, if the request may change it.
func (h handlers) serverToChange(ctx context.Context, c *fasthttp.RequestCtx) (set, name string, err error) {
	set, name, err = serverInPath(c)
	bearer, limited := bearerOf(c)
	if err != nil || !limited || bearer.Nodes == "" {
		return set, name, err
	}
	// A server never leaves its node, so this still holds at the change.
	server, err := h.Sets.Server(ctx, set, name)
	if err != nil {
		return "", "", err
	}
	return set, name, bearer.MayChange(server.Node)
}

func (h handlers) serveClaim(ctx context.Context, c *fasthttp.RequestCtx) error {
	return answerFast(ctx, c, apijson.ReadClaim(c.PostBody()), h.claim, apijson.AppendServer)
}

func (h handlers) claim(ctx context.Context, c *fasthttp.RequestCtx, request *api.ClaimRequest) (server api.Server, err error) {
	if request.Wait > 0 {
		var leave func()
		if ctx, leave, err = h.waiters.enter(ctx, c, time.Duration(min(request.Wait, api.MaxWait))+workTimeout); err != nil {
			return server, err
		}
		defer leave()
		defer h.load.setAside(c)()
	}
	return h.Sets.Claim(ctx, request)
}
