// Package client is the Go client of portd's HTTP API.
//
// A refusal is an [*api.Error], whose code errors.Is can test. A client that
// has several addresses moves on to the next when one cannot serve.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/portd/portd/api"
)

// DefaultAddr is where portd listens unless it is told otherwise.
const DefaultAddr = "127.0.0.1:4770"

// Config says how to reach a cluster.
type Config struct {
	// Addrs are members, each as HOST:PORT or a URL. The default is [DefaultAddr].
	Addrs []string
	// HTTPClient is optional.
	HTTPClient *http.Client
}

// Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	members []string // base URLs
	http    *http.Client
	// current counts the moves from one member to the next.
	current atomic.Uint32
}

// New returns a client. It does not contact the cluster.
func New(config Config) (*Client, error) {
	c := &Client{http: cmp.Or(config.HTTPClient, http.DefaultClient)}
	if len(config.Addrs) == 0 {
		config.Addrs = []string{DefaultAddr}
	}
	for _, addr := range config.Addrs {
		base, err := baseURL(addr)
		if err != nil {
			return nil, err
		}
		c.members = append(c.members, base)
	}
	return c, nil
}

func baseURL(addr string) (string, error) {
	text := strings.TrimRight(strings.TrimSpace(addr), "/")
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("the address %q is neither a HOST:PORT nor an HTTP URL", addr)
	}
	return u.String(), nil
}

// call sends a request that is safe to repeat, and decodes its answer.
func call[A any](ctx context.Context, c *Client, method, path string) (answer A, err error) {
	body, err := c.send(ctx, method, path)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("%s %s: the answer is not portd's: %w", method, path, err)
	}
	return answer, nil
}

// send tries each member once, from the one that last worked.
func (c *Client) send(ctx context.Context, method, path string) (answer []byte, err error) {
	for range c.members {
		current := c.current.Load()
		answer, err = c.sendTo(ctx, method, c.members[current%uint32(len(c.members))]+path)
		if ctx.Err() != nil || !anotherMayServe(err) {
			break
		}
		c.current.CompareAndSwap(current, current+1)
	}
	return answer, err
}

func anotherMayServe(err error) bool {
	_, refused := errors.AsType[*api.Error](err)
	return err != nil && !refused || errors.Is(err, api.ErrUnavailable) || errors.Is(err, api.ErrOutcomeUnknown)
}

func (c *Client) sendTo(ctx context.Context, method, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return nil, fmt.Errorf("cannot reach portd at %s: %w", request.URL.Host, failure.Err)
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode == http.StatusOK {
		return body, err
	}
	var refusal api.ErrorResponse
	if json.Unmarshal(body, &refusal) != nil || refusal.Error == nil {
		return nil, fmt.Errorf("%s answered %s, and not as portd does: %.200q", request.URL.Host, response.Status, bytes.TrimSpace(body))
	}
	return nil, refusal.Error
}
