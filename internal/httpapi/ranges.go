package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

// rangeInBody returns the body's range, under the name in the path.
func rangeInBody(c *fasthttp.RequestCtx) (r api.Range, err error) {
	name, err := pathName(c)
	if err != nil {
		return r, err
	}
	if err := decode(c.PostBody(), &r); err != nil {
		return r, err
	}
	err = checkBodyName(r.Name, name)
	r.Name = name
	return r, err
}

func (f Features) putRange(ctx context.Context, c *fasthttp.RequestCtx) (api.Range, error) {
	r, err := rangeInBody(c)
	if err != nil {
		return r, err
	}
	return f.Ranges.Put(ctx, r)
}

func (f Features) patchRange(ctx context.Context, c *fasthttp.RequestCtx) (api.Range, error) {
	// A patch is held to the same fields and types as a whole range.
	patch, err := rangeInBody(c)
	if err != nil {
		return patch, err
	}
	return f.Ranges.Patch(ctx, patch.Name, func(present api.Range) (api.Range, error) {
		merged, err := mergePatch(present, c.PostBody())
		merged.Name = present.Name
		return merged, err
	})
}
