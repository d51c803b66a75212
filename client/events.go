package client

import (
	"context"
	"iter"
	"net/url"
	"strconv"
	"time"

	"github.com/portd/portd/api"
)

// Events returns one page of events. Pass its Next as the After of the following call.
// It fails with [api.ErrExpired] if an event after that cursor is no longer kept.
func (c *Client) Events(ctx context.Context, query api.EventQuery) (api.ChangeEvents, error) {
	r := getPage("/v1/events", api.Page{Limit: query.Limit}, nil)
	r.wait = time.Duration(query.Wait)
	setGiven(r.query, map[string]string{
		"after": query.After, "last": numberParam(query.Last), "kind": string(query.Kind), "action": string(query.Action),
		"name": query.Name, "node": query.Node, "id": query.ID, "port": numberParam(int(query.Port)), "set": query.Set, "claim": query.Claim,
		"since": timeParam(query.Since), "until": timeParam(query.Until),
	})
	for key, value := range query.Labels {
		r.query.Add("label", key+"="+value)
	}
	return call[api.ChangeEvents](ctx, c, r)
}

// FollowEvents yields pages of events from where the query starts, and then as they happen, until ctx ends.
// A page may be empty. Keep its Next to continue later. An error is the last thing that it yields.
func (c *Client) FollowEvents(ctx context.Context, query api.EventQuery) iter.Seq2[api.ChangeEvents, error] {
	return func(yield func(api.ChangeEvents, error) bool) {
		// The first call does not wait: a retry of "now" would pass over what happened meanwhile.
		next := query
		next.Wait = 0
		for {
			page, err := c.Events(ctx, next)
			if !yield(page, err) || err != nil {
				return
			}
			next.After, next.Last, next.Wait = page.Next, 0, api.DefaultWatch
		}
	}
}

// History returns one page of the leases that held a port or had an id, whether they have ended or not.
func (c *Client) History(ctx context.Context, query api.HistoryQuery, page api.Page) (api.History, error) {
	r := getPage("/v1/history", page, nil)
	setGiven(r.query, map[string]string{
		"node": query.Node, "id": query.ID, "port": numberParam(int(query.Port)),
		"at": timeParam(query.At), "since": timeParam(query.Since), "until": timeParam(query.Until),
	})
	return call[api.History](ctx, c, r)
}

// setGiven sets the query parameters whose values are not empty.
func setGiven(query url.Values, params map[string]string) {
	for key, value := range params {
		if value != "" {
			query.Set(key, value)
		}
	}
}

func numberParam(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func timeParam(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}
