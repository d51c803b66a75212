package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// busyLane is a client of one shard, whose allocates and frees gather until the test lets them go.
type busyLane struct {
	*Client
	t *testing.T
}

func newBusyLane(t *testing.T, config Config) busyLane {
	c := portdtest.Must(New(config))(t)
	c.shards.shards.Store(&[]shard{{}})
	c.shards.surveying.Store(true)
	c.shards.calls.Store(crowdedCalls)
	c.batches.format.gatherFor = portdtest.Patience
	for range batchFormat.inFlight {
		c.batches.enter(laneKey[int]{c.members[0], 0}, nil, 0)
	}
	return busyLane{c, t}
}

func busyLaneTo(t *testing.T, m *mockMember) busyLane {
	return newBusyLane(t, Config{Addrs: []string{m.addr}, RetryFor: portdtest.Patience})
}

func (l busyLane) letGo() { l.batches.leave(laneKey[int]{l.members[0], 0}) }

// free returns once the call has gathered.
func (l busyLane) free(ctx context.Context, id string) <-chan string {
	return gathered(l.t, l.batches, func() (any, error) { return l.Free(ctx, api.FreeRequest{Node: "n1", ID: id}) })
}

// gathered starts a call, and waits until it has joined a group. The channel gets its answer or the code of its error.
func gathered[K comparable, P any](t *testing.T, cb *combiner[K, P], call func() (any, error)) <-chan string {
	t.Helper()
	count := func() (calls int) {
		cb.mu.Lock()
		defer cb.mu.Unlock()
		for _, l := range cb.lanes {
			if l.gathering != nil {
				calls += len(l.gathering.calls)
			}
		}
		return calls
	}
	before, result := count(), make(chan string, 1)
	go func() {
		answer, err := call()
		if err != nil {
			answer = api.AsError(err).Code
		}
		result <- fmt.Sprint(answer)
	}()
	awaitTrue(t, "the call has gathered", func() bool { return count() > before })
	return result
}

func awaitTrue(t *testing.T, what string, holds func() bool) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		if !holds() {
			return fmt.Errorf("it is not so that %s", what)
		}
		return nil
	})
}

func batchOfFrees(ids ...string) seenRequest {
	for i, id := range ids {
		ids[i] = fmt.Sprintf(`{"free":{"node":"n1","id":%q}}`, id)
	}
	return seenRequest{"POST", "/v1/batch", `{"ops":[` + strings.Join(ids, ",") + `]}`}
}

func TestALoneCallIsOnePlainRequest(t *testing.T) {
	t.Parallel()
	m := newMock(t, replyWith("{}"))
	c := patientClient(t, m.addr)
	for range 2 {
		portdtest.Must(c.Allocate(t.Context(), someAllocate))(t)
		portdtest.Must(c.Free(t.Context(), blindFree))(t)
		c.shards.shards.Store(&[]shard{{}})
	}
	allocate := seenRequest{"POST", "/v1/allocate", `{"node":"n1","id":"a","ports":[{}]}`}
	free := seenRequest{"POST", "/v1/free", `{"node":"n1","id":"a"}`}
	portdtest.Equal(t, "the requests", m.requests(), []seenRequest{allocate, free, allocate, free})
}

func TestGatheredCallsGetTheirOwnResults(t *testing.T) {
	t.Parallel()
	m := newMock(t, replyWith(`{"results":[{"freed":true},{"error":{"code":"forbidden"}},{"freed":false}]}`))
	l := busyLaneTo(t, m)
	impatient, giveUp := context.WithCancel(t.Context())
	a, gone, b, c := l.free(t.Context(), "a"), l.free(impatient, "gone"), l.free(t.Context(), "b"), l.free(t.Context(), "c")
	giveUp()
	portdtest.Equal(t, "the call that gave up", <-gone, "unavailable")
	l.letGo()
	portdtest.Equal(t, "the others", []string{<-a, <-b, <-c}, []string{"true", "forbidden", "false"})
	portdtest.Equal(t, "the requests", m.requests(), []seenRequest{batchOfFrees("a", "b", "c")})
}

func TestACallThatEndsWhileItsBatchConnectsIsNotSent(t *testing.T) {
	t.Parallel()
	m := newMock(t, replyWith(`{"results":[{"freed":true}]}`))
	dialing, connect := make(chan struct{}), make(chan struct{})
	slowOnce := sync.OnceFunc(func() {
		close(dialing)
		<-connect
	})
	transport := &http.Transport{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		slowOnce()
		return new(net.Dialer).DialContext(ctx, network, addr)
	}}
	l := newBusyLane(t, Config{Addrs: []string{m.addr}, HTTPClient: &http.Client{Transport: transport}})
	impatient, giveUp := context.WithCancel(t.Context())
	gone, kept := l.free(impatient, "gone"), l.free(t.Context(), "kept")
	l.letGo()
	<-dialing
	giveUp()
	portdtest.Equal(t, "the call that gave up", <-gone, "unavailable")
	close(connect)
	portdtest.Equal(t, "the other", <-kept, "true")
	portdtest.Equal(t, "the requests", m.requests(), []seenRequest{batchOfFrees("kept")})
}

func TestCallsDoNotWaitForRequestsThatHang(t *testing.T) {
	t.Parallel()
	l := busyLaneTo(t, newMock(t, replyWith(`{"results":[{"freed":true}]}`)))
	l.batches.format.gatherFor = batchFormat.gatherFor
	portdtest.Equal(t, "freed", portdtest.Must(l.Free(t.Context(), blindFree))(t), true)
}

func TestABatchedCallIsRepeatedOnlyIfThatIsSafe(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		reply     http.HandlerFunc
		wantBlind string
	}{
		"its own 504":      {replyWith(`{"results":[{"error":{"code":"outcome_unknown"}},{"error":{"code":"outcome_unknown"}}]}`), "outcome_unknown"},
		"a lost batch":     {dropConnection, "outcome_unknown"},
		"a wrong answer":   {replyWith(`{"results":[]}`), "outcome_unknown"},
		"a proxy's 502":    {badGateway, "outcome_unknown"},
		"a 429":            {refuseWith(api.ErrOverloaded, "0"), "true"},
		"a 503":            {refuseWith(api.ErrUnavailable, "0"), "true"},
		"an invalid batch": {refuseWith(api.ErrInvalid, ""), "true"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t, test.reply, replyWith(`{"freed":true}`))
			l := busyLaneTo(t, m)
			blind := l.free(t.Context(), "b")
			fenced := gathered(t, l.batches, func() (any, error) { return l.Free(t.Context(), fencedFree) })
			l.letGo()
			portdtest.Equal(t, "the frees", []string{<-blind, <-fenced}, []string{test.wantBlind, "true"})
			for _, repeat := range m.requests()[1:] {
				portdtest.Equal(t, "the route of a repeat", repeat.URI, "/v1/free")
			}
		})
	}
}

func TestACallThatWaitsOrIsLargeOrInvalidGoesAlone(t *testing.T) {
	t.Parallel()
	m := newMock(t, replyWith(`{}`))
	l := busyLaneTo(t, m)
	waits, large, invalid := someAllocate, someAllocate, someAllocate
	waits.Wait = api.MinTTL
	large.Ports = make([]api.Port, api.MaxPorts)
	for i := range large.Ports {
		large.Ports[i].Name = fmt.Sprintf("p%0200d", i)
	}
	invalid.Ports = make([]api.Port, api.MaxPorts+1)
	for i, request := range []api.AllocateRequest{waits, large, invalid} {
		portdtest.Must(l.Allocate(t.Context(), request))(t)
		portdtest.Equal(t, "the route", m.requests()[i].URI, "/v1/allocate")
	}
}

func TestAFullBatchGoesAtOnce(t *testing.T) {
	t.Parallel()
	const calls = 2 * api.MaxBatchOps
	for name, id := range map[string]string{"by count": "a", "by size": strings.Repeat("a", api.MaxNameBytes)} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t, func(w http.ResponseWriter, r *http.Request) {
				var batch api.BatchRequest
				body, _ := io.ReadAll(r.Body)
				if json.Unmarshal(body, &batch) != nil || len(batch.Ops) > api.MaxBatchOps || len(body) > 64<<10 {
					t.Errorf("a batch has %d ops in %d bytes", len(batch.Ops), len(body))
				}
				_ = json.NewEncoder(w).Encode(api.BatchResponse{Results: make([]api.BatchResult, len(batch.Ops))})
			})
			l := busyLaneTo(t, m)
			ctx, cancel := context.WithCancel(t.Context())
			var frees sync.WaitGroup
			for range calls {
				frees.Go(func() { _, _ = l.Free(ctx, api.FreeRequest{Node: "n", ID: id}) })
			}
			awaitTrue(t, "a batch was sent", func() bool { return len(m.requests()) > 0 })
			cancel()
			frees.Wait()
		})
	}
}
