package scheduler

import (
	"slices"
	"sync"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/raftfsm"
)

// A team's portsPerNode is one more reason for a node not to fit, and the shards judge that. Its
// maxPorts spans the shards, so each round cuts the team's wants down to what it has left.

// quota is a team's maxPorts as a round finds it.
type quota struct {
	limit    int
	holdings team.Holdings
	// planned is what the round has set aside so far.
	planned int
}

// followTeams plans again the wants whose names have come to be another team's.
func (q *queue) followTeams(teams *raftfsm.View) {
	if teams.TeamsVersion() == q.teams.TeamsVersion() {
		return
	}
	q.teams = teams
	for _, e := range q.entries {
		if e.class != nil && e.team != teamOf(teams, e.Name) {
			q.put(e.Want)
		}
	}
}

func teamOf(teams *raftfsm.View, id string) string {
	if owner := teams.OwnerOf(id); owner != nil {
		return owner.Name
	}
	return ""
}

// readQuotas returns those of the teams that want more leases in a round.
func (p *planner) readQuotas(r *round, teams *raftfsm.View) (quotas map[string]*quota) {
	var calls sync.WaitGroup
	for _, plan := range r.plans {
		if plan.team == "" || quotas[plan.team] != nil || plan.Moves == len(plan.IDs) {
			continue
		}
		if quotas == nil {
			quotas = map[string]*quota{}
		}
		found := &quota{limit: *teams.Team(plan.team).MaxPorts}
		quotas[plan.team] = found
		calls.Go(func() { found.holdings = p.teams.Holdings(plan.team) })
	}
	calls.Wait()
	return quotas
}

// keepWithin takes out of the plans the leases that their teams have no ports left for. A move needs none.
func (r *round) keepWithin(quotas map[string]*quota, shardOf func(node string) cluster.Group) {
	for _, p := range r.plans {
		quota := quotas[p.team]
		switch {
		case quota == nil:
		case p.Node != "": // apply judges it, as it may replace a lease
			p.elsewhere = quota.holdings.Outside(shardOf(p.Node))
		default:
			p.keepWithin(quota)
		}
	}
}

func (p *plan) keepWithin(quota *quota) {
	each, wanted, left := raftfsm.PortCount(p.Ports), len(p.IDs)-p.Moves, quota.limit-quota.holdings.Ports()
	allowed := min(wanted, max(left-quota.planned, 0)/each)
	quota.planned += allowed * each
	if allowed == wanted {
		return
	}
	if left < each {
		p.refuseFor(quota)
	}
	// The plans that have the rest may find no node for it.
	p.deferred = p.overQuota == nil && allowed == 0
	p.IDs = slices.Concat(p.IDs[:allowed], p.IDs[wanted:])
}

func (p *plan) refuseFor(quota *quota) {
	p.overQuota = &Event{Lease: LeaseRef{ID: p.IDs[0]}, Token: p.Token, Refused: api.Errorf(api.ErrNoNodeFits,
		"no node fits, as the team %s would pass its maxPorts of %d; free some of its ports, or have an admin raise the quota", p.team, quota.limit)}
}

// wakeTeam wakes the wants that a team's maxPorts has held back.
func (q *queue) wakeTeam(team string) {
	for e := range q.overQuota[team] {
		q.wake(e)
	}
	delete(q.overQuota, team)
}

// awaitQuota has a want woken once its team holds fewer ports.
func (q *queue) awaitQuota(e *entry) {
	if e.class == nil || e.team == "" {
		return
	}
	if q.overQuota[e.team] == nil {
		q.overQuota[e.team] = map[*entry]struct{}{}
	}
	q.overQuota[e.team][e] = struct{}{}
}
