package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// lastingMatches begin before the first fault, and must come through all of them.
const lastingMatches = 2

// startMatchmakers starts every mix of patient and impatient, with and without ids.
func (g *group) startMatchmakers() {
	for i := range 6 {
		g.start(g.uniqueName("match"), func(v *visitor, ctx context.Context) {
			v.impatient = i >= 4
			m := v.newMatchAmong(matchSets, i%2 == 0)
			if g.atLevel2.Load() {
				v.varyClaim(m, matchSets)
			}
			v.playMatch(ctx, m, v.random.IntN(4) > 0)
		})
	}
	g.startJanitor(matchSets...)
}

func (v *visitor) shuffled(sets []string) []string {
	sets = slices.Clone(sets)
	v.random.Shuffle(len(sets), func(i, j int) { sets[i], sets[j] = sets[j], sets[i] })
	return sets
}

// newMatchAmong returns a match that the released version can serve too. There, an id holds against a late copy only within one set.
func (v *visitor) newMatchAmong(sets []string, withID bool) *match {
	sets = v.shuffled(sets)
	if withID {
		sets = sets[:1]
	}
	return v.newMatch(withID, sets...)
}

// varyClaim has some claims wait, and the copies of one with an id name different lists.
// Those all have the match's own set, since an id may hold two servers in lists that share none.
func (v *visitor) varyClaim(m *match, sets []string) {
	if v.random.IntN(2) == 0 {
		m.request.Wait = api.Duration(claimWait)
	}
	if m.request.ID == "" {
		return
	}
	shared := m.request.Sets[0]
	for range 3 {
		m.lists = append(m.lists, slices.DeleteFunc(v.shuffled(sets), func(set string) bool { return set != shared && v.random.IntN(2) == 0 }))
	}
	m.request.Sets = sets
}

func (v *visitor) playMatch(ctx context.Context, m *match, reuse bool) {
	withID := m.request.ID != ""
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
