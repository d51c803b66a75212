package member

import (
	"slices"

	"github.com/portd/portd/internal/core/peer"
)

const (
	// steadyProbes is how many probes in a row must agree before a link counts as up or down.
	// That is long enough for every member to notice that one has stopped or started.
	steadyProbes = 3
	// lostProbes is how many probes in a row a member must miss to count as dead.
	lostProbes = 10
)

func isUp(r peer.Reach) bool   { return r.Answered && r.Streak >= steadyProbes }
func isDown(r peer.Reach) bool { return !r.Answered && r.Streak >= steadyProbes }

// isLinkDown reports whether either of two members cannot reach the other.
func (s statuses) isLinkDown(a, b string) bool {
	return isDown(s[a].Reach[b]) || isDown(s[b].Reach[a])
}

// isLinkUp reports whether a member reaches another, and the other has not said otherwise.
func (s statuses) isLinkUp(from, to string) bool {
	back, reported := s[to].Reach[from]
	return isUp(s[from].Reach[to]) && (!reported || isUp(back))
}

// linkCount bounds the number of members that one can talk to in both directions.
type linkCount struct {
	// atLeast counts the links that are known to be up. atMost adds those whose state is still
	// uncertain.
	atLeast, atMost int
}

func (s statuses) countLinks(id string, members []Member) (count linkCount) {
	for _, other := range members {
		if other.ID != id && s.isLinkUp(id, other.ID) {
			count.atLeast++
		}
		if other.ID != id && !s.isLinkDown(id, other.ID) {
			count.atMost++
		}
	}
	return count
}

// hasMissedProbe reports whether any member's last probe of another went unanswered.
func (s statuses) hasMissedProbe() bool {
	for _, status := range s {
		if len(unreached(status.Reach)) > 0 {
			return true
		}
	}
	return false
}

// unreached returns the members whose last probe went unanswered, sorted.
func unreached(reach map[string]peer.Reach) (ids []string) {
	for id, r := range reach {
		if !r.Answered {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// missedProbes returns for how many probes in a row no member has reached the given one. It is 0
// if that member has answered the poll.
func (s statuses) missedProbes(id string) (missed int) {
	if s.isAlive(id) {
		return 0
	}
	for _, status := range s {
		r, probed := status.Reach[id]
		if r.Answered {
			return 0
		}
		if probed && (missed == 0 || r.Streak < missed) {
			missed = r.Streak
		}
	}
	return missed
}

// hasLost reports whether no member has reached the given one for lostProbes probes. A missed
// status poll is not enough, as a pause of one second causes that.
func (s statuses) hasLost(id string) bool { return s.missedProbes(id) >= lostProbes }
