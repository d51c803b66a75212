package client

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func batchingClient(t *testing.T, m *mockMember) *Client {
	return portdtest.Must(New(Config{Addrs: []string{m.addr}, RetryFor: portdtest.Patience, Batching: true}))(t)
}

func TestCallsGatherBehindTheBatchesInFlight(t *testing.T) {
	release := make(chan struct{})
	held := func(w http.ResponseWriter, r *http.Request) {
		<-release
		replyWith(`{"results":[{"freed":true}]}`)(w, r)
	}
	m := newMock(t, held, held, replyWith(`{"results":[{"freed":true},{"error":{"code":"forbidden"}},{"freed":false}]}`))
	c := batchingClient(t, m)
	var calls sync.WaitGroup
	outcomes := make([]string, 6)
	free := func(ctx context.Context, i, sent, waiting int) {
		calls.Go(func() {
			freed, err := c.Free(ctx, api.FreeRequest{Node: "n1", ID: fmt.Sprint("lease-", i)})
			if outcomes[i] = fmt.Sprint(freed); err != nil {
				outcomes[i] = string(api.AsError(err).Code)
			}
		})
		awaitQueue(t, c, m, sent, waiting)
	}
	impatient, giveUp := context.WithCancel(t.Context())
	free(t.Context(), 0, 1, 0)
	free(impatient, 1, 2, 0)
	free(impatient, 2, 2, 1)
	giveUp()
	awaitQueue(t, c, m, 2, 0)
	for i := 3; i < 6; i++ {
		free(t.Context(), i, 2, i-2)
	}
	release <- struct{}{}
	release <- struct{}{}
	calls.Wait()

	portdtest.Equal(t, "the outcomes", outcomes, []string{"true", "outcome_unknown", "unavailable", "true", "forbidden", "false"})
	portdtest.Equal(t, "the last batch", m.requests()[2], seenRequest{"POST", "/v1/batch",
		`{"ops":[{"free":{"node":"n1","id":"lease-3"}},{"free":{"node":"n1","id":"lease-4"}},{"free":{"node":"n1","id":"lease-5"}}]}`})
}

func TestCallsThatWaitForASilentMemberGoToTheNext(t *testing.T) {
	release := make(chan struct{})
	silent := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		<-release
		dropConnection(w, r)
	})
	next := newMock(t, replyWith(`{"results":[{"freed":true}]}`))
	c := trusting(portdtest.Must(New(Config{Addrs: []string{silent.addr, next.addr}, Batching: true}))(t))
	var calls sync.WaitGroup
	failures := make([]error, batchesInFlight+1)
	for i := range failures {
		calls.Go(func() { _, failures[i] = c.Free(t.Context(), api.FreeRequest{Node: "n1", ID: "a"}) })
		awaitQueue(t, c, silent, min(i+1, batchesInFlight), i/batchesInFlight)
	}
	close(release)
	calls.Wait()
	portdtest.Fails(t, failures[0], api.ErrOutcomeUnknown)
	portdtest.NoError(t, failures[batchesInFlight])
	portdtest.Equal(t, "the requests to the silent member", len(silent.requests()), batchesInFlight)
}

func awaitQueue(t *testing.T, c *Client, m *mockMember, sent, waiting int) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		b := c.members[0].batcher
		b.mu.Lock()
		defer b.mu.Unlock()
		if len(m.requests()) != sent || len(b.waiting) != waiting {
			return fmt.Errorf("%d are sent and %d wait", len(m.requests()), len(b.waiting))
		}
		return nil
	})
}

func TestABatchedCallIsRepeatedOnlyIfThatIsSafe(t *testing.T) {
	for name, unknown := range map[string]http.HandlerFunc{
		"its own result": replyWith(`{"results":[{"error":{"code":"outcome_unknown"}}]}`),
		"a lost batch":   dropConnection,
		"a wrong answer": replyWith(`{"results":[]}`),
	} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t, unknown, unknown, replyWith(`{"results":[{"lease":{"node":"n1","id":"a","serial":7}}]}`))
			c := batchingClient(t, m)
			portdtest.Fails(t, portdtest.ErrorOf(c.Free(t.Context(), api.FreeRequest{Node: "n1", ID: "a"})), api.ErrOutcomeUnknown)
			portdtest.Equal(t, "the serial", portdtest.Must(c.Allocate(t.Context(), api.AllocateRequest{Node: "n1", ID: "a"}))(t).Serial, 7)
			portdtest.Equal(t, "the requests", len(m.requests()), 3)
		})
	}
}

func TestACallThatWaitsOrIsLargeGoesAlone(t *testing.T) {
	m := newMock(t, replyWith(`{}`))
	for _, request := range []api.AllocateRequest{{Wait: api.MinTTL}, {ID: strings.Repeat("x", maxBatchedBytes)}} {
		portdtest.Must(batchingClient(t, m).Allocate(t.Context(), request))(t)
		portdtest.Equal(t, "the route", m.requests()[len(m.requests())-1].URI, "/v1/allocate")
	}
}
