package httpapi

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/valyala/fasthttp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/apijson"
)

var (
	eventParams   = watchParams("kind", "action", "name", "node", "id", "port", "label", "set", "claim", "since", "until", "limit", "last")
	historyParams = readParams("node", "port", "id", "at", "since", "until", "limit", "cursor")
)

func (h handlers) listEvents(ctx context.Context, c *fasthttp.RequestCtx) error {
	query, err := eventQueryOf(c.QueryArgs())
	if err != nil {
		return err
	}
	if query.Wait > 0 {
		var leave func()
		if ctx, leave, err = h.watches.enter(ctx, c, time.Duration(query.Wait)+workTimeout); err != nil {
			return err
		}
		defer leave()
	}
	events, err := h.History.Events(ctx, query)
	if err != nil {
		return err
	}
	for _, e := range events.Items {
		switch object := e.Object.(type) {
		case *api.Server:
			hideOutput(c, object)
		case *api.Set:
			hideEnv(c, object.Name, &object.Template)
		}
	}
	body, allLeases := apijson.AppendEvents(c.Response.SwapBody(nil), events)
	c.SetContentType("application/json")
	c.Response.SwapBody(append(body, '\n'))
	if allLeases {
		return nil
	}
	c.ResetBody()
	return writeJSON(c, &events)
}

func eventQueryOf(args *fasthttp.Args) (query api.EventQuery, _ error) {
	leases, leaseErr := leaseFilterOf(args)
	watch, watchErr := watchOf(args)
	page, pageErr := pageOf(args)
	p := queryParams{args: args, err: cmp.Or(leaseErr, watchErr, pageErr)}
	query.EventFilter = api.EventFilter{
		Kind: api.Kind(p.text("kind")), Action: api.Action(p.text("action")), Name: p.text("name"), Set: p.text("set"), Claim: p.text("claim"),
		Node: leases.Node, ID: leases.ID, Port: leases.Port, Labels: leases.Labels, Since: p.time("since"), Until: p.time("until"),
	}
	query.After, query.Limit = watch.After, page.Limit
	if args.Has("wait") {
		query.Wait = watch.Wait
	}
	if p.err != nil || !args.Has("last") {
		return query, p.err
	}

	query.Last, p.err = countOf(args, "last")
	switch {
	case p.err != nil:
		return query, p.err
	case query.After != "" || query.Wait != 0 || query.Limit != 0:
		return query, api.Invalidf("last", "cannot be given with after, wait or limit")
	default:
		return query, nil
	}
}

func (h handlers) getHistory(ctx context.Context, c *fasthttp.RequestCtx) (api.History, error) {
	leases, leaseErr := leaseFilterOf(c.QueryArgs())
	page, pageErr := pageOf(c.QueryArgs())
	p := queryParams{args: c.QueryArgs(), err: cmp.Or(leaseErr, pageErr)}
	query := api.HistoryQuery{Node: leases.Node, Port: leases.Port, ID: leases.ID, At: p.time("at"), Since: p.time("since"), Until: p.time("until")}
	if p.err != nil {
		return api.History{}, p.err
	}
	return h.History.Holdings(ctx, query, page)
}

// queryParams reads filters, and keeps the first error.
type queryParams struct {
	args *fasthttp.Args
	err  error
}

// text refuses an empty value, which is more often an unset variable than a wish for everything.
func (p *queryParams) text(key string) string {
	value := p.args.Peek(key)
	if p.err == nil && p.args.Has(key) && (len(value) == 0 || !utf8.Valid(value)) {
		p.err = api.Invalidf(key, "is empty, or not UTF-8; give it a value or leave it out")
	}
	return string(value)
}

func (p *queryParams) time(key string) time.Time {
	text := p.text(key)
	if p.err != nil || text == "" {
		return time.Time{}
	}
	// The + of a zone that was not escaped arrives as a space.
	parsed, err := api.ParseTime(strings.ReplaceAll(text, " ", "+"))
	if err != nil {
		p.err = api.Invalidf(key, "%v", err)
	}
	return parsed
}
