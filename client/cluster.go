package client

import (
	"context"
	"net/http"

	"github.com/portd/portd/api"
)

// Cluster returns the members, and where each shard is. It works without a quorum.
func (c *Client) Cluster(ctx context.Context) (api.Cluster, error) {
	return call[api.Cluster](ctx, c, get("/v1/cluster", nil))
}

// RemoveMember moves a member's replicas away and removes it, alive or dead. It
// reports whether there was such a member.
func (c *Client) RemoveMember(ctx context.Context, name string) (bool, error) {
	return c.deleteNamed(ctx, "/v1/cluster/members", name, request{timeout: noTimeout})
}

// Verify compares the replicas of every shard, and every bitset with its leases.
func (c *Client) Verify(ctx context.Context) (api.Verification, error) {
	return call[api.Verification](ctx, c, request{method: http.MethodGet, path: "/v1/cluster/verify", timeout: noTimeout})
}

// Resume lets a cluster that was restored from a backup grant again. It reports
// whether it could not before.
func (c *Client) Resume(ctx context.Context) (bool, error) {
	answer, err := call[api.ResumeResponse](ctx, c, request{method: http.MethodPost, path: "/v1/cluster/resume"})
	return answer.Resumed, err
}

// ResumeNode is like [Client.Resume] for one node. It frees none of its leases.
func (c *Client) ResumeNode(ctx context.Context, node string) (bool, error) {
	answer, err := call[api.ResumeResponse](ctx, c, post("/v1/cluster/resume", api.ResumeRequest{Node: &node}))
	return answer.Resumed, err
}
