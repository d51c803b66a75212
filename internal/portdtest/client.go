package portdtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/portd/portd/api"
)

// idleConnections is enough for every goroutine of a load test to keep its own.
const idleConnections = 1024

// Client speaks to one member and never retries. A refusal is an [*api.Error];
// any other error means that no proper answer came.
type Client struct {
	Addr string
	http *http.Client
}

// NewClient returns a client of the API at HOST:PORT.
func NewClient(t testing.TB, addr string) *Client { return NewClientWith(t, addr, nil) }

// NewClientWith is [NewClient] with a way of its own to connect.
func NewClientWith(t testing.TB, addr string, dial func(ctx context.Context, network, addr string) (net.Conn, error)) *Client {
	client := &http.Client{Timeout: Patience, Transport: &http.Transport{MaxIdleConnsPerHost: idleConnections, DialContext: dial}}
	t.Cleanup(client.CloseIdleConnections)
	return &Client{Addr: addr, http: client}
}

// Response is an answer as it came.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Err returns nil for a 200, and otherwise the error in the body.
func (r Response) Err() error {
	if r.Status == http.StatusOK {
		return nil
	}
	var answer api.ErrorResponse
	if json.Unmarshal([]byte(r.Body), &answer) != nil || answer.Error == nil || answer.Error.Code.Status() != r.Status {
		return fmt.Errorf("status %d does not go with the body %q", r.Status, r.Body)
	}
	return answer.Error
}

// Send sends a body as it is.
func (c *Client) Send(method, path, body string) (Response, error) {
	request, err := http.NewRequest(method, "http://"+c.Addr+path, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	return c.Do(request)
}

// Do sends a request and reads its whole answer.
func (c *Client) Do(request *http.Request) (Response, error) {
	response, err := c.http.Do(request)
	if err != nil {
		return Response{}, err
	}
	var body bytes.Buffer
	_, err = io.Copy(&body, response.Body)
	return Response{Status: response.StatusCode, Header: response.Header, Body: body.String()}, errors.Join(err, response.Body.Close())
}

// Call sends a body as it is, and decodes the answer.
func Call[A any](c *Client, method, path, body string) (answer A, err error) {
	response, err := c.Send(method, path, body)
	if err != nil {
		return answer, err
	}
	if err := response.Err(); err != nil {
		return answer, err
	}
	err = json.Unmarshal([]byte(response.Body), &answer)
	return answer, err
}

// CallJSON is [Call] with a request to encode.
func CallJSON[A, R any](c *Client, method, path string, request R) (answer A, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	return Call[A](c, method, path, string(body))
}

// Must fails the test if a call did: Must(m.Range("default"))(t).
func Must[A any](answer A, err error) func(testing.TB) A {
	return func(t testing.TB) A {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return answer
	}
}
