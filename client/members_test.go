package client

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// Had a frozen member been sent these, they could not be repeated, or would have no time limit.
func TestFrozenMembersAreSentNothing(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(*Client) error{
		"a free without a serial": func(c *Client) error { return portdtest.ErrorOf(c.Free(t.Context(), blindFree)) },
		"a member's removal":      func(c *Client) error { return portdtest.ErrorOf(c.RemoveMember(t.Context(), "a")) },
	} {
		first, second, healthy := newFrozenMock(t), newFrozenMock(t), newMock(t, replyWith("{}"))
		c := patientClient(t, first.addr, closedAddr(t), second.addr, healthy.addr)
		portdtest.NoError(t, call(c))
		portdtest.Equal(t, "who got "+name, []int{len(first.requests()), len(second.requests()), len(healthy.requests())}, []int{0, 0, 1})
	}
}

func TestOnlyAChoiceOfMembersIsProbed(t *testing.T) {
	t.Parallel()
	m := newMock(t, replyWith("{}"))
	portdtest.Must(patientClient(t, m.addr).Allocate(t.Context(), someAllocate))(t)
	portdtest.Equal(t, "the probes", m.probes.Load(), 0)
}

func TestAProxyNeedNotPassProbesOn(t *testing.T) {
	t.Parallel()
	routes := http.NewServeMux()
	routes.Handle("/v1/", replyWith("{}"))
	proxy := httptest.NewServer(routes)
	defer proxy.Close()
	portdtest.Must(patientClient(t, closedAddr(t), proxy.URL).Allocate(t.Context(), someAllocate))(t)
}

// These members answer probes, as those cut off from the rest do. One after
// the other, they would take longer than the context allows.
func TestRenewalsAndHeartbeatsDoNotWaitForSilentMembers(t *testing.T) {
	t.Parallel()
	var addrs []string
	for range 4 {
		addrs = append(addrs, newMock(t, hang).addr)
	}
	addrs = append(addrs, newMock(t, replyWith("{}")).addr)
	ctx, cancel := context.WithTimeout(t.Context(), 3*answerTimeout)
	defer cancel()
	portdtest.Must(patientClient(t, addrs...).Renew(ctx, "n1", "a"))(t)
	portdtest.Must(patientClient(t, addrs...).Heartbeat(ctx, "n1"))(t)
}

func TestWatchLeavesAMemberThatAHeartbeatFoundSilent(t *testing.T) {
	t.Parallel()
	hung, healthy := newMock(t, hang), newMock(t, replyWith("{}"))
	c := trusting(patientClient(t, hung.addr, healthy.addr))
	ctx, cancel := context.WithTimeout(t.Context(), portdtest.Patience)
	defer cancel()
	watched := make(chan error)
	go func() { watched <- portdtest.ErrorOf(c.Node(ctx, "n1", Watch("v1", time.Hour))) }()
	portdtest.Eventually(t, func() error {
		if len(hung.requests()) == 0 {
			return errors.New("the watch has not begun")
		}
		return nil
	})
	portdtest.Must(c.Heartbeat(ctx, "n1"))(t)
	portdtest.NoError(t, <-watched)
}

func TestRaceReportsAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	c := portdtest.Must(New(Config{Addrs: []string{newMock(t, dropConnection).addr, closedAddr(t)}, RetryFor: -1}))(t)
	portdtest.Fails(t, portdtest.ErrorOf(c.Renew(t.Context(), "n1", "a")), api.ErrOutcomeUnknown)
}
