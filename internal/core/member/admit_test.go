package member

import (
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func membersOf(l Layout) (members []string) {
	for _, m := range l.Members {
		members = append(members, m.ID+"="+m.Name)
	}
	return members
}

func TestAdmit(t *testing.T) {
	for name, test := range map[string]struct {
		id, name, dead string
		members        []string
		holders        string
	}{
		"a newcomer fills short shards":        {"x", "x", "", []string{"a=a", "b=b", "x=x"}, "abx bax"},
		"a namesake takes the dead's place":    {"x", "a", "a", []string{"x=a", "b=b"}, "xb bx"},
		"a repeat under another name renames":  {"b", "z", "", []string{"a=a", "b=z"}, "ab ba"},
		"a repeat under a dead name merges in": {"b", "a", "a", []string{"b=a"}, "b b"},
	} {
		t.Run(name, func(t *testing.T) {
			l := layoutOf("ab", 3, "ab ba")
			for range 2 { // a joiner whose answer was lost asks again
				portdtest.NoError(t, l.admit(Member{ID: test.id, Name: test.name, SupportedLevel: 1}, allBut(test.dead)))
				portdtest.Equal(t, "the members", membersOf(l), test.members)
				portdtest.Equal(t, "the holders", holdersOf(l), test.holders)
			}
		})
	}
}

func TestRefusedJoinerChangesNothing(t *testing.T) {
	for reason, joiner := range map[string]Member{
		"a live member named a": {ID: "x", Name: "a", SupportedLevel: 1},
		"at feature level 1":    {ID: "x", Name: "x", SupportedLevel: 0},
	} {
		l := layoutOf("ab", 3, "ab ba")
		portdtest.Fails(t, l.admit(joiner, allBut("")), api.ErrConflict, reason)
		portdtest.Equal(t, "the layout", l, layoutOf("ab", 3, "ab ba"))
	}
}
