package raftfsm

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm/internal/ports"
)

// What teams hold is derived from the leases, marks and reservations, and kept up as those
// change. So a quota is checked without a look at any lease.

// PortCount returns what a lease of some entries counts against a quota: its port numbers, and at least 1.
func PortCount(entries []api.Port) int {
	count := 0
	var few [4]bitmap.Span
	for _, span := range mergedSpans(few[:0], entries, func(p *api.Port) bool { return p.PortPolicy == api.Static }) {
		count += span.Len()
	}
	for i := range entries {
		if p := &entries[i]; p.PortPolicy.Picks() {
			count += max(p.Count, 1)
		}
	}
	return max(count, 1)
}

// mergedSpans appends the numbers of the selected entries, in order and each once.
func mergedSpans(spans []bitmap.Span, entries []api.Port, selected func(*api.Port) bool) []bitmap.Span {
	for i := range entries {
		if selected(&entries[i]) {
			spans = append(spans, ports.SpanOf(&entries[i]))
		}
	}
	slices.SortFunc(spans, func(a, b bitmap.Span) int { return cmp.Compare(a.First, b.First) })
	merged := spans[:0]
	for _, span := range spans {
		if last := len(merged) - 1; last >= 0 && merged[last].Overlaps(span) {
			merged[last].Last = max(merged[last].Last, span.Last)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}

// teamShare is what one team has on one node. The zero value is a slot that is free for any team.
type teamShare struct {
	team string
	// held sums the [PortCount] of its leases.
	leases, held int
	// marks counts its marks, and barred those of their numbers that no lease holds.
	marks, barred int
	// nodes is 1 if the team's node ports count on the node only because of this share.
	nodes int
	// marked has the numbers of its marks. All copies of the node share it, as they do its ports.
	marked *[ports.Bars]bitmap.Set
}

func (s *teamShare) ports() int { return s.held + s.barred }

// countBarred returns how many numbers of a span count as barred.
func (s *teamShare) countBarred(n *node, span bitmap.Span) int {
	if s.marks == 0 {
		return 0
	}
	return n.ports.CountUnheld(span, &s.marked[ports.Cooling], &s.marked[ports.Busy])
}

// shares returns a list that must not be changed.
func (n *node) shares() []teamShare {
	if n.details == nil || n.details.shares == nil {
		return nil
	}
	return *n.details.shares
}

func (n *node) shareOf(team string) teamShare {
	for _, share := range n.shares() {
		if share.team == team {
			return share
		}
	}
	return teamShare{}
}

// A shareSlot is 1 more than the index of a share on its node, or 0 for no team. It stays the same while the share has marks.
type shareSlot uint32

// slotOf takes a node that no View shares, and gives the team a slot if it has none.
func (n *node) slotOf(team string) shareSlot {
	if team == "" {
		return 0
	}
	shares := n.shares()
	index := slices.IndexFunc(shares, func(s teamShare) bool { return s.team == team })
	if index < 0 {
		if index = slices.Index(shares, teamShare{}); index < 0 {
			index, shares = len(shares), append(shares, teamShare{})
			n.writeDetails().shares = new(shares)
		}
		shares[index].team = strings.Clone(team)
	}
	return shareSlot(index + 1)
}

func (n *node) shareAt(slot shareSlot) *teamShare { return &n.shares()[slot-1] }

func (n *node) teamAt(slot shareSlot) string {
	if slot == 0 {
		return ""
	}
	return n.shareAt(slot).team
}

// countLease adds a lease to its team's share, or with a sign of -1 takes it off. It returns the change in ports.
func (n *node) countLease(team string, entries []api.Port, sign int) int {
	if team == "" {
		return 0
	}
	share, change := n.shareAt(n.slotOf(team)), sign*PortCount(entries)
	share.leases += sign
	share.held += change
	return change
}

// countLease is [node.countLease] for a node of the live state.
func (f *FSM) countLease(n *node, team string, entries []api.Port, sign int) {
	if team != "" {
		change := n.countLease(team, entries, sign)
		// The name that is kept must be the share's own, and not a part of the lease.
		f.addUse(n.shareOf(team).team, teamUse{leases: sign, ports: change})
	}
}

// A team's node ports count against its maxPorts once for each real node that is common, or where the team
// has a share. So no team can use up another's quota by making up nodes.

// isCommon reports whether a node was registered, or has a lease, without a team.
func (n *node) isCommon() bool {
	if n.isVirtual() {
		return false
	}
	ofTeams := 0
	for _, share := range n.shares() {
		ofTeams += share.leases
	}
	return n.spec != nil && n.spec.Team == "" || n.leases.Len() > ofTeams
}

// recountShares brings a node's shares up to date, and passes each change in what a team has to add.
// It takes a look at the bitsets of those teams that have marks there.
func (n *node) recountShares(add func(team string, change teamUse)) {
	n.common = n.isCommon()
	owner := ""
	if n.spec != nil {
		owner = n.spec.Team
		n.slotOf(owner)
	}
	shares := n.shares()
	for i := range shares {
		share := &shares[i]
		isKept := share.leases+share.marks > 0 || owner != "" && share.team == owner
		barred, nodes := share.countBarred(n, allPorts), oneIf(isKept && !n.common && !n.isVirtual())
		if change := (teamUse{ports: barred - share.barred, nodes: nodes - share.nodes}); change != (teamUse{}) {
			add(share.team, change)
		}
		if share.barred, share.nodes = barred, nodes; !isKept {
			*share = teamShare{}
		}
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// recountShares is part of settling a node.
func (f *FSM) recountShares(n *node) {
	wasCommon := n.common
	n.recountShares(f.addUse)
	f.live.commonNodes += oneIf(n.common) - oneIf(wasCommon)
	if wasCommon && !n.common {
		f.lostCommonNode()
	}
}

// teamUse is what a team has on a shard. nodePorts are not among its ports, and nodes sums those of its shares.
type teamUse struct{ leases, ports, nodePorts, nodes int }

func (v *View) addUse(team string, change teamUse) {
	use, _ := v.teamUse.Get(team)
	use = teamUse{use.leases + change.leases, use.ports + change.ports, use.nodePorts + change.nodePorts, use.nodes + change.nodes}
	if use == (teamUse{}) {
		v.teamUse.Delete(team)
	} else {
		v.teamUse.Set(team, use)
	}
}

// addUse also tells the scheduler if the team has gained room under its maxPorts.
func (f *FSM) addUse(team string, change teamUse) {
	f.live.addUse(team, change)
	if change.ports < 0 || change.nodes < 0 {
		f.madeRoomFor(team)
	}
}

// countShares adds to the sums a node that has been restored.
func (v *View) countShares(n *node) {
	n.recountShares(func(string, teamUse) {})
	v.addShares(n)
}

func (v *View) addShares(n *node) {
	v.commonNodes += oneIf(n.common)
	for _, share := range n.shares() {
		v.addUse(share.team, teamUse{leases: share.leases, ports: share.ports(), nodes: share.nodes})
	}
}

// countNodePorts counts those of all teams anew.
func (v *View) countNodePorts() {
	for _, team := range v.teamUse.Keys() {
		use, _ := v.teamUse.Get(team)
		v.addUse(team, teamUse{nodePorts: -use.nodePorts})
	}
	for _, holder := range v.reservations.Scan {
		if owner := v.teams.ownerOfHolder(holder); owner != nil {
			v.addUse(owner.Name, teamUse{nodePorts: 1})
		}
	}
}

// TeamStatus returns what a team has on the shard's nodes.
func (v *View) TeamStatus(team string) api.TeamStatus {
	use, _ := v.teamUse.Get(team)
	return api.TeamStatus{Leases: use.leases, Ports: use.ports + use.nodePorts*(v.commonNodes+use.nodes)}
}

// TeamStatuses yields, in no order, the [View.TeamStatus] of each team.
func (v *View) TeamStatuses() iter.Seq2[string, api.TeamStatus] {
	return func(yield func(string, api.TeamStatus) bool) {
		for team := range v.teams.byName {
			if !yield(team, v.TeamStatus(team)) {
				return
			}
		}
	}
}

// TeamHolding is what counts against a team's maxPorts on one shard.
type TeamHolding struct {
	// Ports includes NodePorts, once for each of Nodes.
	Ports     int `json:"ports,omitzero"`
	NodePorts int `json:"nodePorts,omitzero"`
	Nodes     int `json:"nodes,omitzero"`
	// MaxPorts is the team's as the shard has it, or 0 if it has no such team.
	MaxPorts int `json:"maxPorts,omitzero"`
}

// TeamHolding returns what a team holds now.
func (a Advisor) TeamHolding(team string) TeamHolding {
	a.f.lock()
	defer a.f.mu.Unlock()
	v := &a.f.live
	use, _ := v.teamUse.Get(team)
	holding := TeamHolding{Ports: v.TeamStatus(team).Ports, NodePorts: use.nodePorts, Nodes: v.commonNodes + use.nodes}
	if t := v.teams.byName[team]; t != nil {
		holding.MaxPorts = *t.MaxPorts
	}
	return holding
}

// auditShares returns an error unless the node's shares are those that its leases and marks call for.
func (n *node) auditShares() error {
	recounted := &node{ports: n.ports, spec: n.spec, leases: n.leases}
	var entries []api.Port
	for held := range n.leases.All() {
		if team := held.Header().Team; team != "" {
			entries = held.Ports(entries)
			recounted.countLease(team, entries, 1)
		}
	}
	recounted.copyMarks(n, func(m mark) mark { return m })
	new(View).countShares(recounted)
	if recounted.common != n.common || !maps.Equal(recounted.sharesByTeam(), n.sharesByTeam()) {
		return errors.New("what its teams hold differs from its leases")
	}
	return nil
}

func (n *node) sharesByTeam() map[string]teamShare {
	byTeam := map[string]teamShare{}
	for _, share := range n.shares() {
		share.marked = nil
		byTeam[share.team] = share
	}
	delete(byTeam, "")
	return byTeam
}

// auditTeamUse returns an error unless the sums are those of the nodes and reservations.
func (v *View) auditTeamUse() error {
	recounted := View{teams: v.teams, reservations: v.reservations}
	for _, n := range v.nodes.Scan {
		recounted.addShares(n)
	}
	recounted.countNodePorts()
	if recounted.commonNodes != v.commonNodes || !maps.Equal(maps.Collect(recounted.teamUse.Scan), maps.Collect(v.teamUse.Scan)) {
		return errors.New("what the teams hold differs from the sum over the nodes")
	}
	return nil
}
