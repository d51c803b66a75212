package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

var (
	someAllocate = api.AllocateRequest{Node: "n1", ID: "a", Ports: []api.Port{{}}}
	fencedFree   = api.FreeRequest{Node: "n1", ID: "a", Serial: new(uint64(7))}
	blindFree    = api.FreeRequest{Node: "n1", ID: "a"}
)

func TestOnlyWhatIsSafeIsRepeated(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	changeCounter := func(ifVersion string, counter api.CounterChange) func(*Client) error {
		change := api.ServerChange{IfVersion: ifVersion, Counters: map[string]api.CounterChange{"rooms": counter}}
		return func(c *Client) error { return portdtest.ErrorOf(c.ChangeServer(ctx, "lobby", "s", change)) }
	}
	calls := map[string]struct {
		repeatable bool
		call       func(*Client) error
	}{
		"allocate":     {true, func(c *Client) error { return portdtest.ErrorOf(c.Allocate(ctx, someAllocate)) }},
		"read":         {true, func(c *Client) error { return portdtest.ErrorOf(c.Node(ctx, "n1")) }},
		"fenced free":  {true, func(c *Client) error { return portdtest.ErrorOf(c.Free(ctx, fencedFree)) }},
		"fenced batch": {true, func(c *Client) error { return portdtest.ErrorOf(c.Batch(ctx, api.BatchOp{Free: &fencedFree})) }},
		"blind free":   {false, func(c *Client) error { return portdtest.ErrorOf(c.Free(ctx, blindFree)) }},
		"blind batch": {false, func(c *Client) error {
			return portdtest.ErrorOf(c.Batch(ctx, api.BatchOp{Allocate: &someAllocate}, api.BatchOp{Free: &blindFree}))
		}},
		"forced delete":    {false, func(c *Client) error { return portdtest.ErrorOf(c.ForceDeleteNode(ctx, "n1")) }},
		"claim with id":    {true, func(c *Client) error { return portdtest.ErrorOf(c.Claim(ctx, api.ClaimRequest{ID: "m"})) }},
		"claim without id": {true, func(c *Client) error { return portdtest.ErrorOf(c.Claim(ctx, api.ClaimRequest{})) }},
		"set count":        {true, changeCounter("", api.CounterChange{Count: new(int64(1))})},
		"fenced increment": {true, changeCounter("7", api.CounterChange{Action: api.Increment})},
		"blind increment":  {false, changeCounter("", api.CounterChange{Action: api.Increment})},
	}
	faults := map[string]struct {
		mayHaveApplied bool
		reply          http.HandlerFunc
	}{
		"no listener":     {false, nil},
		"429":             {false, refuseWith(api.ErrOverloaded, "0")},
		"503":             {false, refuseWith(api.ErrUnavailable, "0")},
		"504":             {true, refuseWith(api.ErrOutcomeUnknown, "")},
		"a proxy's 502":   {true, badGateway},
		"lost connection": {true, dropConnection},
	}
	for callName, test := range calls {
		for faultName, fault := range faults {
			t.Run(callName+" after "+faultName, func(t *testing.T) {
				first, second := closedAddr(t), newMock(t, replyWith("{}"))
				if fault.reply != nil {
					first = newMock(t, fault.reply).addr
				}
				err := test.call(trusting(patientClient(t, first, second.addr)))
				wantErr, wantRepeats := error(nil), 1
				if fault.mayHaveApplied && !test.repeatable {
					wantErr, wantRepeats = api.ErrOutcomeUnknown, 0
				}
				if repeats := len(second.requests()); !errors.Is(err, wantErr) || repeats != wantRepeats {
					t.Errorf("got %v after %d repeats, want %v after %d", err, repeats, wantErr, wantRepeats)
				}
			})
		}
	}
}

func TestHungMemberIsLeftForGood(t *testing.T) {
	t.Parallel()
	hung, healthy := newMock(t, hang), newMock(t, replyWith("{}"))
	c := trusting(patientClient(t, hung.addr, healthy.addr))
	for range 3 {
		portdtest.Must(c.Allocate(t.Context(), someAllocate))(t)
	}
	if got := len(hung.requests()); got != 1 {
		t.Errorf("the hung member got %d requests, want 1", got)
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	m, start := newMock(t, refuseWith(api.ErrOverloaded, "1"), replyWith("{}")), time.Now()
	portdtest.Must(patientClient(t, m.addr).Allocate(t.Context(), someAllocate))(t)
	if took := time.Since(start); took < time.Second {
		t.Errorf("came back after %v", took)
	}
}

func TestRetryDoesNotStartWaitOver(t *testing.T) {
	t.Parallel()
	m := newMock(t, refuseWith(api.ErrUnavailable, "1"), replyWith("{}"), refuseWith(api.ErrUnavailable, "1"), replyWith("{}"))
	c, allocate := patientClient(t, m.addr), someAllocate
	allocate.Wait = api.Duration(time.Minute)
	portdtest.Must(c.Allocate(t.Context(), allocate))(t)
	portdtest.Must(c.Node(t.Context(), "n1", Watch("v1", time.Minute)))(t)

	for i, seen := range m.requests() {
		var sent struct{ Wait string }
		if json.Unmarshal([]byte(seen.Body), &sent) != nil {
			sent.Wait = portdtest.Must(url.Parse(seen.URI))(t).Query().Get("wait")
		}
		wait := portdtest.Must(time.ParseDuration(sent.Wait))(t)
		if retry := i%2 == 1; retry && wait > 59*time.Second || !retry && wait != time.Minute {
			t.Errorf("request %d has the wait %v", i, wait)
		}
	}
}

func TestBudgetEndsRetries(t *testing.T) {
	t.Parallel()
	c := portdtest.Must(New(Config{Addrs: []string{closedAddr(t)}, RetryFor: 100 * time.Millisecond}))(t)
	_, err := c.Free(t.Context(), blindFree)
	if !errors.Is(err, api.ErrUnavailable) || !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %v, want unavailable with its cause", err)
	}
}

func TestUnknownOutcomeOutlastsLaterFailures(t *testing.T) {
	t.Parallel()
	c := trusting(portdtest.Must(New(Config{Addrs: []string{newMock(t, dropConnection).addr, closedAddr(t)}, RetryFor: -1}))(t))
	_, err := c.Allocate(t.Context(), someAllocate)
	if !errors.Is(err, api.ErrOutcomeUnknown) || errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got %v, want outcome_unknown alone", err)
	}
}

func TestCancellingSaysWhetherAnythingWasSent(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := patientClient(t, newMock(t, func(w http.ResponseWriter, r *http.Request) { cancel(); hang(w, r) }).addr)
	for _, want := range []api.Code{api.ErrOutcomeUnknown, api.ErrUnavailable} {
		if _, err := c.Allocate(ctx, someAllocate); !errors.Is(err, context.Canceled) || api.AsError(err).Code != want {
			t.Errorf("got %v, want %s and the context's error", err, want)
		}
	}
}

func TestAnAttemptThatIsCutShortHidesNoCause(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	m := newMock(t, refuseWith(api.ErrOverloaded, "0"), func(w http.ResponseWriter, r *http.Request) { cancel(); hang(w, r) })
	if _, err := patientClient(t, m.addr).Node(ctx, "n1"); !errors.Is(err, api.ErrOverloaded) || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the earlier refusal and the context's error", err)
	}
}
