package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// confirmWithin is longer than some faults, and shorter than others.
const confirmWithin = time.Second

// abandonedPrefix starts the names of the matches that nobody confirms or ends.
const abandonedPrefix = "abandoned"

func isAbandoned(match string) bool { return strings.HasPrefix(match, abandonedPrefix) }

func (g *group) startConfirmers() {
	g.start(g.uniqueName("confirmed"), (*visitor).playConfirmedMatch)
	g.start(g.uniqueName(abandonedPrefix), func(v *visitor, ctx context.Context) {
		v.impatient = true
		v.abandonMatch(ctx)
	})
}

// claimToConfirm sends one claim. It may end with no request, so it is no tenant, and the end of its server is judged instead.
func (v *visitor) claimToConfirm() (_ *match, claimed bool) {
	m := v.newMatch(false, v.shuffled(matchSets)...)
	m.request.ConfirmWithin, m.request.Wait = api.Duration(confirmWithin), api.Duration(claimWait)
	return m, v.claimUnrecorded(m).err == nil
}

// playConfirmedMatch confirms its claim and outstays the limit, or at times gives its server back unconfirmed.
func (v *visitor) playConfirmedMatch(ctx context.Context) {
	m, claimed := v.claimToConfirm()
	defer v.history.leaveMatch(m.name)
	if !claimed {
		return
	}
	server := m.server.Load()
	if v.random.IntN(3) > 0 && v.report(ctx, server, api.ServerAllocated) {
		watching, cancel := context.WithTimeout(ctx, confirmWithin+8*lookPause)
		defer cancel()
		v.history.noteIf("claim_outlived_limit", !v.awaitEnd(watching, server) && ctx.Err() == nil)
		v.history.endMatch(m.name, true)
		v.report(ctx, server, api.ServerReady)
		return
	}
	v.history.endMatch(m.name, true)
	v.history.noteIf("claim_given_back_unconfirmed", v.report(ctx, server, api.ServerReady))
}

// report reports whether a claimed server was given a state, which ends the claim's confirmWithin.
func (v *visitor) report(ctx context.Context, claimed *api.Server, state api.ServerState) bool {
	change := api.ServerChange{State: state, IfVersion: claimed.Version}
	_, o := insistOn[api.Server](ctx, v, http.MethodPost, serverPath(claimed.Set, claimed.Name), change, api.ErrConflict, api.ErrNotFound)
	if o.err == nil {
		v.history.update(func() { v.history.claims.confirmed[claimed.Labels[attemptLabel]] = true })
	}
	return o.err == nil
}

// abandonMatch is a matchmaker that dies after its claim. It never leaves the match, so no janitor stops its server.
func (v *visitor) abandonMatch(ctx context.Context) {
	if m, claimed := v.claimToConfirm(); claimed {
		v.awaitEnd(ctx, m.server.Load())
	} else {
		v.pause(ctx, confirmWithin/2)
	}
}

// awaitEnd reports whether a server ended before ctx did.
func (v *visitor) awaitEnd(ctx context.Context, s *api.Server) bool {
	for ; ctx.Err() == nil; v.pause(ctx, 4*lookPause) {
		if v.readEnd(s.Set, s.Name) {
			return true
		}
	}
	return false
}

func (c census) unexpiredClaims() (problems []error) {
	for _, s := range c.abandoned() {
		problems = append(problems, fmt.Errorf("%w: %s still has %s", errNotExpired, s.Name, s.Labels[attemptLabel]))
	}
	return problems
}

func (c census) abandoned() (servers []api.Server) {
	for _, s := range c.servers {
		if s.State == api.ServerAllocated && isAbandoned(s.Labels[matchLabel]) {
			servers = append(servers, s)
		}
	}
	return servers
}

// halfStopped returns the servers whose stop a backup has only in their lease. A simulated agent would wait for them to end.
func (c census) halfStopped() []api.Server {
	return slices.DeleteFunc(slices.Clone(c.servers), func(s api.Server) bool {
		isStopping := func(l api.Lease) bool { return l.Stopping && l.ID == api.ServerLeaseID(s.Set, s.Name) }
		return s.Node == hostNode || s.State.Ended() || !slices.ContainsFunc(c.leases, isStopping)
	})
}

// stopAbandonedOfBackup ends the claims that portd leaves alone, since they may have been confirmed after the backup, and the half-stopped servers.
func (r *round) stopAbandonedOfBackup(saved census) {
	r.t.Helper()
	for _, s := range slices.Concat(saved.abandoned(), saved.halfStopped()) {
		_, err := operate[api.Server](r, http.MethodPost, serverPath(s.Set, s.Name), api.ServerChange{State: api.ServerShutdown})
		if !errors.Is(err, api.ErrNotFound) {
			portdtest.NoError(r.t, err)
		}
	}
}
