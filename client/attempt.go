package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/portd/portd/api"
)

// unanswered is the failure of a request to which portd gave no answer.
type unanswered struct {
	// code says whether the request may have been applied.
	code  api.Code
	cause error
}

func (e *unanswered) Error() string {
	if e.code == api.ErrOutcomeUnknown {
		return fmt.Sprintf("%s: the request may have been applied: %v", e.code, e.cause)
	}
	return e.cause.Error()
}

func (e *unanswered) Unwrap() []error {
	return []error{&api.Error{Code: e.code, Message: e.cause.Error()}, e.cause}
}

// lost returns the failure of a request that may have reached a member.
func (r request) lost(cause error) error {
	if r.method == http.MethodGet {
		return &unanswered{api.ErrUnavailable, cause}
	}
	return &unanswered{api.ErrOutcomeUnknown, cause}
}

func (r request) attemptTimeout() time.Duration { return cmp.Or(r.timeout, answerTimeout) }

// outcome is how an attempt ended.
type outcome struct {
	answer     []byte
	retryAfter time.Duration
	err        error
}

// attempt sends the request to one member, which may hold it for wait.
func (c *Client) attempt(ctx context.Context, m *member, r request, wait time.Duration) outcome {
	if r.timeout != noTimeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.attemptTimeout()+max(wait, 0), errHung)
		defer cancel()
	}
	if r.method == http.MethodGet && wait > 0 {
		var release func()
		ctx, release = m.untilSilence(ctx)
		defer release()
	}
	// The transport sets this from its own goroutines. While it is true, nothing has been sent.
	var connecting atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connecting.Store(false) },
	})
	outgoing, err := r.build(ctx, m.url, wait)
	if err != nil {
		return outcome{err: err}
	}

	c.authorize(outgoing.Header)
	host := outgoing.URL.Host
	var answer []byte
	response, err := c.http.Do(outgoing)
	if err == nil {
		defer response.Body.Close()
		if r.stream != nil && response.StatusCode == http.StatusOK {
			r.stream(host, response.Body)
		} else {
			answer, err = io.ReadAll(response.Body)
		}
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	dial, ok := errors.AsType[*net.OpError](err)
	switch {
	case err != nil && (connecting.Load() || ok && dial.Op == "dial" || err.Error() == closedWhileIdle):
		return outcome{err: &unanswered{api.ErrUnavailable, fmt.Errorf("cannot reach portd at %s: %w", host, err)}}
	case err != nil:
		return outcome{err: r.lost(fmt.Errorf("no answer from portd at %s: %w", host, err))}
	}
	m.noteAnswer()
	if response.StatusCode == http.StatusOK || r.anyAnswer {
		return outcome{answer: answer}
	}

	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	retryAfter := time.Duration(seconds) * time.Second
	var refusal api.ErrorResponse
	if json.Unmarshal(answer, &refusal) != nil || refusal.Error == nil || refusal.Error.Code == "" {
		// A proxy's status does not say whether it passed the request on.
		err = fmt.Errorf("%s answered %s, and not as portd does: %.200q", host, response.Status, bytes.TrimSpace(answer))
		return outcome{retryAfter: retryAfter, err: r.lost(err)}
	}
	return outcome{retryAfter: retryAfter, err: refusal.Error}
}

// closedWhileIdle is the text of an error that net/http does not export. The connection that it had
// chosen closed before the request was written, as that of a withdrawn request does after its answer.
const closedWhileIdle = "http: server closed idle connection"

var errHung = errors.New("it took too long")

// build puts the wait in the body of a write, and in the query of a watch.
func (r request) build(ctx context.Context, member string, wait time.Duration) (_ *http.Request, err error) {
	var body []byte
	query := r.query
	if r.body != nil {
		if body, err = r.body(wait); err != nil {
			return nil, err
		}
	} else if wait != 0 {
		query = maps.Clone(query)
		query.Set("wait", wait.String())
	}
	outgoing, err := http.NewRequestWithContext(ctx, r.method, member+r.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	outgoing.URL.RawQuery = query.Encode()
	if body != nil {
		outgoing.Header.Set("Content-Type", "application/json")
	}
	if r.gate != nil {
		return r.gate.guard(outgoing, body), nil
	}
	return outgoing, nil
}
