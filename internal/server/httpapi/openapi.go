package httpapi

import (
	"context"
	_ "embed"

	"github.com/valyala/fasthttp"
)

// openAPIDocument is written by the tests in e2e/openapi.
//
//go:embed openapi.json
var openAPIDocument []byte

func openAPI(_ context.Context, c *fasthttp.RequestCtx) error {
	c.Success("application/json", openAPIDocument)
	return nil
}
