package clustering

import (
	"maps"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/backup"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

// salvage returns the command that saves from the directories of survivors. Its
// address, which it should not use, is the first one's.
func salvage(file string, survivors ...*portdtest.Member) []string {
	args := []string{"snapshot", "save", file, "--json", "--addr", survivors[0].Addr}
	for _, m := range survivors {
		args = append(args, "--data-dir", m.DataDir)
	}
	return args
}

func TestSalvageTakesEachShardFromTheSurvivorThatHasMost(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3)
	behind, current, promises := c[0], c[1], newLedger(t)
	promises.fill(c...)
	behind.Stop()
	promises.fill(c[1:]...) // with two left, each has every answered write
	wipe(t, c[2])

	file := backupPath(t)
	exits(t, portdtest.Run(t, salvage(file, behind, current)...), 1, current.DataDir, "in use by another process")
	wantAbsent(t, file)

	current.Kill()
	for _, survivors := range []portdtest.Cluster{{behind, current}, {current, behind}} {
		summary := decode[backup.Summary](t, exits(t, portdtest.Run(t, salvage(file, survivors...)...), 0))
		portdtest.Equal(t, "salvaged", summary.Salvaged, true)
		promises.audit(restore(t, file))
	}
}

func TestSalvageGivesUpAShardOnlyWhenTold(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 2, "--shards", "2", "--replicas", "1")
	promises := newLedger(t)
	promises.fill(c...)
	shards := awaitShape(t, c[0], spreadOver("a", "b")).Shards
	lost := slices.IndexFunc(shards, func(s api.Shard) bool { return s.Leader == "b" })
	c[0].Kill()
	wipe(t, c[1])

	file := backupPath(t)
	exits(t, portdtest.Run(t, salvage(file, c[0])...), 1, "none of the directories has shard-", "--allow-lost-shards")
	wantAbsent(t, file)
	summary := decode[backup.Summary](t, exits(t, portdtest.Run(t, append(salvage(file, c[0]), "--allow-lost-shards")...), 0))
	portdtest.Equal(t, "the lost shards", summary.LostShards, []int{lost})

	want := promises.promised()
	maps.DeleteFunc(want, func(_ string, lease api.Lease) bool { return shard.Of(lease.Node, len(shards)) == lost })
	portdtest.Equal(t, "the leases", leasesAt(t, restore(t, file), ""), want)
}

func TestSalvageRefusesDirectoriesThatAreNotOneClusters(t *testing.T) {
	t.Parallel()
	one, other, missing := portdtest.Serve(t), portdtest.Serve(t), portdtest.NewMember(t)
	one.Stop()
	other.Stop()
	file := backupPath(t)
	exits(t, portdtest.Run(t, salvage(file, one, other)...), 1, "different clusters")
	exits(t, portdtest.Run(t, salvage(file, one, missing)...), 1, missing.DataDir)
	wantAbsent(t, missing.DataDir)
	wantAbsent(t, file)
}
