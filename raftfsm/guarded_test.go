package raftfsm_test

import (
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

func TestGuardedStopDoesNothingUnlessItsGuardHolds(t *testing.T) {
	for _, grace := range []time.Duration{0, time.Minute} {
		s, stop := stoppable(t, grace)
		unguarded := restarted(t, &s.FSM)
		fence := []raftfsm.Command{raftfsm.Txn{put("fence", "f", "", 0)}, raftfsm.Txn{put("fence", "f", "", 1)}}
		s.Execute(wall, fence...)
		before := save(t, s.View())
		for _, version := range []uint64{0, 1, 3} {
			same(t, "stopped", s.run(raftfsm.GuardedStop{Stop: stop, Guard: put("fence", "f", "", version).Record}).Changed, false)
		}
		same(t, "the state", save(t, s.View()), before)

		// It is forwarded to a leader like any other command.
		forwarded, err := raftfsm.ParseCommands(encode(raftfsm.GuardedStop{Stop: stop, Guard: put("fence", "f", "", 2).Record}))
		must(t, err)
		same(t, "stopped", s.run(forwarded[0]).Changed, true)
		unguarded.Execute(wall, append(fence, stop)...)
		same(t, "the state, beside that after a Stop", save(t, s.View()), save(t, unguarded.View()))
	}
}

func TestPlaceAnswersWithTheAddressThatItsNodeHadAtTheGrant(t *testing.T) {
	onVirtual := place("v1", "c", pick(0))
	onVirtual.Virtual = true
	results := newScene(t).Execute(wall,
		putNode(t, api.Node{Name: "n1", Address: "old.example"}), place("n1", "a", pick(0)),
		putNode(t, api.Node{Name: "n1", Address: "new.example"}), place("n1", "b", pick(0)), onVirtual)
	forwarded, err := raftfsm.ParseResults(raftfsm.AppendResults(nil, results))
	must(t, err)
	for _, r := range [][]raftfsm.Result{results, forwarded} {
		same(t, "a lease on the virtual node", r[4].HasLease(), true)
		same(t, "the addresses", []string{r[1].Address(), r[3].Address(), r[4].Address()}, []string{"old.example", "new.example", ""})
	}
}
