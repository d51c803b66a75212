package client

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"

	"github.com/portd/portd/api"
)

const rangesPath = "/v1/ranges"

// Range returns a range, or [api.ErrNotFound].
func (c *Client) Range(ctx context.Context, name string, options ...ReadOption) (api.Range, error) {
	return callNamed[api.Range](ctx, c, rangesPath, name, get("", options))
}

// Ranges yields the ranges in name order. An error is the last thing that it yields.
func (c *Client) Ranges(ctx context.Context, options ...ReadOption) iter.Seq2[api.Range, error] {
	return objects[api.Range](ctx, c, rangesPath, options)
}

// RangePage returns one page of the ranges, with the version to watch.
func (c *Client) RangePage(ctx context.Context, page api.Page, options ...ReadOption) (api.List[api.Range], error) {
	return call[api.List[api.Range]](ctx, c, getPage(rangesPath, page, options))
}

// PutRange creates or replaces a range. Held ports stay held when it shrinks.
func (c *Client) PutRange(ctx context.Context, r api.Range) (api.Range, error) {
	return callNamed[api.Range](ctx, c, rangesPath, r.Name, withBody(http.MethodPut, "", r))
}

// PatchRange applies a JSON merge patch (RFC 7396), such as {"cooldown":"30s"}.
func (c *Client) PatchRange(ctx context.Context, name string, patch json.RawMessage) (api.Range, error) {
	return callNamed[api.Range](ctx, c, rangesPath, name, withBody(http.MethodPatch, "", patch))
}

// DeleteRange reports whether there was such a range.
func (c *Client) DeleteRange(ctx context.Context, name string) (bool, error) {
	return c.deleteNamed(ctx, rangesPath, name, request{})
}
