package httpapi

import (
	"context"
	"net/url"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
)

// pathParam returns a segment of the path. The router splits the path before
// it is unescaped, so an escaped slash stays within its segment.
func pathParam(c *fasthttp.RequestCtx, key string) (string, error) {
	escaped, _ := c.UserValue(key).(string)
	value, err := url.PathUnescape(escaped)
	if err != nil {
		return "", api.Invalidf(key, "is not escaped properly: %v", err)
	}
	return strings.Clone(value), nil
}

func pathName(c *fasthttp.RequestCtx) (string, error) { return namedInPath(c, "name") }

func namedInPath(c *fasthttp.RequestCtx, key string) (string, error) {
	name, err := pathParam(c, key)
	if err != nil {
		return "", err
	}
	return api.NormalizeName(key, name)
}

// checkBodyName lets a body repeat the name in its path, but not contradict it.
func checkBodyName(inBody, inPath string) error {
	if inBody != "" && !strings.EqualFold(inBody, inPath) {
		return api.Invalidf("name", "%.256q differs from %q in the path; leave it out of the body", inBody, inPath)
	}
	return nil
}

// countOf reads a parameter that asks for so many items, up to [api.MaxLimit].
func countOf(query *fasthttp.Args, name string) (int, error) {
	count, err := strconv.Atoi(string(query.Peek(name)))
	if err != nil || count < 1 || count > api.MaxLimit {
		return 0, api.Invalidf(name, "must be a whole number from 1 to %d", api.MaxLimit)
	}
	return count, nil
}

func pageOf(query *fasthttp.Args) (api.Page, error) {
	page := api.Page{Cursor: string(query.Peek("cursor"))}
	if query.Has("limit") {
		var err error
		page.Limit, err = strconv.Atoi(string(query.Peek("limit")))
		if err != nil || page.Limit < 1 {
			return page, api.Invalidf("limit", "must be a whole number, 1 or more")
		}
	}
	return page, nil
}

const staleParam = "stale"

func withStaleness(ctx context.Context, query *fasthttp.Args) (context.Context, error) {
	stale, err := boolParam(query, staleParam)
	if stale {
		ctx = cluster.AllowStale(ctx)
	}
	return ctx, err
}

// boolParam returns false for a parameter that is absent.
func boolParam(query *fasthttp.Args, key string) (bool, error) {
	if !query.Has(key) {
		return false, nil
	}
	value, err := strconv.ParseBool(string(query.Peek(key)))
	if err != nil {
		return false, api.Invalidf(key, "must be true or false")
	}
	return value, nil
}

func parsePort(text string) (uint16, error) {
	port, err := api.ParsePort(text)
	if err != nil {
		return 0, api.Invalidf("port", "%v", err)
	}
	return port, nil
}

// printablePrefix shortens a client's bytes and makes them valid UTF-8, so that an error can
// quote them.
func printablePrefix[S ~string | ~[]byte](text S) string {
	return strings.ToValidUTF8(string(text[:min(len(text), api.MaxNameBytes)]), "?")
}
