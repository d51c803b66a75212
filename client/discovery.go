package client

import (
	"context"

	"github.com/portd/portd/api"
)

// PrometheusTargets returns the named port of each lease that matches and whose node has an
// address, by node and then id. It takes [Stale], and cannot be watched.
func (c *Client) PrometheusTargets(ctx context.Context, filter api.DiscoveryFilter, options ...ReadOption) ([]api.TargetGroup, error) {
	r := get("/v1/discovery/prometheus", options)
	for name, value := range map[string]string{"port": filter.Port, "node": filter.Node, "id": filter.ID, "set": filter.Set} {
		if value != "" {
			r.query.Set(name, value)
		}
	}
	for key, value := range filter.Labels {
		r.query.Add("label", key+"="+value)
	}
	return call[[]api.TargetGroup](ctx, c, r)
}
