package shard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

func (r *replica) awaitState(want *raftfsm.View) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(r.ID(), " has caught up"), func() bool { return sameState(r.t, r.Local(), want) })
}

// strand cuts off a leader, which then takes a lease into its log with nobody to commit it.
func (g group) strand(t *testing.T, id string) (stranded *replica, others group) {
	t.Helper()
	// An election may depose it between the grant and the cut.
	for {
		stranded, others = g.grant(t, "committed")
		g.cutOff(stranded)
		before := stranded.Progress().Stored
		_, err := stranded.Propose(t.Context(), allocate(id))
		wantError(t, "Propose", err, shard.ErrOutcomeUnknown, shard.ErrNotLeader)
		if stranded.Progress().Stored > before {
			return stranded, others
		}
		g.connect()
	}
}

func TestReopenedReplicaShowsWhatWasCommittedAndNoMore(t *testing.T) {
	t.Parallel()
	stranded, others := startGroup(t).strand(t, "never-committed")
	committed := stranded.Local()
	stranded.stop()

	reopened, err := open(t, stranded.ID(), shard.Config{Dir: stranded.dir})
	must(t, err)
	if view := reopened.Local(); view.LeaseCount() != 1 || !sameState(t, view, committed) {
		t.Fatalf("without a leader it shows %d leases, want the committed one", view.LeaseCount())
	}

	// The next leader brings the replayed entries again, and replaces the last.
	leader, _ := others.grant(t, "later")
	append(others, reopened).connect()
	reopened.awaitState(leader.Local())
}

func TestSalvageHasTheWholeLogAndChangesNothing(t *testing.T) {
	t.Parallel()
	stranded, _ := startGroup(t).strand(t, "never-committed")
	last := stranded.Progress().Stored
	stranded.stop()
	logFile := func() string {
		data, err := os.ReadFile(filepath.Join(stranded.dir, "raft.db"))
		must(t, err)
		return string(data)
	}

	before := logFile()
	salvaged, err := shard.Salvage(stranded.dir)
	must(t, err)
	if leases := salvaged.State.LeaseCount(); leases != 2 || salvaged.Index != last || salvaged.Term == 0 {
		t.Errorf("got %d leases at index %d of term %d, want 2 at %d", leases, salvaged.Index, salvaged.Term, last)
	}
	if logFile() != before {
		t.Error("the log has changed")
	}
}

func TestSalvageOfAnEmptyReplicaLosesToAnyOther(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "shard")
	must(t, shard.CreateEmpty(empty))
	for dir, want := range map[string]uint64{empty: 0, create(t, solo): 1} {
		salvaged, err := shard.Salvage(dir)
		must(t, err)
		if salvaged.Index != want {
			t.Errorf("got the index %d, want %d", salvaged.Index, want)
		}
	}
}
