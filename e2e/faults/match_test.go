package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// Each claim labels its server with its match, and with a name that only this sending has.
const matchLabel, attemptLabel = "match", "attempt"

// match is one use of a server. As a tenant it holds the server's ports, from its claim until it is ended.
type match struct {
	tenant
	history *history
	request api.ClaimRequest
	// lists, if any, are the lists of sets that the attempts name in turn. Each is a part of the request's.
	lists    [][]string
	attempts atomic.Int64
	// server is from the latest answer to a claim.
	server atomic.Pointer[api.Server]
}

func (v *visitor) newMatch(withID bool, sets ...string) *match {
	m := &match{tenant: tenant{name: v.freshName(), kind: matchKind}, history: v.history}
	m.request = api.ClaimRequest{Sets: sets, Counters: map[string]api.CounterChange{claimsCounter: {Action: api.Increment}}}
	if withID {
		m.request.ID = m.name
	}
	return m
}

func (m *match) claim(ctx context.Context, via *portdtest.Client) (holding, error) {
	request, number := m.request, int(m.attempts.Add(1))
	if len(m.lists) > 0 {
		request.Sets = m.lists[number%len(m.lists)]
	}
	a := attempt{
		name: fmt.Sprintf("%s.%d", m.name, number), match: m.name, hasID: request.ID != "",
		sets: request.Sets, wait: time.Duration(request.Wait), confirmWithin: time.Duration(request.ConfirmWithin),
	}
	request.Labels = api.Labels{matchLabel: m.name, attemptLabel: a.name}
	a.from = m.history.now()
	server, err := call[api.Server](ctx, via, http.MethodPost, "/v1/claim", request)
	a.to, a.err, a.got = m.history.now(), err, claimShownBy(server)
	m.history.update(func() { m.history.claims.attempts = append(m.history.claims.attempts, a) })
	m.history.noteIf("claim_answered", err == nil || errors.Is(err, api.ErrNoServerReady))
	if err != nil {
		return holding{}, goneIf(err, api.ErrNoServerReady)
	}
	if server.State != api.ServerAllocated || server.Node == "" || !slices.Contains(m.request.Sets, server.Set) {
		return holding{}, fmt.Errorf("a claim must return an Allocated server of its sets, on a node, but returned %+v", server)
	}
	m.server.Store(&server)
	return holding{server.Node, portsOf(server.Ports)}, nil
}

// claimUnrecorded sends a claim that is no visit to its match as a tenant.
func (v *visitor) claimUnrecorded(m *match) outcome {
	return v.exchange(v.nextTry(), func(ctx context.Context, via *portdtest.Client) error { return portdtest.ErrorOf(m.claim(ctx, via)) }, errGone)
}

// look finds the match if its server is still Allocated, and has its lease.
func (m *match) look(ctx context.Context, via *portdtest.Client) (holding, error) {
	claimed := m.server.Load()
	server, err := call[api.Server](ctx, via, http.MethodGet, serverPath(claimed.Set, claimed.Name), nil)
	switch {
	case err != nil:
		return holding{}, goneIf(err, api.ErrNotFound)
	case server.State != api.ServerAllocated:
		return holding{}, fmt.Errorf("%w: %s is %s", errGone, server.Name, server.State)
	}
	return lookAtLease(ctx, via, *claimed)
}

func lookAtLease(ctx context.Context, via *portdtest.Client, claimed api.Server) (holding, error) {
	query := url.Values{"node": {claimed.Node}, "id": {api.ServerLeaseID(claimed.Set, claimed.Name)}}
	page, err := call[api.List[api.Lease]](ctx, via, http.MethodGet, "/v1/leases?"+query.Encode(), nil)
	switch {
	case err != nil:
		return holding{}, err
	case len(page.Items) == 0 || page.Items[0].Stopping:
		return holding{}, fmt.Errorf("%w: %s has the leases %+v", errGone, claimed.Name, page.Items)
	}
	return holdingOfLease(page.Items[0]), nil
}

// end returns the errand that stops the server, or makes it Ready for another match.
// If the server has changed since the claim, it is left to stopAbandonedServers.
func (m *match) end(reuse bool) errand {
	m.history.endMatch(m.name, reuse)
	claimed := m.server.Load()
	change := api.ServerChange{State: api.ServerShutdown}
	if reuse {
		change = api.ServerChange{State: api.ServerReady, IfVersion: claimed.Version}
	}
	return errand{m.tenant, release, func(ctx context.Context, via *portdtest.Client) (holding, error) {
		_, err := call[api.Server](ctx, via, http.MethodPost, serverPath(claimed.Set, claimed.Name), change)
		if errors.Is(err, api.ErrConflict) {
			return holding{}, nil
		}
		return holding{}, goneIf(err, api.ErrNotFound)
	}}
}
