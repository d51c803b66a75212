package httpapi

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

func (h handlers) listLeases(ctx context.Context, c *fasthttp.RequestCtx) error {
	filter, err := leaseFilterOf(c.QueryArgs())
	if err != nil {
		return err
	}
	return writeList(ctx, h, c, h.Leases.Subject(filter.Node), func(ctx context.Context, page api.Page) (api.List[api.Lease], error) {
		return h.Leases.List(ctx, filter, page)
	})
}

// leaseFilterOf refuses an empty filter, which is more often an unset variable
// than a wish for every lease.
func leaseFilterOf(query *fasthttp.Args) (filter api.LeaseFilter, err error) {
	for key, bytes := range query.All() {
		value := string(bytes)
		if !utf8.ValidString(value) {
			return filter, api.Invalidf(string(key), "is not UTF-8")
		}
		switch string(key) {
		case "node":
			filter.Node, err = api.NormalizeName("node", value)
		case "range":
			filter.Range, err = api.NormalizeName("range", value)
		case "port":
			filter.Port, err = parsePort(value)
		case "label":
			filter.Labels, err = addLabel(filter.Labels, value)
		case "id":
			filter.ID = value
			if value == "" {
				err = api.Invalidf("id", "is empty; leave it out to list every id")
			}
		}
		if err != nil {
			return filter, err
		}
	}
	return filter, nil
}

func addLabel(labels api.Labels, pair string) (api.Labels, error) {
	key, value, ok := strings.Cut(pair, "=")
	if !ok || key == "" {
		return nil, api.Invalidf("label", "%.256q must be KEY=VALUE", pair)
	}
	if earlier, repeated := labels[key]; repeated && earlier != value {
		return nil, api.Invalidf("label", "gives %.256q two values, and a lease must match every label", key)
	}
	if labels == nil {
		labels = api.Labels{}
	}
	labels[key] = value
	return labels, nil
}

func (h handlers) getPort(ctx context.Context, c *fasthttp.RequestCtx) (status api.PortStatus, err error) {
	node, err := pathName(c)
	if err != nil {
		return status, err
	}
	text, err := pathParam(c, "port")
	if err != nil {
		return status, err
	}
	port, err := parsePort(text)
	if err != nil {
		return status, err
	}
	return h.Leases.Port(ctx, node, port)
}
