package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

func (h handlers) listRevisions(ctx context.Context, c *fasthttp.RequestCtx) error {
	set, err := pathName(c)
	if err != nil {
		return err
	}
	return writeList(ctx, h, c, h.Sets.Subject(set), func(ctx context.Context, page api.Page) (api.List[api.Revision], error) {
		list, err := h.Sets.Revisions(ctx, set, page)
		for i := range list.Items {
			hideEnv(c, set, &list.Items[i].Template)
		}
		return list, err
	})
}

func (h handlers) rollback(ctx context.Context, c *fasthttp.RequestCtx) (api.Set, error) {
	var request api.RollbackRequest
	set, err := pathName(c)
	if err == nil {
		err = decode(c.PostBody(), &request)
	}
	if err != nil {
		return api.Set{}, err
	}
	return h.Sets.Rollback(ctx, set, request.ToRevision)
}
