package member

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

// scene is a group in words. The first of its voters leads. A member that is
// not said to be otherwise is alive, stays, and has a replica that keeps up.
type scene struct {
	voters, nonVoters       string
	wanted, wantedFollowers string

	dead, leaving string
	// cutOff members lack a link that the others have.
	cutOff string
	// apart members have no link with the group's other voters.
	apart string
	// A member may run no replica yet, lag, have caught up just now, or have made its replica anew.
	empty, behind, unsteady, reborn string
	// copying members lack a part of the history.
	copying string
}

func (s scene) state() groupState {
	g := groupState{
		leader: raft.ServerID(s.voters[:1]), voters: idsIn(s.wanted), followers: idsIn(s.wantedFollowers),
		hasPreference: true, staying: allBut(s.leaving), seen: map[string]observedReplica{},
		links: func(member string) linkCount {
			if strings.Contains(s.cutOff, member) {
				return linkCount{1, 1}
			}
			return linkCount{2, 2}
		},
		isLinkDown: func(a, b string) bool { return strings.Contains(s.apart, a) != strings.Contains(s.apart, b) },
	}
	for _, id := range idsIn(s.voters + s.nonVoters) {
		g.replicas = append(g.replicas, shard.Replica{ID: raft.ServerID(id), Voter: strings.Contains(s.voters, id)})
	}
	for _, id := range idsIn(pool) {
		switch {
		case strings.Contains(s.dead, id):
		case strings.Contains(s.empty, id):
			g.seen[id] = observedReplica{}
		case strings.Contains(s.reborn, id):
			g.seen[id] = observedReplica{id: raft.ServerID(id + "/new")}
		case strings.Contains(s.behind, id) || !strings.Contains(s.voters+s.nonVoters, id):
			g.seen[id] = observedReplica{id: raft.ServerID(id)}
		default:
			g.seen[id] = observedReplica{id: raft.ServerID(id), caughtUp: true, steady: !strings.Contains(s.unsteady, id), copying: strings.Contains(s.copying, id)}
		}
	}
	return g
}

func TestNextStep(t *testing.T) {
	for name, test := range map[string]struct {
		scene
		want step
	}{
		"all is well":                       {scene{voters: "abc", wanted: "abc"}, step{stay, ""}},
		"a wanted voter that is dead stays": {scene{voters: "abc", wanted: "abc", dead: "c"}, step{stay, ""}},

		"a successor must start its replica": {scene{voters: "abc", wanted: "abd", empty: "d"}, step{wait, ""}},
		"then it is added":                   {scene{voters: "abc", wanted: "abd"}, step{add, "d"}},
		"then it catches up":                 {scene{voters: "abc", nonVoters: "d", wanted: "abd", behind: "d"}, step{wait, ""}},
		"then it votes":                      {scene{voters: "abc", nonVoters: "d", wanted: "abd"}, step{promote, "d"}},
		"then it copies the history":         {scene{voters: "abcd", wanted: "abd", copying: "d"}, step{wait, ""}},
		"which a dead one cannot give it":    {scene{voters: "abcd", wanted: "abd", copying: "d", dead: "c"}, step{remove, "c"}},
		"then the old one goes":              {scene{voters: "abcd", wanted: "abd"}, step{remove, "c"}},

		"a follower gets no vote":            {scene{voters: "a", nonVoters: "b", wanted: "a", wantedFollowers: "b"}, step{stay, ""}},
		"a healed voter stays as a follower": {scene{voters: "abcd", wanted: "abd", wantedFollowers: "c", dead: "c"}, step{demote, "c"}},
		"but votes until its successor does": {scene{voters: "abc", nonVoters: "d", wanted: "abd", wantedFollowers: "c", behind: "d"}, step{wait, ""}},
		"and first hands over, if it leads":  {scene{voters: "cabd", wanted: "abd", wantedFollowers: "c"}, step{transferLeadership, "a"}},
		"an unwanted follower goes at once":  {scene{voters: "a", nonVoters: "b", wanted: "ac"}, step{remove, "b"}},
		"a replica that was made anew goes":  {scene{voters: "abc", wanted: "abc", reborn: "c"}, step{remove, "c"}},
		"the dead go before the living":      {scene{voters: "abcde", wanted: "abc", dead: "e"}, step{remove, "e"}},
		"one whose successor is dead stays":  {scene{voters: "abc", wanted: "abd", dead: "d"}, step{stay, ""}},
		"also if it is dead itself":          {scene{voters: "abc", wanted: "abd", dead: "cd"}, step{stay, ""}},
		"but not beyond the number wanted":   {scene{voters: "abce", wanted: "abd", dead: "cd"}, step{remove, "c"}},
		"nor if it is leaving":               {scene{voters: "abc", wanted: "abd", dead: "d", leaving: "c"}, step{remove, "c"}},
		"but not if the majority needs it":   {scene{voters: "abc", wanted: "ab", dead: "b", leaving: "c"}, step{stay, ""}},
		"the leader goes last":               {scene{voters: "abc", wanted: "c"}, step{remove, "b"}},
		"and hands over to one that is fit":  {scene{voters: "abc", wanted: "bc", behind: "b", unsteady: "c"}, step{transferLeadership, "c"}},
		"or waits for one":                   {scene{voters: "ab", wanted: "b", behind: "b"}, step{wait, ""}},
		"the preferred leader gets the lead": {scene{voters: "abc", wanted: "bac"}, step{transferLeadership, "b"}},
		"but only once it is steady":         {scene{voters: "abc", wanted: "bac", unsteady: "b"}, step{stay, ""}},

		"a leader that lacks a link hands over": {scene{voters: "abc", wanted: "abc", cutOff: "ab"}, step{transferLeadership, "c"}},
		"but not to one that lags":              {scene{voters: "abc", wanted: "abc", cutOff: "ab", behind: "c"}, step{stay, ""}},
		"nor to one without a vote":             {scene{voters: "ab", nonVoters: "c", wanted: "abc", cutOff: "ab"}, step{promote, "c"}},
		"nor to one that no voter can elect":    {scene{voters: "abc", wanted: "cab", cutOff: "ab", apart: "c"}, step{stay, ""}},
		"and does not get the lead back":        {scene{voters: "cab", wanted: "abc", cutOff: "ab"}, step{stay, ""}},
		"one that missed a poll may be needed":  {scene{voters: "abc", wanted: "ab", dead: "bc", leaving: "c"}, step{stay, ""}},
	} {
		if got := test.state().nextStep(); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func drop(word, id string) string { return strings.ReplaceAll(word, id, "") }

func hasLiveMajority(voters, dead string) bool {
	return 2*len(slices.DeleteFunc(idsIn(voters), allBut(dead))) < len(voters)
}

func randomScene(random *rand.Rand) scene {
	for {
		order := shuffled(random, pool)
		voters := 1 + random.IntN(5)
		s := scene{
			voters: order[:voters], nonVoters: someOf(random, order[voters:], 4), wanted: shuffled(random, pool)[:1+random.IntN(5)],
			dead: someOf(random, order[1:], 5), reborn: someOf(random, order[1:], 12), behind: someOf(random, order[1:], 3),
			empty: someOf(random, order[voters:], 2),
		}
		for _, id := range idsIn(pool) {
			if !strings.Contains(s.wanted, id) && random.IntN(2) == 0 {
				s.leaving += id
			} else if !strings.Contains(s.wanted, id) && random.IntN(3) == 0 {
				s.wantedFollowers += id
			}
			if !strings.Contains(s.voters+s.nonVoters, id) {
				s.reborn = drop(s.reborn, id)
			}
		}
		if hasLiveMajority(s.voters, s.dead+s.reborn) {
			return s
		}
	}
}

// take does what Raft would, and says what is wrong with the step if anything is.
func (s *scene) take(next step) (fault string) {
	id := peer.MemberOf(next.replica)
	fit := s.state().seen[id].caughtUp
	switch next.action {
	case add:
		s.nonVoters, s.behind = s.nonVoters+id, s.behind+id
	case promote:
		if !fit || !strings.Contains(s.nonVoters, id) {
			return "it promotes a replica that is not ready"
		}
		s.voters, s.nonVoters = s.voters+id, drop(s.nonVoters, id)
	case remove, demote:
		if id == s.voters[:1] {
			return "it removes the leader"
		}
		s.voters, s.nonVoters, s.reborn = drop(s.voters, id), drop(s.nonVoters, id), drop(s.reborn, id)
		if next.action == demote {
			s.nonVoters += id
		}
	case transferLeadership:
		if !fit || !strings.Contains(s.voters, id) {
			return "it hands over to a replica that cannot win"
		}
		s.voters = id + drop(s.voters, id)
	}
	if !hasLiveMajority(s.voters, s.dead+s.reborn) {
		return "it leaves no live majority"
	}
	return ""
}

func TestStepsKeepALiveMajorityAndConverge(t *testing.T) {
	forSeeds(t, 300, func(t *testing.T, random *rand.Rand) {
		start := randomScene(random)
		s := start
		for range 200 {
			next := s.state().nextStep()
			if next.action == stay && s.behind+s.empty == "" {
				break
			}
			if fault := s.take(next); fault != "" {
				t.Fatalf("%s: %+v led to %+v, from %+v", fault, next, s, start)
			}
			s.behind, s.empty = someOf(random, s.behind, 2), someOf(random, s.empty, 2)
		}
		if !hasLiveMajority(s.wanted, s.dead) {
			return // safety is all that can be asked
		}

		portdtest.Equal(t, "the last action", s.state().nextStep().action, stay)
		successorIsDead := slices.ContainsFunc(idsIn(s.wanted), func(id string) bool { return !strings.Contains(s.voters, id) })
		for _, id := range idsIn(pool) {
			votes, wanted, alive := strings.Contains(s.voters, id), strings.Contains(s.wanted, id), allBut(s.dead)(id)
			costsNothing := len(s.voters) <= len(s.wanted) && len(s.voters)%2 == 1
			standsIn := (alive || costsNothing) && successorIsDead && !strings.Contains(s.leaving, id)
			if wanted && alive && !votes || votes && !wanted && !standsIn || alive && id == s.wanted[:1] && id != s.voters[:1] {
				t.Fatalf("%s is out of place in %+v, from %+v", id, s, start)
			}
		}
	})
}
