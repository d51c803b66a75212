package client

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"

	"github.com/portd/portd/api"
)

const setsPath = "/v1/sets"

// Set returns a set with its status and events, or [api.ErrNotFound].
func (c *Client) Set(ctx context.Context, name string, options ...ReadOption) (api.Set, error) {
	return callNamed[api.Set](ctx, c, setsPath, name, get("", options))
}

// Sets yields the sets in name order. An error is the last thing that it yields.
func (c *Client) Sets(ctx context.Context, options ...ReadOption) iter.Seq2[api.Set, error] {
	return objects[api.Set](ctx, c, setsPath, options)
}

// SetPage returns one page of the sets, with the version to watch.
func (c *Client) SetPage(ctx context.Context, page api.Page, options ...ReadOption) (api.List[api.Set], error) {
	return call[api.List[api.Set]](ctx, c, getPage(setsPath, page, options))
}

// PutSet creates or replaces a set. A nil Replicas or Template keeps the
// present one. Without a Strategy, another template is an [api.ErrConflict].
func (c *Client) PutSet(ctx context.Context, set api.Set) (api.Set, error) {
	set.Status = api.SetStatus{} // it is read-only, and a member of another version may not know all its fields
	return callNamed[api.Set](ctx, c, setsPath, set.Name, withBody(http.MethodPut, "", set))
}

// Revisions returns the templates that a set keeps, in order of their numbers.
func (c *Client) Revisions(ctx context.Context, name string) (all []api.Revision, _ error) {
	for page := (api.Page{}); ; {
		list, err := callNamed[api.List[api.Revision]](ctx, c, setsPath, name, getPage("/revisions", page, nil))
		if err != nil {
			return nil, err
		}
		all, page.Cursor = append(all, list.Items...), list.Next
		if list.Next == "" {
			return all, nil
		}
	}
}

// Rollback makes a kept template the set's, or with 0 the one before the present.
// Only a rollback that names its revision is repeated after an unknown outcome.
func (c *Client) Rollback(ctx context.Context, name string, toRevision int) (api.Set, error) {
	r := post("/rollback", api.RollbackRequest{ToRevision: toRevision})
	r.unrepeatable = toRevision == 0
	return callNamed[api.Set](ctx, c, setsPath, name, r)
}

// PatchSet applies a JSON merge patch (RFC 7396), such as {"stopGrace":"1m"}, to a set that exists.
func (c *Client) PatchSet(ctx context.Context, name string, patch json.RawMessage) (api.Set, error) {
	return callNamed[api.Set](ctx, c, setsPath, name, withBody(http.MethodPatch, "", patch))
}

// ScaleSet changes how many servers a set keeps. It does not wait for them.
func (c *Client) ScaleSet(ctx context.Context, name string, replicas int) (api.Set, error) {
	return c.PatchSet(ctx, name, fmt.Appendf(nil, `{"replicas":%d}`, replicas))
}

// DeleteSet stops a set's servers, other than the Allocated and Reserved ones,
// and reports whether there was such a set. The set goes with its last server.
func (c *Client) DeleteSet(ctx context.Context, name string) (bool, error) {
	return c.deleteNamed(ctx, setsPath, name, request{})
}

// DeleteSetWith is [Client.DeleteSet] with options. Give the UID where it
// is known: only then does a late or repeated attempt spare a newer set.
func (c *Client) DeleteSetWith(ctx context.Context, name string, options api.DeleteOptions) (bool, error) {
	return c.deleteNamed(ctx, setsPath, name, deleting(options))
}

// ForceDeleteSet is [Client.DeleteSet] that stops every server.
func (c *Client) ForceDeleteSet(ctx context.Context, name string) (bool, error) {
	return c.deleteNamed(ctx, setsPath, name, deleting(api.DeleteOptions{Force: true}))
}
