package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func swap(t *testing.T, a, b string) {
	t.Helper()
	portdtest.NoError(t, errors.Join(os.Rename(a, a+".aside"), os.Rename(b, a), os.Rename(a+".aside", b)))
}

// The released version did not label its directories, so those are told apart by what they hold.
func TestMisplacedDirectoryStopsTheStart(t *testing.T) {
	t.Parallel()
	for version, program := range map[string]func(testing.TB) string{"present": portdtest.Binary, "released": portdtest.Released} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			var members [2]*portdtest.Member
			for i := range members {
				members[i] = portdtest.NewMember(t)
				members[i].Program = program(t)
				members[i].Restart()
				must(members[i].Allocate(nodeOn(0), "held", dynamic))(t)
				members[i].Stop()
				members[i].Program = ""
			}
			m := members[0]
			dirOf := func(m *portdtest.Member, group string) string { return filepath.Join(m.DataDir, "state", group) }

			for _, pair := range [][2]string{
				{dirOf(m, "shard-0"), dirOf(m, "shard-1")}, // of which one is empty
				{dirOf(m, "meta"), dirOf(m, "shard-2")},
				{dirOf(m, "shard-0"), dirOf(members[1], "shard-0")},
				{dirOf(m, "meta"), dirOf(members[1], "meta")},
			} {
				swap(t, pair[0], pair[1])
				says := []string{dirOf(m, ""), "belongs to another shard, member or cluster"}
				failsToStart(t, m, says...)
				contains(t, portdtest.Run(t, "snapshot", "save", "backup", "--data-dir", m.DataDir).Stderr, says...)
				swap(t, pair[0], pair[1])
			}

			m.Restart()
			equal(t, "the leases", keysOf(must(m.Leases(""))(t)), []string{nodeOn(0) + " held"})
			m.Stop()
			swap(t, dirOf(m, "shard-2"), dirOf(m, "shard-3")) // both empty, and labelled by now
			failsToStart(t, m, dirOf(m, "shard-2"), `says "shard-3 of cluster`)
		})
	}
}
