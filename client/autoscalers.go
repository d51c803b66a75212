package client

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"

	"github.com/portd/portd/api"
)

const autoscalersPath = "/v1/autoscalers"

// Autoscaler returns the autoscaler of a set with its status and events, or [api.ErrNotFound].
func (c *Client) Autoscaler(ctx context.Context, set string, options ...ReadOption) (api.Autoscaler, error) {
	return callNamed[api.Autoscaler](ctx, c, autoscalersPath, set, get("", options))
}

// Autoscalers yields the autoscalers in name order. An error is the last thing that it yields.
func (c *Client) Autoscalers(ctx context.Context, options ...ReadOption) iter.Seq2[api.Autoscaler, error] {
	return objects[api.Autoscaler](ctx, c, autoscalersPath, options)
}

// AutoscalerPage returns one page of the autoscalers, with the version to watch.
func (c *Client) AutoscalerPage(ctx context.Context, page api.Page, options ...ReadOption) (api.List[api.Autoscaler], error) {
	return call[api.List[api.Autoscaler]](ctx, c, getPage(autoscalersPath, page, options))
}

// PutAutoscaler creates or replaces the autoscaler of the set with its name, which need not exist yet.
func (c *Client) PutAutoscaler(ctx context.Context, autoscaler api.Autoscaler) (api.Autoscaler, error) {
	return callNamed[api.Autoscaler](ctx, c, autoscalersPath, autoscaler.Name, withBody(http.MethodPut, "", autoscaler))
}

// PatchAutoscaler applies a JSON merge patch (RFC 7396), such as {"scaleDownDelay":"5m"}.
func (c *Client) PatchAutoscaler(ctx context.Context, set string, patch json.RawMessage) (api.Autoscaler, error) {
	return callNamed[api.Autoscaler](ctx, c, autoscalersPath, set, withBody(http.MethodPatch, "", patch))
}

// DeleteAutoscaler reports whether the set had one. The set keeps its replicas.
func (c *Client) DeleteAutoscaler(ctx context.Context, set string) (bool, error) {
	return c.deleteNamed(ctx, autoscalersPath, set, request{})
}

// DeleteAutoscalerWith is [Client.DeleteAutoscaler] with options. Give the UID where it
// is known: only then does a late or repeated attempt spare a newer autoscaler.
func (c *Client) DeleteAutoscalerWith(ctx context.Context, set string, options api.DeleteOptions) (bool, error) {
	return c.deleteNamed(ctx, autoscalersPath, set, deleting(options))
}
