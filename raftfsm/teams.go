package raftfsm

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/leases"
	"github.com/portd/portd/raftfsm/internal/packed"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// SetTeams replaces the shard's copy of the teams, unless it has that version or a later one.
// It ends no lease. Each lease of a set or a placement becomes that of the team whose names
// now match its owner's. It is not among the commands of [Rules1].
type SetTeams struct {
	Version uint64 `json:"version"` // from 1
	// Teams must have been normalized, be in name order, and have no names that overlap.
	Teams []api.Team `json:"teams,omitempty"`
}

func (SetTeams) kind() commandKind { return kindSetTeams }

func (c SetTeams) appendBody(dst []byte) []byte {
	dst = wire.AppendUint(dst, c.Version)
	for _, t := range c.Teams {
		dst = wire.AppendStrings(wire.AppendStrings(wire.AppendString(dst, t.Name), t.Ranges), t.Names)
		if dst = wire.AppendBool(dst, t.PortsPerNode != nil); t.PortsPerNode != nil {
			dst = wire.AppendInt(dst, *t.PortsPerNode)
		}
		dst = wire.AppendInt(dst, *t.MaxPorts)
	}
	return dst
}

// team never changes, so Views share it.
type team struct {
	api.Team
	// joinedNames is [api.Standing.TeamNames]. Nodes keep it, so it shares no memory with the table.
	joinedNames string
}

// teamTable is replaced whole and never changed, so Views share it.
type teamTable struct {
	version uint64
	encoded string
	byName  map[string]*team
	// exact and prefixes have the teams by the entries of their names, the latter without the "*".
	exact, prefixes map[string]*team
}

// readTeamTable takes all that is left of r.
func readTeamTable(outer *wire.Reader) teamTable {
	table := teamTable{encoded: strings.Clone(outer.Rest()), byName: map[string]*team{}, exact: map[string]*team{}, prefixes: map[string]*team{}}
	*outer = wire.NewReader(table.encoded)
	table.version = outer.Uint()
	for outer.More() {
		t := &team{Team: api.Team{Name: outer.Text(), Ranges: outer.Texts(), Names: outer.Texts()}}
		if outer.Bool() {
			t.PortsPerNode = new(outer.Int(math.MaxInt32))
		}
		t.MaxPorts, t.joinedNames = new(outer.Int(math.MaxInt32)), strings.Clone(strings.Join(t.Names, ","))
		if t.Name == "" || table.byName[t.Name] != nil || slices.Contains(t.Names, "") {
			outer.Fail()
		}
		table.byName[t.Name] = t
		for _, pattern := range t.Names {
			if prefix, isPrefix := strings.CutSuffix(pattern, "*"); isPrefix {
				table.prefixes[prefix] = t
			} else {
				table.exact[pattern] = t
			}
		}
	}
	return table
}

// ownerOf returns the team whose names match that of an object, or nil.
func (t *teamTable) ownerOf(name string) *team {
	owner := t.exact[name]
	for end := 0; owner == nil && len(t.prefixes) > 0 && end <= len(name); end++ {
		owner = t.prefixes[name[:end]]
	}
	return owner
}

// ownerOfHolder is ownerOf for the object behind a lease of portd's own, or behind a reservation.
func (t *teamTable) ownerOfHolder(holder string) *team {
	_, rest, _ := strings.Cut(holder, "/")
	name, _, _ := strings.Cut(rest, "/")
	return t.ownerOf(name)
}

// name takes a nil team.
func (t *team) name() string {
	if t == nil {
		return ""
	}
	return t.Name
}

// hasSameNames reports whether every object has the same owner in both tables.
func (t *teamTable) hasSameNames(other *teamTable) bool {
	same := func(a, b *team) bool { return a.Name == b.Name }
	return maps.EqualFunc(t.exact, other.exact, same) && maps.EqualFunc(t.prefixes, other.prefixes, same)
}

func (f *FSM) setTeams(body *wire.Reader) Result {
	table := readTeamTable(body)
	if body.Close() != nil {
		return refuseMalformed()
	}
	if table.version <= f.live.teams.version {
		return Result{}
	}
	sameNames := table.hasSameNames(&f.live.teams)
	f.live.teams = table
	if !sameNames {
		for _, n := range f.live.nodes.Values() {
			f.followNames(n)
		}
		f.live.countNodePorts()
	}
	f.teamRoom = nil
	f.madeRoomEverywhere()
	return Result{Changed: true}
}

// followNames gives a node's standing, and the leases of portd's own, the present names of the teams.
func (f *FSM) followNames(n *node) {
	var moved []leases.Entry
	for _, prefix := range []string{api.PlacementPrefix, api.SetPrefix} {
		for held := range n.leases.From(prefix) {
			if !strings.HasPrefix(held.ID(), prefix) {
				break
			}
			if held.Header().Team != f.live.teams.ownerOfHolder(held.ID()).name() {
				moved = append(moved, held)
			}
		}
	}
	if len(moved) == 0 && f.live.standingOf(n) == n.notedStanding() {
		return
	}
	n = f.own(n)
	for _, held := range moved {
		header, entries := held.HeaderAndPorts(nil)
		f.countLease(n, header.Team, entries, -1)
		header.Team = f.live.teams.ownerOfHolder(header.ID).name()
		f.countLease(n, header.Team, entries, 1)
		n.leases.Set(leases.Entry{Lease: packed.Lease(packed.AppendLease(nil, header, entries)), Deadline: held.Deadline})
		f.changedLeases(n)
	}
	f.settle(n)
}

// TeamsVersion returns the version of the last [SetTeams] that took effect.
func (v *View) TeamsVersion() uint64 { return v.teams.version }

// Team returns a team without its status, or nil. It must not be changed.
func (v *View) Team(name string) *api.Team {
	if t := v.teams.byName[name]; t != nil {
		return &t.Team
	}
	return nil
}

// OwnerOf returns the team of a lease of portd's own or of a service's node ports, given the id
// or the holder, or nil. It must not be changed.
func (v *View) OwnerOf(holder string) *api.Team {
	return v.Team(v.teams.ownerOfHolder(holder).name())
}

// Team is [View.Team] of the present state, without the cost of a View.
func (a Advisor) Team(name string) *api.Team {
	a.f.lock()
	defer a.f.mu.Unlock()
	return a.f.live.Team(name)
}
