package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

func (f Features) snapshot(ctx context.Context, c *fasthttp.RequestCtx) error {
	file, err := f.Backups.Save(ctx)
	if err == nil {
		c.SetContentType("application/octet-stream")
		c.Response.SetBodyRaw(file)
	}
	return err
}

func (f Features) resume(ctx context.Context, c *fasthttp.RequestCtx) (api.ResumeResponse, error) {
	// It takes no settings, and must not seem to have heeded any.
	if len(trimBody(c.PostBody())) > 0 {
		if err := decode(c.PostBody(), &struct{}{}); err != nil {
			return api.ResumeResponse{}, err
		}
	}
	return f.Backups.Resume(ctx)
}
