package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/server/auth"
)

// teamRule says what a route does with a team's token that has the role which it needs.
type teamRule uint8

const (
	// noTeams refuses it, unless the route is one that every token may use.
	noTeams teamRule = iota
	// ownNames admits it if the name in the path is among its team's.
	ownNames
	// byFeature admits it, as the feature or the state machine judges the request by its actor.
	byFeature
)

// admitTeam returns why a token of a team may not use the route at all, or nil.
func (r *route) admitTeam(team string) error {
	if team == "" || r.teams != noTeams || r.needs == auth.Read {
		return nil
	}
	return api.Errorf(api.ErrForbidden, "this token is for the team %s, and no team may do this; use a token without a team", team)
}

// guardingTeams returns a route whose handler first applies its rule for teams.
func (h handlers) guardingTeams(r route) route {
	handle := r.handle
	switch {
	case r.teams != noTeams:
		r.handle = func(ctx context.Context, c *fasthttp.RequestCtx) error {
			if bearer, limited := bearerOf(c); limited && bearer.Actor.Team != "" {
				if err := h.checkTeam(ctx, c, r.teams); err != nil {
					return err
				}
			}
			return handle(ctx, c)
		}
	case r.showsSecrets:
		r.handle = func(ctx context.Context, c *fasthttp.RequestCtx) error {
			if err := h.findTeamForSecrets(ctx, c); err != nil {
				return err
			}
			return handle(ctx, c)
		}
	}
	return r
}

func (h *handlers) checkTeam(ctx context.Context, c *fasthttp.RequestCtx, rule teamRule) error {
	// Until then the log has no actors, and would take the request for one without a team.
	if err := h.Cluster.RequireLevel(ctx, cluster.Level2, "a write by a team's token"); err != nil || rule != ownNames {
		return err
	}
	name, err := pathName(c)
	if err != nil {
		return err
	}
	return h.Teams.MayWrite(ctx, "name", name)
}
