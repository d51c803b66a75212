package client

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

var (
	shortLease = api.Lease{Node: "n1", ID: "a", TTL: api.Duration(time.Second)}
	renewed    = replyWith(`{"renewed":1,"missing":[]}`)
)

func TestKeepAliveEndsAtMissingAndNotInAnOutage(t *testing.T) {
	t.Parallel()
	script := []http.HandlerFunc{
		renewed, refuseWith(api.ErrUnavailable, "1"), dropConnection, hang, hang, hang, refuseWith(api.ErrInternal, ""), badGateway,
		renewed, replyWith(`{"renewed":0,"missing":["a"]}`),
	}
	m := newMock(t, script...)
	err := patientClient(t, m.addr).KeepAlive(t.Context(), shortLease)
	if !errors.Is(err, ErrLeaseLost) || len(m.requests()) < len(script) {
		t.Errorf("got %v after %d renewals, want a loss after %d", err, len(m.requests()), len(script))
	}
}

func TestKeepAliveEndsWithItsContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	m := newMock(t, renewed, func(http.ResponseWriter, *http.Request) { cancel() })
	if err := patientClient(t, m.addr).KeepAlive(ctx, shortLease); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestKeepAliveReturnsARefusal(t *testing.T) {
	t.Parallel()
	m := newMock(t, refuseWith(api.ErrInvalid, ""))
	if err := patientClient(t, m.addr).KeepAlive(t.Context(), shortLease); !errors.Is(err, api.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestRenewalsAreTogetherOnANodeAndSpreadOverNodes(t *testing.T) {
	t.Parallel()
	const interval, slices = 10 * time.Second, 10
	c, now := patientClient(t), time.Now()
	used := map[time.Duration]bool{}
	for i := range 1000 {
		node := "n" + strconv.Itoa(i)
		due := c.nextRenewal(node, now, interval)
		wait := due.Sub(now)
		if wait <= 0 || wait > interval {
			t.Fatalf("%s is renewed after %v", node, wait)
		}
		portdtest.Equal(t, "how much later a later loop wakes", c.nextRenewal(node, now.Add(wait/2), interval).Sub(due), 0)
		used[(wait-1)/(interval/slices)] = true
	}
	portdtest.Equal(t, "the tenths of the interval that have renewals", len(used), slices)
}
