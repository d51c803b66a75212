package httpapi

import (
	"cmp"
	"context"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/server/ui"
)

func pageFile(ctx context.Context, c *fasthttp.RequestCtx) error {
	name, _ := c.UserValue("file").(string)
	content, contentType, found := ui.File(cmp.Or(name, ui.Index))
	if !found {
		return notFound(ctx, c)
	}
	c.Response.Header.Set(fasthttp.HeaderContentSecurityPolicy, ui.Policy)
	c.Response.Header.Set(fasthttp.HeaderXContentTypeOptions, "nosniff")
	c.Response.Header.Set(fasthttp.HeaderCacheControl, "no-cache")
	c.Success(contentType, content)
	return nil
}

// defaultUsageNodes is the default limit of GET /v1/usage.
const defaultUsageNodes = 20

func (h handlers) getUsage(ctx context.Context, c *fasthttp.RequestCtx) (api.Usage, error) {
	page, err := pageOf(c.QueryArgs())
	if err != nil {
		return api.Usage{}, err
	}
	folded := func(param string) string { return strings.ToLower(printablePrefix(c.QueryArgs().Peek(param))) }
	return h.Nodes.Usage(ctx, folded("contains"), folded("nodeState"), cmp.Or(page.Limit, defaultUsageNodes))
}
