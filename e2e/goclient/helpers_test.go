// Package goclient tests how the Go client shares requests and finds leaders, against real members.
package goclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

func TestMain(m *testing.M) { portdtest.RunCrowded(m, 1) }

// crowd is enough calls at once for several to gather on each shard.
const crowd = 96

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

// exchange is a request that a member has answered.
type exchange struct {
	host, path   string
	body, answer []byte
}

// nodes returns the node of each allocate and free in the request.
func (e exchange) nodes() (nodes []string) {
	type op struct{ Node string }
	var request struct {
		op
		Ops []map[string]op
	}
	_ = json.Unmarshal(e.body, &request)
	if request.Node != "" {
		return []string{request.Node}
	}
	for _, named := range request.Ops {
		for _, op := range named {
			nodes = append(nodes, op.Node)
		}
	}
	return nodes
}

// tappedClient records its exchanges.
type tappedClient struct {
	*client.Client
	t         *testing.T
	transport http.Transport
	ids       atomic.Int64

	mu   sync.Mutex
	seen []exchange
}

func newClient(t *testing.T, token string, members ...*portdtest.Member) *tappedClient {
	c := &tappedClient{t: t, transport: http.Transport{MaxIdleConnsPerHost: crowd}}
	t.Cleanup(c.transport.CloseIdleConnections)
	config := client.Config{Token: token, RetryFor: portdtest.Patience, HTTPClient: &http.Client{Transport: c}}
	for _, m := range members {
		config.Addrs = append(config.Addrs, m.Addr)
	}
	c.Client = must(client.New(config))(t)
	return c
}

func (c *tappedClient) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	e := exchange{host: request.URL.Host, path: request.URL.Path}
	if e.answer, err = io.ReadAll(response.Body); err != nil {
		return nil, err
	}
	if request.Method == http.MethodPost {
		body, _ := request.GetBody()
		e.body, _ = io.ReadAll(body)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen = append(c.seen, e)
	copied := *response
	copied.Body = io.NopCloser(bytes.NewReader(e.answer))
	return &copied, nil
}

// take returns the exchanges since it was last called.
func (c *tappedClient) take() []exchange {
	c.mu.Lock()
	defer c.mu.Unlock()
	seen := c.seen
	c.seen = nil
	return seen
}

func (c *tappedClient) onePort(node string) api.AllocateRequest {
	return api.AllocateRequest{Node: node, ID: fmt.Sprint("lease-", c.ids.Add(1)), Ports: []api.Port{{}}}
}

// churn has a crowd allocate and free a lease each, on each of the nodes.
func (c *tappedClient) churn(ctx context.Context, nodes ...string) error {
	var calls errgroup.Group
	for _, node := range slices.Repeat(nodes, crowd) {
		calls.Go(func() error {
			request := c.onePort(node)
			lease, err := c.Allocate(ctx, request)
			if err != nil {
				return err
			}
			if lease.ID != request.ID {
				return fmt.Errorf("the call for %s got the lease %s", request.ID, lease.ID)
			}
			_, err = c.Free(ctx, api.FreeRequest{Node: node, ID: lease.ID, Serial: &lease.Serial})
			return err
		})
	}
	return calls.Wait()
}

func isBatch(e exchange) bool { return e.path == "/v1/batch" }

// awaitBatches churns until the client has learnt the shards.
func (c *tappedClient) awaitBatches(nodes ...string) {
	c.t.Helper()
	portdtest.Eventually(c.t, func() error {
		portdtest.NoError(c.t, c.churn(c.t.Context(), nodes...))
		if !slices.ContainsFunc(c.take(), isBatch) {
			return errors.New("no call was batched")
		}
		return nil
	})
}

// nodeOfEach returns a node for each shard, in order.
func nodeOfEach(shards int) []string {
	nodes := make([]string, shards)
	for i := 0; slices.Contains(nodes, ""); i++ {
		node := fmt.Sprint("node-", i)
		nodes[shard.Of(node, shards)] = node
	}
	return nodes
}

// inBothVersions runs a test with a member of this version, and with a released one.
func inBothVersions(t *testing.T, test func(*testing.T, *portdtest.Member), flags ...string) {
	for name, program := range map[string]func(testing.TB) string{"current": portdtest.Binary, "released": portdtest.Released} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := portdtest.NewMember(t, flags...)
			m.Program = program(t)
			m.Restart()
			test(t, m)
		})
	}
}
