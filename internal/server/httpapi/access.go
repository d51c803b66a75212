package httpapi

import (
	"bytes"
	"context"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/server/auth"
	"github.com/portd/portd/raftfsm"
)

// accessControl decides whether a request may reach its route.
type accessControl struct {
	secrets *auth.Secrets
	// hosts, unless it is nil, lists the Host headers that are accepted besides loopback names.
	hosts []string
}

// bearerKey holds the request's bearer, if that is limited to some nodes or to a team, or may not run servers.
type bearerKey struct{}

// admit returns on whose behalf the request is served.
func (g *accessControl) admit(c *fasthttp.RequestCtx, needed auth.Role) (nobody raftfsm.Actor, _ error) {
	if !c.IsGet() && !c.IsHead() && isCrossOrigin(&c.Request.Header) {
		return nobody, api.Errorf(api.ErrForbidden, "a page of another origin may not change anything; send the request from a program, not a browser")
	}
	bearer, err := g.identify(&c.Request.Header)
	if bearer != nil {
		connOf(c).stopBeingAnonymous()
	}
	switch {
	case bearer == nil && err == nil:
		return nobody, g.checkHost(c.Request.Header.Host())
	case needed == auth.Anybody:
		return nobody, nil
	case err != nil:
		return nobody, err
	case bearer.Nodes != "" || bearer.Actor.Team != "" || bearer.Role == auth.Read || bearer.Role == auth.App:
		c.SetUserValue(bearerKey{}, bearer)
	}
	return bearer.Actor, bearer.May(needed)
}

// identify returns neither a bearer nor an error if the member has no tokens.
func (g *accessControl) identify(header *fasthttp.RequestHeader) (*auth.Bearer, error) {
	tokens := g.secrets.Tokens()
	if tokens == nil {
		return nil, nil
	}
	return tokens.Identify(header.Peek(fasthttp.HeaderAuthorization))
}

// isCrossOrigin detects a request from a page of another origin, by headers that a browser sets
// and a page cannot forge.
func isCrossOrigin(header *fasthttp.RequestHeader) bool {
	switch site := header.Peek("Sec-Fetch-Site"); string(site) {
	case "same-origin": // even if a proxy has rewritten Host
		return false
	case "", "none":
		origin := header.Peek(fasthttp.HeaderOrigin)
		_, host, _ := bytes.Cut(origin, []byte("://"))
		return len(origin) > 0 && !bytes.EqualFold(host, header.Host())
	default:
		return true
	}
}

// checkHost guards against DNS rebinding, in which a page's own host name is pointed at
// loopback so that its requests count as same-origin.
func (g *accessControl) checkHost(header []byte) error {
	if g.hosts == nil || len(header) == 0 || bytes.HasPrefix(header, []byte("127.0.0.1:")) {
		return nil
	}
	host := hostOf(string(header))
	if ip, _ := netip.ParseAddr(host); ip.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost") || slices.Contains(g.hosts, host) {
		return nil
	}
	return api.Errorf(api.ErrForbidden, "without tokens this member answers only to loopback names and its advertised address, not to %q; "+
		"use one of those, or start it with --advertise or --token-file", printablePrefix(header))
}

func hostOf(address string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: address}).Hostname(), "."))
}

func bearerOf(c *fasthttp.RequestCtx) (_ *auth.Bearer, limited bool) {
	bearer, limited := c.UserValue(bearerKey{}).(*auth.Bearer)
	return bearer, limited
}

// mayChange returns why the request may not change what is on a node, or nil.
func mayChange(c *fasthttp.RequestCtx, node string) error {
	bearer, limited := bearerOf(c)
	if !limited || bearer.Nodes == "" {
		return nil
	}
	node, err := api.NormalizeName("node", node)
	if err != nil {
		return err
	}
	return bearer.MayChange(node)
}

// onNode guards a call that changes the node which its request names.
func onNode[R, A any](nodeOf func(*R) string, call func(context.Context, *R) (A, error)) bodyCall[R, A] {
	return func(ctx context.Context, c *fasthttp.RequestCtx, request *R) (answer A, _ error) {
		if err := mayChange(c, nodeOf(request)); err != nil {
			return answer, err
		}
		return call(ctx, request)
	}
}

// onNodeInPath guards a handler that changes the node which its path names.
func onNodeInPath(handle handler) handler {
	return func(ctx context.Context, c *fasthttp.RequestCtx) error {
		node, err := pathName(c)
		if err == nil {
			err = mayChange(c, node)
		}
		if err != nil {
			return err
		}
		return handle(ctx, c)
	}
}
