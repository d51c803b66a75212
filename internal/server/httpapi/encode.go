package httpapi

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
)

var encodeOptions = json.JoinOptions(
	json.Deterministic(true),
	jsontext.AllowInvalidUTF8(true),    // an error may quote a client's bytes
	jsontext.AllowDuplicateNames(true), // there are none, so spare the check
)

func writeJSON[A any](c *fasthttp.RequestCtx, answer *A) error {
	c.SetContentType("application/json")
	if err := json.MarshalWrite(c, answer, encodeOptions); err != nil {
		return err
	}
	_, err := c.WriteString("\n")
	return err
}

func writeError(c *fasthttp.RequestCtx, failure *api.Error) {
	c.ResetBody()
	c.SetStatusCode(failure.Code.Status())
	if failure.Code == api.ErrOverloaded || failure.Code == api.ErrUnavailable {
		c.Response.Header.Set(fasthttp.HeaderRetryAfter, "1")
	}
	if failure.Code == api.ErrUnauthenticated {
		c.Response.Header.Set(fasthttp.HeaderWWWAuthenticate, `Bearer realm="portd"`)
	}
	_ = writeJSON(c, &api.ErrorResponse{Error: failure}) // strings into memory cannot fail
}
