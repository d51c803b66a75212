package client

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/portd/portd/api"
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
