package clustering

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// awaitOnlyOwnFiles waits until each member has the files of its shards and no others.
func awaitOnlyOwnFiles(t *testing.T, c portdtest.Cluster, described api.Cluster) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		for i, m := range c {
			for _, s := range described.Shards {
				_, err := os.Stat(filepath.Join(m.DataDir, "state", fmt.Sprint("shard-", s.ID)))
				if holds := slices.Contains(s.Replicas, portdtest.NameOf(i)); holds != (err == nil) {
					return fmt.Errorf("the files of %s do not go with %+v", portdtest.NameOf(i), s)
				}
			}
		}
		return nil
	})
}

func TestGrowingAndShrinkingUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	c := portdtest.Cluster{portdtest.Serve(t, "--name", "a")}
	names, promises := []string{"a", "b", "c", "d", "e"}, newLedger(t)
	for _, size := range []int{3, 5} {
		promises.during(c, func() {
			c = grow(t, c, size)
			awaitShape(t, c[0], spreadOver(names[:size]...))
		})
		promises.audit(c...)
	}

	// With twelve replicas on five members, each serves a shard that it lacks.
	awaitOnlyOwnFiles(t, c, awaitShape(t, c[0], spreadOver(names...)))
	promises.fill(c...)
	promises.audit(c...)
	for _, m := range c {
		portdtest.Equal(t, "the stale leases", leasesAt(t, m, "stale=true"), promises.promised())
	}

	// The oldest goes first, so the last one left has only what it was sent.
	for ; len(c) > 1; c, names = c[1:], names[1:] {
		promises.during(c[1:], func() {
			remove(t, c[1], names[0])
			exits(t, c[0].Wait(), 0, "removed from its cluster")
			awaitShape(t, c[1], spreadOver(names[1:]...))
		})
		promises.audit(c[1])
	}
	c[0].Kill()
	c[0].Restart()
	promises.audit(c[0])
}

func TestDeadMemberIsRemovedAndANewcomerFillsItsPlace(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3)
	a, dead, promises := c[0], c[2], newLedger(t)
	promises.fill(c...)
	dead.Kill()

	_, err := portdtest.Persist(func() (api.DeleteResponse, error) { return tryRemove(a, "b") })
	portdtest.Fails(t, err, api.ErrConflict, "without b", "no live majority")
	promises.during(c[:2], func() { remove(t, a, "c") })
	awaitShape(t, a, spreadOver("a", "b"))

	dead.Start()
	exits(t, dead.Wait(), 1, "removed from its cluster", "empty "+dead.DataDir)

	wipe(t, dead)
	dead.Restart()
	awaitShape(t, a, spreadOver("a", "b", "c"))
	promises.audit(c...)
}

func TestLastMemberAndItsNameAreKept(t *testing.T) {
	t.Parallel()
	only := portdtest.Serve(t, "--name", "a")
	portdtest.Fails(t, portdtest.ErrorOf(tryRemove(only, "a")), api.ErrConflict, "a is the last member")
	portdtest.Equal(t, "the removal of a stranger", must(tryRemove(only, "nobody"))(t).Deleted, false)

	namesake := joiner(t, "a", only)
	namesake.Start()
	exits(t, namesake.Wait(), 1, "a live member named a, at "+only.PeerAddr(), "--name")
	portdtest.Equal(t, "the address of a", awaitShape(t, only, spreadOver("a")).Members[0].Address, only.Addr)
}

func TestMemberRemovesItselfAndStaysOut(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 2, "--shards", "1")
	leaver := c[0]
	portdtest.Eventually(t, func() error {
		if _, err := tryRemove(leaver, "a"); !leaver.Exited() {
			return err
		}
		return nil
	})
	exits(t, leaver.Wait(), 0)

	leaver.Start()
	exits(t, leaver.Wait(), 1, "removed from its cluster")
	awaitShape(t, c[1], spreadOver("b"))
}
