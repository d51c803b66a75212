package client

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"

	"github.com/portd/portd/api"
)

const teamsPath = "/v1/teams"

// Team returns a team with what it holds, or [api.ErrNotFound].
func (c *Client) Team(ctx context.Context, name string, options ...ReadOption) (api.Team, error) {
	return callNamed[api.Team](ctx, c, teamsPath, name, get("", options))
}

// Teams yields the teams in name order. An error is the last thing that it yields.
func (c *Client) Teams(ctx context.Context, options ...ReadOption) iter.Seq2[api.Team, error] {
	return objects[api.Team](ctx, c, teamsPath, options)
}

// TeamPage returns one page of the teams, with the version to watch.
func (c *Client) TeamPage(ctx context.Context, page api.Page, options ...ReadOption) (api.List[api.Team], error) {
	return call[api.List[api.Team]](ctx, c, getPage(teamsPath, page, options))
}

// PutTeam creates or replaces a team. A lower quota ends no lease.
func (c *Client) PutTeam(ctx context.Context, team api.Team) (api.Team, error) {
	return callNamed[api.Team](ctx, c, teamsPath, team.Name, withBody(http.MethodPut, "", team))
}

// PatchTeam applies a JSON merge patch (RFC 7396), such as {"portsPerNode":100}.
func (c *Client) PatchTeam(ctx context.Context, name string, patch json.RawMessage) (api.Team, error) {
	return callNamed[api.Team](ctx, c, teamsPath, name, withBody(http.MethodPatch, "", patch))
}

// DeleteTeam reports whether there was such a team. One that has leases is an [api.ErrConflict].
func (c *Client) DeleteTeam(ctx context.Context, name string) (bool, error) {
	return c.deleteNamed(ctx, teamsPath, name, request{})
}
