package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/server/auth"
)

// The values of a template's env and the output of a server may hold secrets. Only the tokens that may run the set's servers see them.

// teamKey holds the team of the request's bearer, on a route that shows secrets.
type teamKey struct{}

func (h *handlers) findTeamForSecrets(ctx context.Context, c *fasthttp.RequestCtx) error {
	bearer, limited := bearerOf(c)
	if !limited || bearer.Actor.Team == "" || bearer.May(auth.Agent) != nil {
		return nil
	}
	set, _ := pathName(c) // a list has none
	team, err := h.Teams.Find(ctx, bearer.Actor.Team, set)
	if team != nil {
		c.SetUserValue(teamKey{}, team)
	}
	return err
}

func mayRun(c *fasthttp.RequestCtx, bearer *auth.Bearer, set string) bool {
	team, found := c.UserValue(teamKey{}).(*api.Team)
	return bearer.May(auth.Agent) == nil && (bearer.Actor.Team == "" || found && team.Owns(set))
}

// hideEnv replaces a set's template by one without the values of its env, unless the request may see them.
func hideEnv(c *fasthttp.RequestCtx, set string, template **api.Template) {
	bearer, limited := bearerOf(c)
	if !limited || *template == nil || mayRun(c, bearer, set) {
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
	if bearer, limited := bearerOf(c); limited && (!mayRun(c, bearer, server.Set) || bearer.MayChange(server.Node) != nil) {
		server.Output = api.Hidden
	}
}
