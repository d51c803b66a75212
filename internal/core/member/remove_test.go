package member

import (
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestMarkLeaving(t *testing.T) {
	for name, test := range map[string]struct {
		members, holders, dead string
		after, refusal         string
	}{
		"a spare takes its place":       {members: "abcd", holders: "bca", after: "bcd"},
		"shards may be left short":      {members: "abc", holders: "bca cab", after: "bc cb"},
		"a dead member may go":          {members: "abc", holders: "bca", dead: "a", after: "bc"},
		"a spare makes up the majority": {members: "abcd", holders: "bca", dead: "c", after: "bcd"},
		"the last member":               {members: "a", holders: "a", refusal: "a is the last member"},
		"meta would lose its majority":  {members: "abc", holders: "abc", dead: "c", refusal: "meta would have no live majority"},
		"a shard would lose its own":    {members: "abcdef", holders: "def abc", dead: "bc", refusal: "shard-1 would have no live majority"},
	} {
		t.Run(name, func(t *testing.T) {
			l := layoutOf(test.members, 3, test.holders)
			err := l.markLeaving(l.byID("a"), allBut(test.dead))
			if test.refusal != "" {
				portdtest.Fails(t, err, api.ErrConflict, test.refusal)
				return
			}
			portdtest.NoError(t, err)
			portdtest.Equal(t, "who stays", l.staying(), idsIn(test.members[1:]))
			portdtest.Equal(t, "the holders", holdersOf(l), test.after)
		})
	}
}

func TestOfTwoRemovalsOfTheLastTwoOneIsRefused(t *testing.T) {
	l := layoutOf("ab", 3, "ab")
	portdtest.NoError(t, l.markLeaving(l.byID("a"), allBut("")))
	portdtest.Fails(t, l.markLeaving(l.byID("b"), allBut("")), api.ErrConflict, "b is the last member")
	portdtest.NoError(t, l.markLeaving(l.byID("a"), allBut(""))) // to repeat the first is safe
}
