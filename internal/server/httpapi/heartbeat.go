package httpapi

import (
	"context"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

// heartbeat takes a request whose body is optional.
func (h handlers) heartbeat(ctx context.Context, c *fasthttp.RequestCtx) (api.HeartbeatResponse, error) {
	name, err := pathName(c)
	var request api.HeartbeatRequest
	if err == nil && len(trimBody(c.PostBody())) > 0 {
		err = decode(c.PostBody(), &request)
	}
	if err != nil {
		return api.HeartbeatResponse{}, err
	}
	return h.Nodes.Heartbeat(ctx, name, request)
}
