package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"
)

type health struct {
	OK bool `json:"ok"`
}

func live(context.Context, *fasthttp.RequestCtx) (health, error) { return health{OK: true}, nil }

func (f Features) ready(ctx context.Context, _ *fasthttp.RequestCtx) (health, error) {
	return health{OK: true}, f.Ready(ctx)
}
