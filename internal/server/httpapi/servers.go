package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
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
	return writeList(ctx, h, c, h.Sets.Subject(set), func(ctx context.Context, page api.Page) (api.List[api.Server], error) {
		return h.Sets.Servers(ctx, set, filter, page)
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
	return watched(ctx, h, c, h.Sets.ServerSubject(set, name), read, func(s api.Server) string { return s.Version })
}

func (h handlers) changeServer(ctx context.Context, c *fasthttp.RequestCtx) (api.Server, error) {
	set, name, err := serverInPath(c)
	if err != nil {
		return api.Server{}, err
	}
	change := new(api.ServerChange)
	if err := decode(c.PostBody(), change); err != nil {
		return api.Server{}, err
	}
	// A server never leaves its node, so this still holds at the change.
	if bearer, limited := bearerOf(c); limited {
		server, err := h.Sets.Server(ctx, set, name)
		if err == nil {
			err = bearer.MayChange(server.Node)
		}
		if err != nil {
			return api.Server{}, err
		}
	}
	return h.Sets.Change(ctx, set, name, change)
}
