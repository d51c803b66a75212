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

// lastingMatches begin before the first fault, and must come through all of them.
const lastingMatches = 2

// match is one use of a server. As a tenant it holds the server's ports, from its claim until it is ended.
type match struct {
	tenant
	history  *history
	request  api.ClaimRequest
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
	a := attempt{name: fmt.Sprintf("%s.%d", m.name, m.attempts.Add(1)), match: m.name, hasID: m.request.ID != ""}
	request := m.request
	request.Labels = api.Labels{matchLabel: m.name, attemptLabel: a.name}
	a.from = m.history.now()
	server, err := call[api.Server](ctx, via, http.MethodPost, "/v1/claim", request)
	a.to, a.err, a.got = m.history.now(), err, claimShownBy(server)
	m.history.update(func() { m.history.claims.attempts = append(m.history.claims.attempts, a) })
	m.history.noteIf("claim_answered", err == nil || errors.Is(err, api.ErrNoServerReady))
	if err != nil {
		return holding{}, goneIf(err, api.ErrNoServerReady)
	}
	if server.State != api.ServerAllocated || server.Node == "" || !slices.Contains(request.Sets, server.Set) {
		return holding{}, fmt.Errorf("a claim must return an Allocated server of its sets, on a node, but returned %+v", server)
	}
	m.server.Store(&server)
	return holding{server.Node, portsOf(server.Ports)}, nil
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

// startMatchmakers starts every mix of patient and impatient, with and without ids.
func (g *group) startMatchmakers() {
	for i := range 6 {
		g.start(g.uniqueName("match"), func(v *visitor, ctx context.Context) {
			v.impatient = i >= 4
			v.playMatch(ctx, matchSets, i%2 == 0, v.random.IntN(4) > 0)
		})
	}
	g.startJanitor(matchSets...)
}

func (v *visitor) playMatch(ctx context.Context, sets []string, withID, reuse bool) {
	sets = slices.Clone(sets)
	v.random.Shuffle(len(sets), func(i, j int) { sets[i], sets[j] = sets[j], sets[i] })
	if withID {
		// Over several sets, an id does not hold against a copy that the network delays: see docs/sets.md.
		sets = sets[:1]
	}
	m := v.newMatch(withID, sets...)
	take := errand{m.tenant, claim, m.claim}
	var claimed bool
	if withID {
		claimed = v.create(ctx, take)
	} else {
		claimed = v.once(take).finding == present
	}
	if !claimed {
		v.history.leaveMatch(m.name)
		v.pause(ctx, 12*lookPause)
		return
	}
	v.once(errand{m.tenant, look, m.look})
	for range v.random.IntN(3) {
		time.Sleep(lookPause)
		if withID {
			v.once(take)
		}
	}
	if ctx.Err() == nil {
		v.insist(ctx, m.end(reuse))
		v.history.leaveMatch(m.name)
	}
}

func (g *group) startJanitor(sets ...string) {
	g.start("the janitor", func(v *visitor, ctx context.Context) { v.stopAbandonedServers(ctx, sets) })
}

// stopAbandonedServers records all claimed servers, and stops those whose match is over.
// Some were taken by claims whose answers were lost, so only this shows what those did.
func (v *visitor) stopAbandonedServers(ctx context.Context, sets []string) {
	v.pause(ctx, 400*time.Millisecond)
	for _, set := range sets {
		servers, o := askList[api.Server](v, "/v1/sets/"+set+"/servers?state=Allocated")
		v.history.addSightings(servers, o.span)
		for _, s := range servers {
			if v.history.isLeft(s.Labels[matchLabel]) {
				stop := api.ServerChange{State: api.ServerShutdown, IfVersion: s.Version}
				ask[api.Server](v, http.MethodPost, serverPath(set, s.Name), stop, api.ErrConflict, api.ErrNotFound)
			}
		}
	}
}

// claimNow claims a server for a match that nobody ends.
func (r *round) claimNow(set string) *match {
	r.t.Helper()
	v := r.newVisitor(r.uniqueName(set))
	m := v.newMatch(true, set)
	portdtest.Eventually(r.t, func() error {
		if made := v.once(errand{m.tenant, claim, m.claim}); made.finding != present {
			time.Sleep(lookPause)
			return errors.Join(fmt.Errorf("no server of %s can be claimed", set), made.err)
		}
		return nil
	})
	return m
}

// startLastingMatches claims servers for the whole round, watches them, and has their counters incremented.
func (g *group) startLastingMatches() {
	g.t.Helper()
	for range lastingMatches {
		m := g.claimNow(lastingSet)
		g.startWatcher(errand{m.tenant, look, m.look})
		g.startScorers(m.server.Load())
	}
}

func (g *group) startWatcher(get errand) {
	g.start("the watcher of "+get.tenant.name, func(v *visitor, ctx context.Context) {
		v.pause(ctx, 8*lookPause)
		v.once(get)
	})
}
