package member

import (
	"strings"
	"testing"

	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
)

// statusesOf takes what each member that answered says of a, b and c, in that order:
// + is up, - is down, x is lost, ^ and v have just come up or gone down, and . is unknown.
func statusesOf(reports map[string]string) statuses {
	meanings := map[rune]peer.Reach{
		'+': {Answered: true, Streak: steadyProbes}, '^': {Answered: true, Streak: 1},
		'-': {Streak: steadyProbes}, 'v': {Streak: 1}, 'x': {Streak: lostProbes},
	}
	answers := statuses{}
	for id, report := range reports {
		answers[id] = status{Reach: map[string]peer.Reach{}}
		for i, sign := range report {
			if reach, known := meanings[sign]; known {
				answers[id].Reach[idsIn("abc")[i]] = reach
			}
		}
	}
	return answers
}

func TestLeaderHandsOverOnlyForALinkThatIsCertainlyBetter(t *testing.T) {
	for name, test := range map[string]struct {
		reports   map[string]string
		successor string
	}{
		"all is well":                      {map[string]string{"a": ".++", "b": "+.+", "c": "++."}, ""},
		"its link to b is cut":             {map[string]string{"a": ".-+", "c": "++."}, "c"},
		"it has just missed b once":        {map[string]string{"a": ".v+", "c": "++."}, ""},
		"nobody can dial it":               {map[string]string{"a": ".++", "b": "-.+", "c": "-+."}, "b"},
		"its large packets are lost":       {map[string]string{"a": ".--", "b": "-.+", "c": "-+."}, "b"},
		"everyone's are":                   {map[string]string{"a": ".--", "b": "-.-", "c": "--."}, ""},
		"b has died, and c is slow to see": {map[string]string{"a": ".-+", "c": "+v."}, ""},
		"b is back, and c saw it first":    {map[string]string{"a": ".-+", "b": "^.^", "c": "+^."}, ""},
		"b has died, and c does not probe": {map[string]string{"a": ".-+", "c": "..."}, ""},
	} {
		g, answers := scene{voters: "abc", wanted: "abc"}.state(), statusesOf(test.reports)
		g.links = func(id string) linkCount { return answers.countLinks(id, layoutOf("abc", 3, "abc").Members) }
		portdtest.Equal(t, name, string(g.betterLinked()), test.successor)
	}
}

func TestLeaderThatOnlyHeartbeatsReachHandsOver(t *testing.T) {
	for report, successor := range map[string]string{".--": "c", ".-v": "", ".+-": ""} {
		g, answers := scene{voters: "abc", wanted: "abc"}.state(), statusesOf(map[string]string{"a": report})
		g.links = func(id string) linkCount { return answers.countLinks(id, layoutOf("abc", 3, "abc").Members) }
		g.isLinkDown, g.lastHeard, g.seen = answers.isLinkDown, "c", map[string]observedReplica{"a": g.seen["a"]}
		portdtest.Equal(t, report, string(g.betterLinked()), successor)
	}
}

func TestMemberIsLostOnlyOnceAllHaveLongMissedIt(t *testing.T) {
	for reports, lost := range map[string]bool{"x x": true, "x .": true, "x -": false, "x +": false, "v v": false, ". .": false} {
		ofA, ofB, _ := strings.Cut(reports, " ")
		portdtest.Equal(t, reports, statusesOf(map[string]string{"a": ".+" + ofA, "b": "+." + ofB}).hasLost("c"), lost)
	}
}
