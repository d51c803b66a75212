package httpapi

import (
	"context"
	"net/http"
	"net/http/pprof"

	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpadaptor"
)

// adapt converts a net/http handler.
func adapt(standard http.Handler) handler {
	serve := fasthttpadaptor.NewFastHTTPHandler(standard)
	return func(_ context.Context, c *fasthttp.RequestCtx) error {
		serve(c)
		return nil
	}
}

// profiles serves what go tool pprof reads.
func profiles() handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return adapt(mux)
}
