package httpapi

import (
	"context"
	"fmt"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

func (h handlers) listRevisions(ctx context.Context, c *fasthttp.RequestCtx) (list api.List[api.Revision], _ error) {
	set, err := pathName(c)
	if err != nil {
		return list, err
	}
	list.Items, err = h.Sets.Revisions(ctx, set)
	for i, revision := range list.Items {
		list.Version += fmt.Sprintf("%d@%x.", revision.Revision, revision.CreatedAt.UnixMilli())
		hideEnv(c, &list.Items[i].Template)
	}
	return list, err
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
