package clustering

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestRollingRestartFailsNoRequest(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3)
	promises := newLedger(t)
	restart := func(m *portdtest.Member) []error {
		awaitShape(t, m, spreadOver("a", "b", "c"), evenlyLed) // so it has a shard to hand over
		return promises.during(without(c, m), func() {
			m.Stop()
			m.Restart()
		})
	}
	// A stall may spoil a try. To stop without a handover spoils nearly all, and makes the others call an election.
	const tries, triesWithElection = 15, 5
	for _, m := range c {
		others := without(c, m)
		elections := func() int { return strings.Count(others[0].Log()+others[1].Log(), "called an election") }
		for try, withElection := 1, 0; ; try++ {
			before := elections()
			setbacks := restart(m)
			if len(setbacks) == 0 {
				break
			}
			t.Logf("requests failed while %s restarted: %v", m.Addr, setbacks)
			if elections() > before {
				withElection++
			}
			if try == tries || withElection == triesWithElection {
				t.Fatalf("none of %d restarts went unnoticed", try)
			}
		}
	}
	promises.audit(c...)
}

func TestAllMembersMoveAtOnce(t *testing.T) {
	t.Parallel()
	old, moved := portdtest.ServeCluster(t, 3), portdtest.NewCluster(t, 3)
	promises := newLedger(t)
	promises.fill(old...)
	for i, m := range old {
		m.Kill()
		moved[i].DataDir = m.DataDir
	}
	moved.Start()

	for i, m := range awaitShape(t, moved[0], spreadOver("a", "b", "c")).Members {
		portdtest.Equal(t, "the addresses of "+m.Name, []string{m.Address, m.PeerAddress}, []string{moved[i].Addr, moved[i].PeerAddr()})
	}
	promises.fill(moved...)
	promises.audit(moved...)
}

// largeSnapshots returns the TERM-INDEX of each snapshot of shard 0 that holds a mebibyte.
func largeSnapshots(t *testing.T, members ...*portdtest.Member) (positions []string) {
	t.Helper()
	for _, m := range members {
		for _, dir := range must(filepath.Glob(filepath.Join(m.DataDir, "state", "shard-0", "snapshots", "*[0-9]")))(t) {
			if info, err := os.Stat(filepath.Join(dir, "state.bin")); err == nil && info.Size() > 1<<20 {
				name := filepath.Base(dir)
				positions = append(positions, name[:strings.LastIndex(name, "-")])
			}
		}
	}
	return positions
}

func TestWipedMemberCatchesUpFromASnapshot(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3, "--shards", "1")
	survivors, wiped := c[:2], c[2]
	wipe(t, wiped)

	padding := api.Labels{"padding": strings.Repeat("x", 4000)}
	for round := 0; len(largeSnapshots(t, survivors...)) < len(survivors); round++ {
		ops := make([]api.BatchOp, 50)
		for i := range ops {
			ops[i].Allocate = &api.AllocateRequest{Node: fmt.Sprint("n", round), ID: fmt.Sprint(round, "-", i), Ports: []api.Port{{}}, Labels: padding}
		}
		must(portdtest.Persist(func() ([]api.BatchResult, error) { return c[0].Batch(ops...) }))(t)
		if round == 200 {
			t.Fatal("40 MB of log has brought no snapshot")
		}
	}
	last := must(allocate(t, c[0], "late", "after-the-snapshot"))(t)

	wiped.Restart()
	awaitShape(t, wiped, spreadOver("a", "b", "c"))
	verify(t, wiped)
	if own, sent := largeSnapshots(t, wiped), largeSnapshots(t, survivors...); len(own) != 1 || !slices.Contains(sent, own[0]) {
		t.Errorf("it has the snapshots %v, want one of the others' %v", own, sent)
	}

	// Only with a vote in every group can it stand in for another.
	c[0].Kill()
	wiped.WaitReady()
	portdtest.Equal(t, "the last lease", must(allocate(t, wiped, "late", last.ID))(t), last)
}
