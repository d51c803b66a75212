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
	seen map[string]sighting
}

type sighting struct {
	id raft.ServerID
	// caughtUp says that it has what the leader had a moment ago, and steady
	// that it has been so for long enough to be trusted with the lead.
	caughtUp, steady bool
}

type action int

const (
	stay action = iota // the group is as it should be, or as near as it can get
	wait               // a replica is on its way
	add
	promote
	remove
	handOver
)

type step struct {
	action  action
	replica raft.ServerID
}

// nextStep returns one change that brings a group nearer to what is wanted. A
// new replica joins without a vote, catches up and is promoted before an old
// one goes, and no step leaves the group without a live majority.
func (g groupState) nextStep() step {
	if heir := g.betterLinked(); heir != "" {
		return step{handOver, heir}
	}
	for _, r := range g.replicas {
		if g.isGhost(r.ID) || !r.Voter && !g.isWanted(r.ID) {
			return step{remove, r.ID}
		}
	}

	var arriving, missing bool // wanted voters that are not yet: alive, and dead
	for _, member := range slices.Concat(g.voters, g.followers) {
		seen, alive := g.seen[member]
		present := slices.IndexFunc(g.replicas, func(r shard.Replica) bool { return peer.MemberOf(r.ID) == member })
		switch {
		case present < 0 && seen.id != "":
			return step{add, seen.id}
		case !slices.Contains(g.voters, member) || present >= 0 && g.replicas[present].Voter:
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
		return s
	}
	if g.hasPreference && len(g.voters) > 0 && g.mayTakeOver(g.voters[0]) {
		return step{handOver, g.seen[g.voters[0]].id}
	}
	return step{action: stay}
}

// betterLinked returns the voter with most links, if it has more than the leader.
// Raft is content with a leader that reaches a majority, but every member
// forwards requests to it, and the meta group's leader calls all the others.
func (g groupState) betterLinked() (heir raft.ServerID) {
	most := g.links(peer.MemberOf(g.leader)).atMost
	for _, member := range g.voters {
		seen, links := g.seen[member], g.links(member).atLeast
		if links > most && seen.caughtUp && g.canBeElected(member) && slices.Contains(g.replicas, shard.Replica{ID: seen.id, Voter: true}) {
			heir, most = seen.id, links
		}
	}
	// Heartbeats may pass where nothing else does, not even the survey that would show a better voter.
	if _, answered := g.seen[peer.MemberOf(g.lastHeard)]; heir == "" && !answered && !g.canBeElected(peer.MemberOf(g.leader)) {
		return g.lastHeard
	}
	return heir
}

// mayTakeOver reports whether a member may be handed the lead for the sake of balance.
func (g groupState) mayTakeOver(member string) bool {
	leader := peer.MemberOf(g.leader)
	return member != leader && g.seen[member].steady && g.canBeElected(member) && g.links(member).atMost >= g.links(leader).atMost
}

// canBeElected reports whether a member has links with a majority of the group's voters.
// Its links with other members win it no vote, and a hand-over that fails stops the group's writes.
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

// retire chooses an unwanted voter to go, the dead first and the leader last.
// While its successor is missing, a live one stays unless its member is leaving.
func (g groupState) retire(missing bool) (step, bool) {
	var live []raft.ServerID
	for _, r := range g.replicas {
		switch {
		case g.isWanted(r.ID):
		case !g.hasMajorityWithout(r.ID): // even one that seems dead may only have missed the survey
		case !g.isAlive(r.ID):
			return step{remove, r.ID}, true
		case !missing || !g.staying(peer.MemberOf(r.ID)):
			live = append(live, r.ID)
		}
	}
	if i := slices.IndexFunc(live, func(id raft.ServerID) bool { return id != g.leader }); i >= 0 {
		return step{remove, live[i]}, true
	}
	if len(live) == 0 {
		return step{}, false
	}
	for _, member := range g.voters {
		if seen := g.seen[member]; seen.caughtUp {
			return step{handOver, seen.id}, true
		}
	}
	return step{action: wait}, true
}

func (g groupState) isWanted(id raft.ServerID) bool {
	member := peer.MemberOf(id)
	return slices.Contains(g.voters, member) || slices.Contains(g.followers, member)
}

func (g groupState) isAlive(id raft.ServerID) bool {
	return id == g.leader || g.seen[peer.MemberOf(id)].id == id
}

// isGhost reports whether a replica's member has deleted it and made another.
func (g groupState) isGhost(id raft.ServerID) bool {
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
