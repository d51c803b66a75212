package member

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
)

func TestHeal(t *testing.T) {
	for name, test := range map[string]struct {
		members, holders string
		// dead includes lost.
		dead, lost, leaving string
		noQuorum            []cluster.Group
		want, wantVoters    string
	}{
		"the emptiest takes over":          {members: "abcde", holders: "abc abd", dead: "a", lost: "a", want: "ebc cbd", wantVoters: "abcde"},
		"one that is just down stays":      {members: "abcde", holders: "abc", dead: "a", want: "abc", wantVoters: "abcde"},
		"nobody lacks the shard":           {members: "abc", holders: "abc", dead: "a", lost: "a", want: "abc", wantVoters: "abc"},
		"the dead and leaving get nothing": {members: "abcde", holders: "abc", dead: "ad", lost: "a", leaving: "e", want: "abc", wantVoters: "abcd"},
		"fewer than half are down":         {members: "abcde", holders: "abc", dead: "ad", lost: "ad", want: "ebc", wantVoters: "abcde"},
		"half are down":                    {members: "abcdef", holders: "abc", dead: "adf", lost: "a", want: "abc", wantVoters: "abcde"},
		"the vote moves to a follower":     {members: "abcdef", holders: "abc", dead: "d", lost: "d", want: "abc", wantVoters: "abcfe"},
		"a follower has no vote to move":   {members: "abcdefg", holders: "abc", dead: "f", lost: "f", want: "abc", wantVoters: "abcde"},
		"a shard without a quorum waits": {
			members: "abcde", holders: "abc acd", dead: "ab", lost: "ab", noQuorum: []cluster.Group{0}, want: "abc ecd", wantVoters: "abcde",
		},
	} {
		l := layoutOf(test.members, 3, test.holders)
		for _, id := range idsIn(test.leaving) {
			l.byID(id).Leaving = true
		}
		hasQuorum := func(group cluster.Group) bool { return !slices.Contains(test.noQuorum, group) }
		l.heal(idsIn(test.lost), allBut(test.dead), hasQuorum)
		voters, _ := l.Wanted(cluster.Meta)
		portdtest.Equal(t, name, holdersOf(l), test.want)
		portdtest.Equal(t, name+": the voters in meta", strings.Join(voters, ""), test.wantVoters)
		portdtest.Equal(t, name+": the members", len(l.Members), len(test.members))
		portdtest.Equal(t, name+": further moves", len(l.heal(idsIn(test.lost), allBut(test.dead), hasQuorum)), 0)
	}
}

func TestOutagesAreDatedByTheProbes(t *testing.T) {
	members, start := layoutOf("abc", 3, "abc").Members, time.Now()
	probesOfC := func(byA, byB peer.Reach) statuses {
		return statuses{"a": {Reach: map[string]peer.Reach{"c": byA}}, "b": {Reach: map[string]peer.Reach{"c": byB}}}
	}

	down := outages(nil).update(members, probesOfC(peer.Reach{Streak: 500}, peer.Reach{Streak: 61}), start)
	portdtest.Equal(t, "lost for a minute", down.longerThan(time.Minute, start), []string{"c"})
	portdtest.Equal(t, "lost for longer than b has missed it", down.longerThan(time.Minute+time.Second, start), nil)
	portdtest.Equal(t, "lost with a limit of never", down.longerThan(0, start), nil)

	later := start.Add(time.Minute)
	down = down.update(members, probesOfC(peer.Reach{Streak: 560}, peer.Reach{Streak: 1}), later)
	portdtest.Equal(t, "lost although b has restarted", down.longerThan(2*time.Minute, later), []string{"c"})

	down = down.update(members, probesOfC(peer.Reach{Streak: 561}, peer.Reach{Answered: true, Streak: 1}), later)
	portdtest.Equal(t, "lost although b reaches it", down.longerThan(time.Second, later), nil)
}
