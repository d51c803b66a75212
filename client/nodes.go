package client

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"

	"github.com/portd/portd/api"
)

const nodesPath = "/v1/nodes"

// Node returns a node with its status, or [api.ErrNotFound].
func (c *Client) Node(ctx context.Context, name string, options ...ReadOption) (api.Node, error) {
	return callNamed[api.Node](ctx, c, nodesPath, name, get("", options))
}

// Nodes yields the nodes in name order. An error is the last thing that it yields.
func (c *Client) Nodes(ctx context.Context, options ...ReadOption) iter.Seq2[api.Node, error] {
	return objects[api.Node](ctx, c, nodesPath, options)
}

// NodePage returns one page of the nodes, with the version to watch.
func (c *Client) NodePage(ctx context.Context, page api.Page, options ...ReadOption) (api.List[api.Node], error) {
	return call[api.List[api.Node]](ctx, c, getPage(nodesPath, page, options))
}

// PutNode creates a node or replaces all its fields, a cordon included. Its leases stay.
func (c *Client) PutNode(ctx context.Context, node api.Node) (api.Node, error) {
	return callNamed[api.Node](ctx, c, nodesPath, node.Name, withBody(http.MethodPut, "", node))
}

// PatchNode applies a JSON merge patch (RFC 7396), such as {"cordoned":true}.
// It creates a node that is missing.
func (c *Client) PatchNode(ctx context.Context, name string, patch json.RawMessage) (api.Node, error) {
	return callNamed[api.Node](ctx, c, nodesPath, name, withBody(http.MethodPatch, "", patch))
}

// Heartbeat keeps a node that has a HeartbeatTTL ready.
func (c *Client) Heartbeat(ctx context.Context, name string) (api.HeartbeatResponse, error) {
	return callNamed[api.HeartbeatResponse](ctx, c, nodesPath, name, request{method: http.MethodPost, path: "/heartbeat", hedged: true})
}

// HeartbeatFor is a heartbeat that keeps the node ready only for some sets.
func (c *Client) HeartbeatFor(ctx context.Context, name string, sets ...string) (api.HeartbeatResponse, error) {
	r := post("/heartbeat", api.HeartbeatRequest{Sets: sets})
	r.hedged = true
	return callNamed[api.HeartbeatResponse](ctx, c, nodesPath, name, r)
}

// DeleteNode reports whether there was such a node. One that has leases is an [api.ErrConflict].
func (c *Client) DeleteNode(ctx context.Context, name string) (bool, error) {
	return c.deleteNamed(ctx, nodesPath, name, request{})
}

// ForceDeleteNode ends a node's leases and deletes it. It reports whether there was such a node.
func (c *Client) ForceDeleteNode(ctx context.Context, name string) (bool, error) {
	return c.deleteNamed(ctx, nodesPath, name, deleting(api.DeleteOptions{Force: true}))
}
