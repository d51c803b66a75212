package client

import (
	"context"
	"crypto/rand"
	"iter"
	"net/http"
	"time"

	"github.com/portd/portd/api"
)

// Claim makes one server Allocated and returns it, or [api.ErrNoServerReady].
// A claim without an ID gets one, so that it is safe to retry. Retries do not start its Wait over.
func (c *Client) Claim(ctx context.Context, claim api.ClaimRequest) (api.Server, error) {
	if claim.ID == "" {
		claim.ID = api.AutoClaimPrefix + rand.Text()
	}
	r := post("/v1/claim", claim)
	r.wait = time.Duration(claim.Wait)
	r.body = func(wait time.Duration) ([]byte, error) {
		claim.Wait = api.Duration(wait)
		return encode(claim)
	}
	return call[api.Server](ctx, c, r)
}

// RecoverServer takes back a server that ended with [api.ReasonNodeLost], and returns it as it was
// before. Its agent calls this if the process is still alive. A server that has not ended is returned
// as it is. After [api.ErrConflict] or [api.ErrNotFound], the process must be stopped.
func (c *Client) RecoverServer(ctx context.Context, set, name string) (api.Server, error) {
	return c.callServer(ctx, set, name, request{method: http.MethodPost, path: "/recover"})
}

// Server returns one of a set's servers, or one that was removed lately, or [api.ErrNotFound].
func (c *Client) Server(ctx context.Context, set, name string, options ...ReadOption) (api.Server, error) {
	return c.callServer(ctx, set, name, get("", options))
}

// ChangeServer makes a change, whole or not at all. One with a counter's Action
// is repeated after an unknown outcome only if it has a Sequence or an IfVersion.
// With the latter, the [api.ErrConflict] of a repeat may be the work of its own first attempt.
func (c *Client) ChangeServer(ctx context.Context, set, name string, change api.ServerChange) (api.Server, error) {
	r := post("", change)
	for _, counter := range change.Counters {
		r.unrepeatable = r.unrepeatable || counter.Action != "" && change.IfVersion == "" && change.Sequence == 0
	}
	return c.callServer(ctx, set, name, r)
}

// Servers yields those of a set's servers that match, in name order. An error is the last thing that it yields.
func (c *Client) Servers(ctx context.Context, set string, filter api.ServerFilter, options ...ReadOption) iter.Seq2[api.Server, error] {
	return items(options, func(page api.Page, options []ReadOption) (api.List[api.Server], error) {
		return c.ServerPage(ctx, set, filter, page, options...)
	})
}

// ServerPage returns one page of those of a set's servers that match, with the
// version to watch. That differs after any change in the set, or with a Node in the filter, on that node.
func (c *Client) ServerPage(ctx context.Context, set string, filter api.ServerFilter, page api.Page, options ...ReadOption) (api.List[api.Server], error) {
	r := getPage("/servers", page, options)
	if filter.State != "" {
		r.query.Set("state", string(filter.State))
	}
	if filter.Node != "" {
		r.query.Set("node", filter.Node)
	}
	return callNamed[api.List[api.Server]](ctx, c, setsPath, set, r)
}

func (c *Client) callServer(ctx context.Context, set, name string, r request) (api.Server, error) {
	set, err := api.NormalizeName("set", set)
	if err != nil {
		return api.Server{}, err
	}
	return callNamed[api.Server](ctx, c, setsPath+"/"+set+"/servers", name, r)
}
