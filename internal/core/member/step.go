package member

import (
	"slices"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/shard"
)

// groupState is what the leader of a group knows when it chooses a step.
type groupState struct {
	leader   raft.ServerID
	replicas []shard.Replica
	// voters and followers are the members that the layout wants.
	voters, followers []string
	// hasPreference says that voters[0] should lead.
	hasPreference bool
	// staying reports whether a member is in the cluster and not leaving it.
	staying func(member string) bool
	// links counts the members that a member can talk to.
	links func(member string) linkCount
	// isLinkDown reports whether either of two members cannot reach the other.
	isLinkDown func(a, b string) bool
	// lastHeard is the voter that last answered the leader's heartbeats.
	lastHeard raft.ServerID
	// seen has the replica of each member that answered. Its ID is empty if
	// the member runs none.
	seen map[string]observedReplica
}

// observedReplica is what the leader has learned about one member's replica.
type observedReplica struct {
	id raft.ServerID
	// caughtUp says that the replica has the log that the leader had at the previous pass.
	// steady says that it has kept up for steadyAfter, and so may be made leader.
	caughtUp, steady bool
	// copying says that it lacks a part of the history that another replica may have.
	copying bool
}

type action int

const (
	stay action = iota // the group is as it should be, or as near as it can get
	wait               // a replica is on its way
	add
	promote
	demote
	remove
	transferLeadership
)

type step struct {
	action  action
	replica raft.ServerID
}

// nextStep returns one change that brings a group nearer to what is wanted. A
// new replica joins without a vote, catches up, is promoted and has the history before an old
// one goes, and no step leaves the group without a live majority.
func (g groupState) nextStep() step {
	if successor := g.betterLinked(); successor != "" {
		return step{transferLeadership, successor}
	}
	for _, r := range g.replicas {
		if g.isSuperseded(r.ID) || !r.Voter && !g.isWanted(r.ID) {
			return step{remove, r.ID}
		}
	}

	// arriving: a wanted voter is alive, but has no vote yet. missing: one is dead, and has none.
	// copying: one has yet to get all of the history.
	var arriving, missing, copying bool
	for _, member := range slices.Concat(g.voters, g.followers) {
		seen, alive := g.seen[member]
		present := slices.IndexFunc(g.replicas, func(r shard.Replica) bool { return peer.MemberOf(r.ID) == member })
		switch {
		case present < 0 && seen.id != "":
			return step{add, seen.id}
		case !slices.Contains(g.voters, member):
		case present >= 0 && g.replicas[present].Voter:
			copying = copying || seen.copying
		case seen.caughtUp:
			return step{promote, seen.id}
		case alive:
			arriving = true
		default:
			missing = true
		}
	}
	if arriving {
		return step{action: wait}
	}
	if s, found := g.retire(missing); found {
		if copying && g.isAlive(s.replica) {
			return step{action: wait}
		}
		return s
	}
	if g.hasPreference && len(g.voters) > 0 && g.mayTakeOver(g.voters[0]) {
		return step{transferLeadership, g.seen[g.voters[0]].id}
	}
	return step{action: stay}
}

// betterLinked returns the voter that reaches the most members, if it reaches more than the
// leader. Raft needs only a majority, but portd needs more: every member forwards requests to
// the leader, and the meta group's leader calls all the others.
func (g groupState) betterLinked() (successor raft.ServerID) {
	most := g.links(peer.MemberOf(g.leader)).atMost
	for _, member := range g.voters {
		seen, links := g.seen[member], g.links(member).atLeast
		if links > most && seen.caughtUp && g.canBeElected(member) && slices.Contains(g.replicas, shard.Replica{ID: seen.id, Voter: true}) {
			successor, most = seen.id, links
		}
	}
	// A faulty network may pass Raft's small heartbeats and nothing else, so that no status
	// poll is answered. The voter that last answered a heartbeat is then the only known
	// candidate.
	if _, answered := g.seen[peer.MemberOf(g.lastHeard)]; successor == "" && !answered && !g.canBeElected(peer.MemberOf(g.leader)) {
		return g.lastHeard
	}
	return successor
}

// mayTakeOver reports whether a member may be handed the lead for the sake of balance.
func (g groupState) mayTakeOver(member string) bool {
	leader := peer.MemberOf(g.leader)
	return member != leader && g.seen[member].steady && g.canBeElected(member) && g.links(member).atMost >= g.links(leader).atMost
}

// canBeElected reports whether a member has links with a majority of the group's voters. It is
// checked before a transfer of leadership, because a failed transfer stalls the group's writes.
func (g groupState) canBeElected(member string) bool {
	var voters, linked int
	for _, r := range g.replicas {
		if r.Voter {
			voters++
			if !g.isLinkDown(member, peer.MemberOf(r.ID)) {
				linked++
			}
		}
	}
	return linked > voters/2
}

// retire chooses a voter that the layout no longer wants as one: dead ones first, and the
// leader last. While a wanted voter is missing, a live one is kept unless its member is
// leaving. So is a dead one, which may be the first to return, if the majority would be no smaller without it.
func (g groupState) retire(missing bool) (step, bool) {
	present := slices.DeleteFunc(slices.Clone(g.replicas), func(r shard.Replica) bool { return !r.Voter })
	var live []raft.ServerID
	for _, r := range present {
		standsIn := missing && g.staying(peer.MemberOf(r.ID))
		switch {
		case slices.Contains(g.voters, peer.MemberOf(r.ID)):
		case !g.hasMajorityWithout(r.ID): // a replica that seems dead may only have missed one poll
		case standsIn && len(present) <= len(g.voters) && len(present)%2 == 1:
		case !g.isAlive(r.ID):
			return g.takeVote(r.ID), true
		case !standsIn:
			live = append(live, r.ID)
		}
	}
	if i := slices.IndexFunc(live, func(id raft.ServerID) bool { return id != g.leader }); i >= 0 {
		return g.takeVote(live[i]), true
	}
	if len(live) == 0 {
		return step{}, false
	}
	for _, member := range g.voters {
		if seen := g.seen[member]; seen.caughtUp {
			return step{transferLeadership, seen.id}, true
		}
	}
	return step{action: wait}, true
}

// takeVote removes a voter, unless the layout wants it as a follower.
func (g groupState) takeVote(id raft.ServerID) step {
	if g.isWanted(id) {
		return step{demote, id}
	}
	return step{remove, id}
}

func (g groupState) isWanted(id raft.ServerID) bool {
	member := peer.MemberOf(id)
	return slices.Contains(g.voters, member) || slices.Contains(g.followers, member)
}

func (g groupState) isAlive(id raft.ServerID) bool {
	return id == g.leader || g.seen[peer.MemberOf(id)].id == id
}

// isSuperseded reports whether a replica's member has deleted it and created another.
func (g groupState) isSuperseded(id raft.ServerID) bool {
	running := g.seen[peer.MemberOf(id)].id
	return running != "" && running != id
}

func (g groupState) hasMajorityWithout(id raft.ServerID) bool {
	var voters, alive int
	for _, r := range g.replicas {
		if r.Voter && r.ID != id {
			voters++
			if g.isAlive(r.ID) {
				alive++
			}
		}
	}
	return alive > voters/2
}
