package raftfsm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/ports"
)

// These are the rules for a command whose actor has a team. Its quotas are in quota.go, and the rules for nodes in teamnodes.go.

// NoSuchTeam returns the error for a write by a token whose team does not exist.
func NoSuchTeam(name string) *api.Error {
	return api.Errorf(api.ErrForbidden, "this token's team %q does not exist, so it may change nothing; have an admin create it with PUT /v1/teams/%[1]s", name)
}

// NotOwned returns the error for a write by a team's token to an object of another name.
func NotOwned(t *api.Team, field, name string) *api.Error {
	return &api.Error{Code: api.ErrForbidden, Field: field,
		Message: fmt.Sprintf("%q is not among the names of the team %s, which are %v; use one of those, or another token", name, t.Name, t.Names)}
}

// outsideRanges returns the error for an entry that is not in the ranges of a team.
func outsideRanges(t *api.Team, field string, p *api.Port) *api.Error {
	what := fmt.Sprintf("the range %q is not among", p.Range)
	switch {
	case p.HostPort != 0 && p.LastPort() > p.HostPort:
		what = fmt.Sprintf("the ports %d-%d are not inside", p.HostPort, p.LastPort())
	case p.HostPort != 0:
		what = fmt.Sprintf("the port %d is not inside", p.HostPort)
	}
	return &api.Error{Code: api.ErrForbidden, Field: field,
		Message: fmt.Sprintf("%s the ranges of the team %s, which are %v; use one of those", what, t.Name, t.Ranges)}
}

func heldByAnother(nodeName, id string) *api.Error {
	return &api.Error{Code: api.ErrForbidden, Field: "id",
		Message: fmt.Sprintf("the lease %q on node %s is not this team's; use another id, or a token of its owner", id, nodeName)}
}

// actingTeam returns the team of the command's actor, which is nil if it has none.
func (f *FSM) actingTeam() (*team, *api.Error) { return f.live.findTeam(f.actor.Team) }

func (v *View) findTeam(name string) (*team, *api.Error) {
	if name == "" {
		return nil, nil
	}
	if t := v.teams.byName[name]; t != nil {
		return t, nil
	}
	return nil, NoSuchTeam(name)
}

// mayChange reports whether a token of the team may change a lease. With a nil team it may change any.
func (t *team) mayChange(lease packed.Lease) bool { return t == nil || lease.Header().Team == t.Name }

// firstOutside returns the index of an entry that is not in a team's ranges as they are on a node, or -1.
// An entry that has a number is judged by that, and a pick that has none by its range.
func (v *View) firstOutside(t *team, n *node, entries []api.Port) int {
	for i := range entries {
		switch p := &entries[i]; {
		case p.PortPolicy == api.None:
		case p.HostPort == 0 && !slices.Contains(t.Ranges, p.Range), p.HostPort != 0 && !v.covers(t, n, ports.SpanOf(p)):
			return i
		}
	}
	return -1
}

// covers reports whether a team's ranges have all of a span between them.
func (v *View) covers(t *team, n *node, span bitmap.Span) bool {
	var few [4]bitmap.Span
	left := append(few[:0], span)
	for _, name := range t.Ranges {
		r := v.ranges.find(name)
		if r == nil {
			continue
		}
		for _, covered := range n.spansOf(r) {
			if covered.Overlaps(span) {
				left = bitmap.Cut(left, covered)
			}
		}
	}
	return len(left) == 0
}

func (v *View) checkRangesOf(t *team, n *node, entries []api.Port) *api.Error {
	i := v.firstOutside(t, n, entries)
	switch {
	case i < 0:
		return nil
	case entries[i].HostPort == 0:
		return outsideRanges(&t.Team, portField(i, "range"), &entries[i])
	default:
		return outsideRanges(&t.Team, portField(i, "hostPort"), &entries[i])
	}
}

// overriddenOn reports whether a static port is inside a team's ranges, but not as a node overrides them. The team may be nil.
// One that is outside them anyway has been let in by a token without a team.
func (v *View) overriddenOn(t *team, n *node, entries []api.Port) bool {
	if t == nil || len(n.ranges()) == 0 {
		return false
	}
	return slices.ContainsFunc(entries, func(p api.Port) bool {
		return p.PortPolicy == api.Static && !v.covers(t, n, ports.SpanOf(&p)) && v.covers(t, new(node), ports.SpanOf(&p))
	})
}

// CheckTeamPorts returns why a token of a team may not ask for normalized entries on a node that
// portd chooses, or nil. With an error about an entry it returns that entry's index too.
func (v *View) CheckTeamPorts(team string, entries []api.Port) (index int, _ *api.Error) {
	t, err := v.findTeam(team)
	if t == nil {
		return -1, err
	}
	return v.firstOutside(t, new(node), entries), v.checkRangesOf(t, new(node), entries)
}

// checkGrant returns why a token of a team may not have a new lease, or nil. The team may be nil.
func (v *View) checkGrant(t *team, n *node, entries []api.Port, elsewhere int) *api.Error {
	if t == nil {
		return nil
	}
	if err := v.checkRangesOf(t, n, entries); err != nil {
		return err
	}
	return v.checkQuotas(t, n, entries, elsewhere, 0)
}

// checkAdoption returns why a team could not have been granted a reported lease, or nil.
// The quotas come last, so that a refusal for them says that nobody else has the ports.
func (f *FSM) checkAdoption(t *team, n *node, id string, entries []api.Port) *api.Error {
	if api.IsOwnID(id) && f.live.teams.ownerOfHolder(id) != t {
		return NotOwned(&t.Team, "id", id)
	}
	if err := f.live.checkRangesOf(t, n, entries); err != nil {
		return err
	}
	for i := range entries {
		if port, reserved := n.ports.FirstReserved(&entries[i]); reserved && entries[i].PortPolicy != api.None {
			return reservedOn(n.name, i, port)
		}
	}
	if err := f.checkUnheld(n, entries); err != nil {
		return err
	}
	if n.epoch == f.epoch {
		f.recountShares(n) // the sync may have changed the node, and settles it only at its end
	}
	return f.live.checkQuotas(t, n, entries, f.elsewhere, 0)
}

// teamOfAdopted returns the team of a lease that a sync adopts.
func (f *FSM) teamOfAdopted(reported *packed.Header) string {
	if api.IsOwnID(reported.ID) {
		return f.live.teams.ownerOfHolder(reported.ID).name()
	}
	return f.live.teams.byName[cmp.Or(f.actor.Team, reported.Team)].name()
}
