package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/portd/portd/api"
)

// request is one call of the API, which may take several attempts.
type request struct {
	method, path string
	query        url.Values
	// body, if set, encodes the body for an attempt that has so much of wait left.
	body func(wait time.Duration) ([]byte, error)
	// wait is how long a member may hold the request, over all attempts.
	wait time.Duration
	// timeout replaces answerTimeout for each attempt. A negative one is none, and
	// the member is then probed first: nothing else would tell that it has hung.
	timeout time.Duration
	// unrepeatable must not be sent again after an unknown outcome.
	unrepeatable bool
	// singleRound tries each member once, for a caller that keeps its own pace.
	singleRound bool
	// hedged is cheap, and harmless twice, so it may be at several members at once.
	hedged bool
	// anyAnswer succeeds whatever the status.
	anyAnswer bool
	// stream, if set, reads the body of a successful answer, which is then never asked for again.
	stream func(host string, body io.Reader)
	// firstMember, if set, is tried first, in place of the preferred member.
	firstMember *member
	// firstAttempt, if set, replaces [Client.attempt] until the request has failed once.
	firstAttempt func(context.Context, *member, request) outcome
	// gate, if set, lets the request be withdrawn.
	gate *gate
}

const noTimeout = -1

// encode refuses text that is not UTF-8, where encoding/json would change it.
// A nil list stays null, which portd tells from an empty one.
func encode[B any](body B) ([]byte, error) {
	encoded, err := json.Marshal(body, json.FormatNilSliceAsNull(true))
	if err != nil {
		return nil, api.Errorf(api.ErrInvalid, "the request cannot be written as JSON: %v", err)
	}
	return encoded, nil
}

func fixedBody(body []byte) func(time.Duration) ([]byte, error) {
	return func(time.Duration) ([]byte, error) { return body, nil }
}

func withBody[B any](method, path string, body B) request {
	return request{method: method, path: path, body: func(time.Duration) ([]byte, error) { return encode(body) }}
}

func post[B any](path string, body B) request { return withBody(http.MethodPost, path, body) }

// call sends a request, and decodes its answer.
func call[A any](ctx context.Context, c *Client, r request) (answer A, err error) {
	body, err := c.send(ctx, r)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("%s %s: the answer is not portd's: %w", r.method, r.path, err)
	}
	return answer, nil
}

// callNamed is call for a request whose path continues that of a named object.
// Checking the name keeps it from leading to another route.
func callNamed[A any](ctx context.Context, c *Client, collection, name string, r request) (answer A, err error) {
	if name, err = api.NormalizeName("name", name); err != nil {
		return answer, err
	}
	r.path = collection + "/" + name + r.path
	return call[A](ctx, c, r)
}

func (c *Client) deleteNamed(ctx context.Context, collection, name string, r request) (bool, error) {
	r.method = http.MethodDelete
	answer, err := callNamed[api.DeleteResponse](ctx, c, collection, name, r)
	return answer.Deleted, err
}

// deleting returns a DELETE. A forced one is safe to repeat only with a UID.
func deleting(options api.DeleteOptions) request {
	r := request{query: url.Values{}, unrepeatable: options.Force && options.UID == ""}
	if options.UID != "" {
		r.query.Set("uid", options.UID)
	}
	if options.Force {
		r.query.Set("force", "true")
	}
	return r
}
