package raftfsm_test

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// The model's rules for teams.

// byTeam is a command of a team's token, in a form that tests can look into.
type byTeam struct {
	raftfsm.Command
	inner     raftfsm.Command
	team      string
	elsewhere int
}

func as(team string, elsewhere int, command raftfsm.Command) raftfsm.Command {
	return byTeam{raftfsm.As(raftfsm.Actor{Team: team}, raftfsm.Beside(elsewhere, command)), command, team, elsewhere}
}

func withoutTeam(command raftfsm.Command) raftfsm.Command {
	if c, wrapped := command.(byTeam); wrapped {
		return c.inner
	}
	return command
}

func (m *model) team(name string) *api.Team {
	for i := range m.teams.Teams {
		if m.teams.Teams[i].Name == name {
			return &m.teams.Teams[i]
		}
	}
	return nil
}

func (m *model) applyAs(c byTeam) outcome {
	if m.acting, m.elsewhere = m.team(c.team), c.elsewhere; m.acting == nil {
		return outcome{Code: api.ErrForbidden}
	}
	defer func() { m.acting, m.elsewhere = nil, 0 }()
	return m.apply(c.inner)
}

func nameOf(team *api.Team) string { return cmp.Or(team, new(api.Team)).Name }

func matchesPattern(pattern, name string) bool {
	return pattern == name || strings.HasSuffix(pattern, "*") && strings.HasPrefix(name, pattern[:len(pattern)-1])
}

func owns(team *api.Team, name string) bool {
	return slices.ContainsFunc(team.Names, func(pattern string) bool { return matchesPattern(pattern, name) })
}

// ownerOf returns the team of a lease of portd's own, or nil.
func (m *model) ownerOf(id string) *api.Team {
	for i := range m.teams.Teams {
		if api.IsOwnID(id) && owns(&m.teams.Teams[i], strings.Split(id, "/")[1]) {
			return &m.teams.Teams[i]
		}
	}
	return nil
}

func (m *model) teamOfNew(lease api.Lease) string {
	if api.IsOwnID(lease.ID) {
		return nameOf(m.ownerOf(lease.ID))
	}
	return nameOf(cmp.Or(m.acting, m.team(lease.Team)))
}

func (m *model) setTeams(c raftfsm.SetTeams) outcome {
	if c.Version <= m.teams.Version {
		return outcome{}
	}
	m.teams = c
	for key, lease := range m.leases {
		if api.IsOwnID(lease.ID) {
			lease.Team = nameOf(m.ownerOf(lease.ID))
			m.leases[key] = lease
		}
	}
	return outcome{Changed: true}
}

// isAnothers reports whether there is a lease that the acting team may not change.
func (m *model) isAnothers(key onNode) bool {
	lease, held := m.leases[key]
	return held && m.acting != nil && lease.Team != m.acting.Name
}

func costOf(entries []api.Port) int {
	static, picked := map[int]bool{}, 0
	for _, p := range entries {
		for _, port := range numbersOf(p) {
			if p.PortPolicy == api.Static {
				static[port] = true
			} else {
				picked++
			}
		}
	}
	return max(len(static)+picked, 1)
}

// barredBy returns the numbers of a node that nobody holds, and that cool after a team or that it made busy.
func (m *model) barredBy(team, node string) map[int]bool {
	barred, held := map[int]bool{}, m.holdings(node)
	for at := range m.cooling {
		barred[at.port] = barred[at.port] || at.node == node && m.cooledBy[at] == team
	}
	for at := range m.busy {
		barred[at.port] = barred[at.port] || at.node == node && m.busiedBy[at] == team
	}
	maps.DeleteFunc(barred, func(port int, counts bool) bool { return !counts || held[port] != nil })
	return barred
}

func (m *model) statusOn(team, node string) api.TeamStatus {
	status := api.TeamStatus{Ports: len(m.barredBy(team, node))}
	for key, lease := range m.leases {
		if key.node == node && lease.Team == team {
			status.Leases++
			status.Ports += costOf(m.requests[key])
		}
	}
	return status
}

func (m *model) status(team string) (sum api.TeamStatus) {
	nodes := map[string]bool{}
	for name := range m.nodes {
		nodes[name] = true
	}
	for _, at := range slices.Concat(slices.Collect(maps.Keys(m.cooling)), slices.Collect(maps.Keys(m.busy))) {
		nodes[at.node] = true
	}
	for node := range nodes {
		on := m.statusOn(team, node)
		sum.Leases, sum.Ports = sum.Leases+on.Leases, sum.Ports+on.Ports
	}
	return sum
}

// excess reports which quotas of a team, which may be nil, a lease would pass.
func (m *model) excess(team *api.Team, node string, entries []api.Port, replaced int) (perNode, inAll bool) {
	if team == nil {
		return false, false
	}
	barred := m.barredBy(team.Name, node)
	growth := costOf(entries) - replaced
	for _, p := range entries {
		for _, port := range numbersOf(p) {
			if p.HostPort != 0 && barred[port] {
				delete(barred, port)
				growth--
			}
		}
	}
	if replaced > 0 && growth <= 0 {
		return false, false
	}
	return team.PortsPerNode != nil && m.statusOn(team.Name, node).Ports+growth > *team.PortsPerNode,
		m.elsewhere+m.status(team.Name).Ports+growth > *team.MaxPorts
}

func (m *model) portsOfTeam(team *api.Team, node string) (numbers []int) {
	for _, name := range team.Ranges {
		if _, known := m.ranges.Ranges[name]; known {
			numbers = append(numbers, m.rangeOn(node, name)...)
		}
	}
	return numbers
}

// overridden reports whether a node's own ranges take a static port from a team, which may be nil.
func (m *model) overridden(team *api.Team, node string, entries []api.Port) bool {
	inside := func(p api.Port, node string) bool {
		allowed := m.portsOfTeam(team, node)
		return !slices.ContainsFunc(numbersOf(p), func(port int) bool { return !slices.Contains(allowed, port) })
	}
	return team != nil && slices.ContainsFunc(entries, func(p api.Port) bool { return p.PortPolicy == api.Static && inside(p, "") && !inside(p, node) })
}

// refusalOfTeam returns what keeps the acting team from a new lease, or the zero outcome.
func (m *model) refusalOfTeam(node string, entries []api.Port) outcome {
	if m.acting == nil {
		return outcome{}
	}
	allowed := m.portsOfTeam(m.acting, node)
	for i, p := range entries {
		switch {
		case p.PortPolicy == api.None:
		case p.HostPort == 0 && !slices.Contains(m.acting.Ranges, p.Range):
			return outcome{Code: api.ErrForbidden, Field: fieldOf(i, "range")}
		case p.HostPort != 0 && slices.ContainsFunc(numbersOf(p), func(port int) bool { return !slices.Contains(allowed, port) }):
			return outcome{Code: api.ErrForbidden, Field: fieldOf(i, "hostPort")}
		}
	}
	if perNode, inAll := m.excess(m.acting, node, entries, 0); perNode || inAll {
		return outcome{Code: api.ErrQuotaExceeded}
	}
	return outcome{}
}

// refusalOfAdoption returns why the acting team could not have allocated a reported lease, or "".
func (m *model) refusalOfAdoption(node string, lease api.Lease) api.Code {
	refusal, held := m.refusalOfTeam(node, lease.Ports), m.holdings(node)
	switch {
	case m.acting == nil:
		return ""
	case api.IsOwnID(lease.ID) && m.ownerOf(lease.ID) != m.acting:
		return api.ErrForbidden
	case refusal.Code == api.ErrForbidden:
		return refusal.Code
	case slices.ContainsFunc(numbersOf(lease.Ports...), func(port int) bool { return m.isReserved(node, port) }),
		slices.ContainsFunc(lease.Ports, func(p api.Port) bool { return p.PortPolicy != api.None && held.inTheWayOf(p) != nil }):
		return api.ErrPortConflict
	}
	return refusal.Code
}

// mayPut reports whether the acting team may give a node a spec, and fills in the spec's team.
func (m *model) mayPut(spec *api.Node) bool {
	allowed := api.Node{Name: spec.Name, Address: spec.Address, Labels: spec.Labels, HeartbeatTTL: spec.HeartbeatTTL, Ready: new(true), Team: m.acting.Name}
	if n := m.nodes[spec.Name]; n != nil && n.registered {
		allowed = n.spec
	} else if slices.ContainsFunc(m.leasesOn(spec.Name), func(l api.Lease) bool { return l.Team != m.acting.Name }) {
		return false
	} else if spec.Sets != nil {
		allowed.Sets = map[string]bool{}
	}
	spec.Team = allowed.Team
	othersPart := func(node api.Node) api.Node {
		node.Sets = maps.Clone(node.Sets)
		maps.DeleteFunc(node.Sets, func(set string, _ bool) bool { return owns(m.acting, set) })
		return node
	}
	return reflect.DeepEqual(othersPart(*spec), othersPart(allowed))
}

// heardFromTeam returns the sets that a heartbeat of the acting team counts for if it names none. "" stands for all.
func (m *model) heardFromTeam(n *modelNode) []string {
	switch {
	case n.spec.Team == m.acting.Name:
		return []string{""}
	case n.spec.Sets == nil:
		return m.acting.Names
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(n.spec.Sets)), func(set string) bool { return !owns(m.acting, set) })
}
