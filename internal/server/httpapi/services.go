package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

// getService also watches the nodes and servers that the backends come from.
func (h handlers) getService(ctx context.Context, c *fasthttp.RequestCtx) (api.Service, error) {
	name, err := pathName(c)
	if err != nil {
		return api.Service{}, err
	}
	watch, err := watchOf(c.QueryArgs())
	if err != nil {
		return api.Service{}, err
	}
	limit, err := backendsLimitOf(c.QueryArgs())
	if err != nil {
		return api.Service{}, err
	}
	read := func(ctx context.Context) (service api.Service, _ error) {
		err := withSlot(ctx, c, h.reads.scans, func(ctx context.Context) (err error) {
			if limit > 0 {
				service, err = h.Services.Sample(ctx, name, limit)
			} else {
				service, err = h.Services.Get(ctx, name)
			}
			return err
		})
		return service, err
	}
	if watch.After == "" {
		return read(ctx)
	}
	subject, err := h.Services.SubjectWithBackends(ctx, name)
	if err != nil {
		return api.Service{}, err
	}
	return watched(ctx, h, c, subject, read, serviceVersion)
}

// backendsLimitOf returns 0 for a request that wants all backends.
func backendsLimitOf(query *fasthttp.Args) (int, error) {
	if !query.Has("backends") {
		return 0, nil
	}
	if query.Has("after") {
		return 0, api.Invalidf("backends", "cannot go with after, as a watch needs all backends")
	}
	return countOf(query, "backends")
}

func serviceVersion(s api.Service) string { return s.Version }

func (h handlers) report(ctx context.Context, c *fasthttp.RequestCtx) (api.Service, error) {
	name, err := pathName(c)
	if err != nil {
		return api.Service{}, err
	}
	report := new(api.ServiceReport)
	if err := decode(c.PostBody(), report); err != nil {
		return api.Service{}, err
	}
	return h.Services.Report(ctx, name, report)
}

func (h handlers) listStandings(ctx context.Context, c *fasthttp.RequestCtx) error {
	return writeList(ctx, h, c, h.Nodes.StandingsSubject(), h.Nodes.Standings)
}
