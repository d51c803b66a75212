package httpapi

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/lease"
)

// discover answers Prometheus's HTTP service discovery.
func (h handlers) discover(ctx context.Context, c *fasthttp.RequestCtx) ([]api.TargetGroup, error) {
	filter, err := discoveryFilterOf(c.QueryArgs())
	if err != nil {
		return nil, err
	}
	endpoints, err := h.Leases.Endpoints(ctx, filter)
	groups := make([]api.TargetGroup, len(endpoints))
	for i, endpoint := range endpoints {
		groups[i] = api.TargetGroup{Targets: []string{endpoint.Address}, Labels: metaLabels(endpoint)}
	}
	return groups, err
}

// discoveryFilterOf reads the filters that lists of leases have too, and then its own.
func discoveryFilterOf(query *fasthttp.Args) (api.DiscoveryFilter, error) {
	var shared fasthttp.Args
	query.CopyTo(&shared)
	shared.Del("port") // there it is a number, and here a name
	leases, err := leaseFilterOf(&shared)
	if err != nil {
		return api.DiscoveryFilter{}, err
	}
	filter := api.DiscoveryFilter{Port: string(query.Peek("port")), Node: leases.Node, ID: leases.ID, Labels: leases.Labels}
	if query.Has("set") {
		filter.Set, err = api.NormalizeName("set", string(query.Peek("set")))
	}
	return filter, err
}

func metaLabels(endpoint lease.Endpoint) map[string]string {
	labels := map[string]string{"__meta_portd_node": endpoint.Node, "__meta_portd_id": endpoint.ID}
	if rest, isServer := strings.CutPrefix(endpoint.ID, api.SetPrefix); isServer {
		labels["__meta_portd_set"], _, _ = strings.Cut(rest, "/")
	}
	// In order, so that the same key always wins among those that come out alike.
	for _, key := range slices.Sorted(maps.Keys(endpoint.Labels)) {
		labels["__meta_portd_label_"+strings.Map(labelNameRune, key)] = endpoint.Labels[key]
	}
	return labels
}

func labelNameRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}
