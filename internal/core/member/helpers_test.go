package member

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

var firstSeed = flag.Uint64("seed", 1, "the first seed of the property tests")

// forSeeds runs a property as one subtest a seed, so that a failure names its seed.
func forSeeds(t *testing.T, rounds int, property func(*testing.T, *rand.Rand)) {
	t.Helper()
	for seed := *firstSeed; seed < *firstSeed+10; seed++ {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			for round := 0; round < rounds && !t.Failed(); round++ {
				property(t, random)
			}
		})
	}
}

// In these tests a member's id is one letter, and so is its name unless it has
// replaced another. A list of members is then a word.

func idsIn(word string) []string { return strings.Split(word, "") }

func newMember(id string) Member { return Member{ID: id, Name: id, SupportedLevel: 1} }

// layoutOf returns a layout whose holders are a word for each shard, such as "abc bca".
func layoutOf(members string, replicas int, holders string) Layout {
	l := Layout{Replicas: replicas, FeatureLevel: 1}
	for _, id := range idsIn(members) {
		l.Members = append(l.Members, newMember(id))
	}
	for word := range strings.SplitSeq(holders, " ") {
		l.Holders = append(l.Holders, idsIn(word))
	}
	return l
}

func holdersOf(l Layout) string {
	var words []string
	for _, holders := range l.Holders {
		words = append(words, strings.Join(holders, ""))
	}
	return strings.Join(words, " ")
}

func allBut(dead string) (alive func(id string) bool) {
	return func(id string) bool { return !strings.Contains(dead, id) }
}

// someOf picks each letter of a word with a chance of one in n.
func someOf(random *rand.Rand, word string, n int) (picked string) {
	for _, id := range idsIn(word) {
		if random.IntN(n) == 0 {
			picked += id
		}
	}
	return picked
}

func shuffled(random *rand.Rand, word string) string {
	ids := idsIn(word)
	random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return strings.Join(ids, "")
}
