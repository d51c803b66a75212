package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/portd/portd/api"
)

const placementsPath = "/v1/placements"

// PutPlacement has portd choose a node and hold ports on it. The same request
// again returns the same placement, renewed; another is an [api.ErrIDConflict].
func (c *Client) PutPlacement(ctx context.Context, placement api.Placement) (api.Placement, error) {
	return callNamed[api.Placement](ctx, c, placementsPath, placement.Name, withBody(http.MethodPut, "", placement))
}

// Placement returns a placement, or [api.ErrNotFound].
func (c *Client) Placement(ctx context.Context, name string, options ...ReadOption) (api.Placement, error) {
	return callNamed[api.Placement](ctx, c, placementsPath, name, get("", options))
}

// Placements yields the placements in name order. An error is the last thing that it yields.
func (c *Client) Placements(ctx context.Context, options ...ReadOption) iter.Seq2[api.Placement, error] {
	return objects[api.Placement](ctx, c, placementsPath, options)
}

// PlacementPage returns one page of the placements, with the version to watch.
func (c *Client) PlacementPage(ctx context.Context, page api.Page, options ...ReadOption) (api.List[api.Placement], error) {
	return call[api.List[api.Placement]](ctx, c, getPage(placementsPath, page, options))
}

// DeletePlacement frees a placement's lease, and reports whether there was such a placement.
func (c *Client) DeletePlacement(ctx context.Context, name string) (bool, error) {
	return c.deleteNamed(ctx, placementsPath, name, request{})
}

// DeletePlacementWith is [Client.DeletePlacement] with options. Give the UID where it
// is known: only then does a late or repeated attempt spare a newer placement.
func (c *Client) DeletePlacementWith(ctx context.Context, name string, options api.DeleteOptions) (bool, error) {
	return c.deleteNamed(ctx, placementsPath, name, deleting(options))
}
