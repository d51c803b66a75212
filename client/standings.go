package client

import (
	"context"
	"iter"

	"github.com/portd/portd/api"
)

const standingsPath = "/v1/standings"

// Standings yields those of the registered nodes in name order, from which
// [api.Service.BackendsAmong] derives backends. An error is the last thing that it yields.
func (c *Client) Standings(ctx context.Context, options ...ReadOption) iter.Seq2[api.Standing, error] {
	return objects[api.Standing](ctx, c, standingsPath, options)
}

// StandingPage returns one page of the standings, with the version to watch.
// Leases, labels, cordons and heartbeats that keep a node ready leave that as it is.
func (c *Client) StandingPage(ctx context.Context, page api.Page, options ...ReadOption) (api.List[api.Standing], error) {
	return call[api.List[api.Standing]](ctx, c, getPage(standingsPath, page, options))
}
