package member

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/portdtest"
)

func TestPlan(t *testing.T) {
	for name, test := range map[string]struct {
		members, dead string
		replicas      int
		before, after string
	}{
		"a new cluster":                    {"abc", "", 3, "  ", "bac cba abc"},
		"too few members":                  {"ab", "", 3, "a a", "ba ab"},
		"one replica each":                 {"abc", "", 1, "a a a", "b c a"},
		"a balanced layout stays":          {"abc", "", 3, "cab abc bca", "cab abc bca"},
		"a newcomer takes only followers":  {"abcd", "", 3, "abc bca cab", "adc bca cdb"},
		"a dead member keeps its replicas": {"abcd", "a", 2, "ab ca da", "ab ca da"},
		"a dead member gets no replica":    {"abc", "c", 3, "ab ba", "ab ba"},
		"a dead member gets no lead":       {"abc", "c", 3, "acb acb", "bca acb"},
		"the gone are replaced":            {"abd", "", 3, "abc bca", "abd bad"},
		"nobody is alive":                  {"ab", "ab", 3, "a b", "a b"},
	} {
		l := layoutOf(test.members, test.replicas, test.before)
		l.plan(allBut(test.dead))
		portdtest.Equal(t, name, holdersOf(l), test.after)
	}
}

const pool = "abcdefghi"

// gains returns, for each replica that a plan has added, the id of its member.
func gains(before, after Layout) (ids []string) {
	for shard, holders := range after.Holders {
		for _, id := range holders {
			if !slices.Contains(before.Holders[shard], id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

func spread(counts map[string]int, ids []string) int {
	if len(ids) == 0 {
		return 0
	}
	return counts[slices.MaxFunc(ids, byCount(counts))] - counts[slices.MinFunc(ids, byCount(counts))]
}

func TestPlanRepairsAnyLayout(t *testing.T) {
	forSeeds(t, 300, func(t *testing.T, random *rand.Rand) {
		members, replicas := pool[:1+random.IntN(len(pool))], 1+random.IntN(5)
		words := make([]string, 1+random.IntN(16))
		for i := range words {
			words[i] = shuffled(random, pool)[:random.IntN(replicas+1)]
		}
		before, dead := layoutOf(members, replicas, strings.Join(words, " ")), someOf(random, members, 5)
		for _, id := range idsIn(someOf(random, members, 6)) {
			before.byID(id).Leaving = true
		}
		alive, after := allBut(dead), before.clone()
		after.plan(alive)
		check := func(holds bool, otherwise string) {
			t.Helper()
			if !holds {
				t.Fatalf("%s: %q became %q, with %v staying and %q dead", otherwise, holdersOf(before), holdersOf(after), before.staying(), dead)
			}
		}

		held, led := after.count()
		live := slices.DeleteFunc(after.staying(), func(id string) bool { return !alive(id) })
		check(spread(held, live) <= 1, "the replicas are uneven")
		for _, id := range gains(before, after) {
			check(alive(id), "a dead member has gained a replica")
		}
		for _, id := range gains(after, before) {
			check(alive(id) || !after.isStaying(id), "a dead member has lost a replica")
		}
		for _, holders := range after.Holders {
			check(len(holders) <= replicas, "a shard has too many replicas")
			for _, id := range live {
				check(len(holders) == replicas || slices.Contains(holders, id), "a shard is short for no reason")
			}
			for place, id := range holders {
				check(after.isStaying(id) && slices.Index(holders, id) == place, "a holder is leaving, or repeated")
				check(!alive(id) || led[holders[0]]-led[id] <= 1, "a holder leads far fewer than its leader")
			}
		}

		// The meta leader plans at every pass, and must come to rest.
		again := after.clone()
		again.plan(alive)
		check(holdersOf(again) == holdersOf(after), "a second plan changes it")
	})
}

func TestJoiningMovesOnlyTheNewcomersShare(t *testing.T) {
	forSeeds(t, 30, func(t *testing.T, random *rand.Rand) {
		l := NewLayout([]Member{newMember("a")}, 1+random.IntN(32), 1+random.IntN(5))
		for _, id := range idsIn(pool[1:]) {
			before := l.clone()
			portdtest.NoError(t, l.admit(newMember(id), allBut("")))
			moved, share := gains(before, l), len(l.Holders)*min(l.Replicas, len(l.Members))/len(l.Members)
			portdtest.Equal(t, "the gains from "+holdersOf(before), strings.Join(moved, ""), strings.Repeat(id, share))
		}
	})
}

func TestInitialMembersLeadEvenly(t *testing.T) {
	for size := 1; size <= len(pool); size++ {
		for shards := 1; shards <= 32; shards++ {
			l := NewLayout(layoutOf(pool[:size], 0, "").Members, shards, 3)
			// With more members than replicas, a shard's idlest holder may not be the cluster's.
			allowed := 1
			if size > l.Replicas {
				allowed = 2
			}
			if _, led := l.count(); spread(led, l.staying()) > allowed {
				t.Errorf("%d members lead %q unevenly", size, holdersOf(l))
			}
		}
	}
}

func TestMetaVotersAreTheOldestThatStay(t *testing.T) {
	for replicas, want := range map[int]string{3: "acdef ghi", 7: "acdefgh i"} {
		l := layoutOf(pool, replicas, "")
		l.byID("b").Leaving = true
		voters, followers := l.Wanted(cluster.Meta)
		portdtest.Equal(t, "the voters and followers", strings.Join(voters, "")+" "+strings.Join(followers, ""), want)
	}
}
