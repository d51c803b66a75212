package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

func (h handlers) resume(ctx context.Context, c *fasthttp.RequestCtx) (api.ResumeResponse, error) {
	var request api.ResumeRequest
	if len(trimBody(c.PostBody())) > 0 {
		if err := decode(c.PostBody(), &request); err != nil {
			return api.ResumeResponse{}, err
		}
	}
	return h.Backups.Resume(ctx, request)
}
