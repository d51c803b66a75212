package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"
)

type health struct {
	OK bool `json:"ok"`
}

func live(context.Context, *fasthttp.RequestCtx) (health, error) { return health{OK: true}, nil }

func (h handlers) ready(ctx context.Context, _ *fasthttp.RequestCtx) (health, error) {
	return health{OK: true}, h.Ready(ctx)
}
