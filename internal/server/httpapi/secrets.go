package httpapi

import (
	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/server/auth"
)

// The values of a template's env and the output of a server may hold secrets. Only the tokens that may run servers see them.

// hideEnv replaces a template by one without the values of its env, unless the request may see them.
func hideEnv(c *fasthttp.RequestCtx, template **api.Template) {
	bearer, limited := bearerOf(c)
	if !limited || bearer.May(auth.Agent) == nil || *template == nil {
		return
	}
	shown := **template
	shown.Env = make(map[string]string, len(shown.Env))
	for name := range (*template).Env {
		shown.Env[name] = api.Hidden
	}
	*template = &shown
}

func hideOutput(c *fasthttp.RequestCtx, server *api.Server) {
	if server.Output == "" {
		return
	}
	if bearer, limited := bearerOf(c); limited && (bearer.May(auth.Agent) != nil || bearer.MayChange(server.Node) != nil) {
		server.Output = api.Hidden
	}
}
