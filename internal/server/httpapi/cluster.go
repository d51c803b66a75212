package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"
)

func (h handlers) snapshot(ctx context.Context, c *fasthttp.RequestCtx) error {
	return withSlot(ctx, c, h.reads.snapshots, func(ctx context.Context) error {
		file, err := h.Backups.Save(ctx)
		if err == nil {
			c.SetContentType("application/octet-stream")
			c.Response.SetBodyRaw(file)
		}
		return err
	})
}
