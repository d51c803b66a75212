package goclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

func TestBatchedCallsFailAsTheyWouldAlone(t *testing.T) {
	t.Parallel()
	tokens := filepath.Join(t.TempDir(), "tokens")
	portdtest.NoError(t, os.WriteFile(tokens, []byte("t-eu agent eu-*\n"), 0o600))
	inBothVersions(t, func(t *testing.T, m *portdtest.Member) {
		c, ctx := newClient(t, "t-eu", m), t.Context()
		must(c.Allocate(ctx, api.AllocateRequest{Node: "eu-1", ID: "holder", Ports: []api.Port{{HostPort: 80}}}))(t)
		bad := []api.AllocateRequest{
			{Node: "us-1", ID: "forbidden", Ports: []api.Port{{}}},
			{Node: "eu-1", ID: "conflict", Ports: []api.Port{{HostPort: 80}}},
			{Node: "eu-1", ID: "holder", Ports: []api.Port{{HostPort: 81}}},
			{Node: "eu-1", ID: "no-such-range", Ports: []api.Port{{}, {Range: "missing"}}},
			{Node: "eu-1", ID: "bad-field", Ports: []api.Port{{}, {HostPort: 70000}}},
			{Node: "eu-1", ID: "too-many", Ports: make([]api.Port, api.MaxPorts+1)},
			{Node: "eu-1", ID: "large", Ports: []api.Port{}, Labels: api.Labels{"k": strings.Repeat("v", 100<<10)}},
			{Node: "eu-1", ID: "not-\xff-text", Ports: []api.Port{{}}},
			{Node: "eu 1", ID: "bad-node", Ports: []api.Port{{}}},
		}
		var alone []*api.Error
		for _, request := range bad {
			alone = append(alone, api.AsError(portdtest.ErrorOf(c.Allocate(ctx, request))))
		}

		unseen := []api.Code{api.ErrForbidden, api.ErrPortConflict, api.ErrIDConflict, api.ErrInvalid}
		portdtest.Eventually(t, func() error {
			var calls sync.WaitGroup
			var err error
			calls.Go(func() { err = c.churn(ctx, "eu-1") })
			for i, request := range slices.Repeat(bad, crowd/4) {
				calls.Go(func() {
					portdtest.Equal(t, "the error of "+request.ID, api.AsError(portdtest.ErrorOf(c.Allocate(ctx, request))), alone[i%len(bad)])
				})
			}
			calls.Wait()
			portdtest.NoError(t, err)
			for _, e := range c.take() {
				unseen = slices.DeleteFunc(unseen, func(code api.Code) bool { return isBatch(e) && bytes.Contains(e.answer, []byte(code)) })
			}
			if len(unseen) > 0 {
				return fmt.Errorf("no batch had the errors %v", unseen)
			}
			return nil
		})
	}, "--token-file", tokens, "--shards", "1")
}

func TestACallThatSaysItChangedNothingHasNoLease(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t)
	c := newClient(t, "", m)
	c.awaitBatches("n1")

	var unsent sync.Map
	var calls sync.WaitGroup
	for worker := range crowd {
		calls.Go(func() {
			for turn := range 10 {
				// The deadlines fall before, in and after the time that a call gathers.
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration((worker+1)*(turn+1))*10*time.Microsecond)
				request := c.onePort("n1")
				if _, err := c.Allocate(ctx, request); errors.Is(err, api.ErrUnavailable) {
					unsent.Store(request.ID, true)
				}
				cancel()
			}
		})
		calls.Go(func() {
			if _, err := c.Free(t.Context(), api.FreeRequest{Node: "n1", ID: "none"}); err != nil {
				t.Errorf("a call without a deadline failed: %v", err)
			}
		})
	}
	calls.Wait()
	portdtest.NoError(t, c.churn(t.Context(), "n1"))
	for _, lease := range must(m.Leases(""))(t) {
		if _, denied := unsent.Load(lease.ID); denied {
			t.Errorf("%s was applied", lease.ID)
		}
	}
}

func TestAShardWithoutALeaderHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for name, fail := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			members := portdtest.ServeCluster(t, 3, "--shards", "3", "--replicas", "1")
			var holders []string
			portdtest.Eventually(t, func() error {
				holders = leadersOf(t, members[0])
				if !slices.Equal(slices.Sorted(slices.Values(holders)), []string{"a", "b", "c"}) {
					return fmt.Errorf("the leaders are %q", holders)
				}
				return nil
			})
			// All calls pass through one member, so that only their shard keeps them apart.
			c, nodes := newClient(t, "", members.Named(holders[1])), nodeOfEach(3)
			c.awaitBatches(nodes...)
			fail(members.Named(holders[0]))

			ctx, giveUp := context.WithCancel(t.Context())
			stuck := make(chan error, 1)
			go func() { stuck <- c.churn(ctx, nodes[0]) }()
			for range 3 {
				portdtest.NoError(t, c.churn(t.Context(), nodes[1:]...))
			}
			giveUp()
			portdtest.Fails(t, <-stuck, context.Canceled)

			for _, e := range c.take() {
				nodes := e.nodes()
				if slices.ContainsFunc(nodes, func(node string) bool { return shard.Of(node, 3) != shard.Of(nodes[0], 3) }) {
					t.Fatalf("a batch mixes shards: %s", e.body)
				}
			}
		})
	}
}
