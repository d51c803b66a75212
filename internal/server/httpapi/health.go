package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"
)

type health struct {
	OK bool `json:"ok"`
}

func live(context.Context, *fasthttp.RequestCtx) (health, error) { return health{OK: true}, nil }

func readiness(ready func(context.Context) error) func(context.Context) (health, error) {
	return func(ctx context.Context) (health, error) { return health{OK: true}, ready(ctx) }
}
