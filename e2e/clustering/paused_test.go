package clustering

import (
	"maps"
	"slices"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

func TestMemberThatPausesIsNotReplaced(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3)
	impostor := joiner(t, "c", c[0])
	// A pause of ten seconds counts as death, and a start may take much of that.
	// So the impostor starts first, and is kept waiting by the member that it joins through.
	c[0].Freeze()
	impostor.Start()
	awaitObstacle(t, impostor, "no cluster yet")
	c[2].Freeze()
	c[0].Signal(syscall.SIGCONT)
	awaitObstacle(t, impostor, "does not answer; it is replaced once")
	c[2].Signal(syscall.SIGCONT)

	exits(t, impostor.Wait(), 1, "has a live member named c")
	verify(t, c[2])
}

// With one replica, the member that stood still is the leader when it goes on.
func TestForwardedWriteThatWasGivenUpIsDropped(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3, "--replicas", "1")
	shards := awaitShape(t, c[0], spreadOver("a", "b", "c")).Shards
	const node = "n1"
	leader := c.Named(shards[shard.Of(node, len(shards))].Leader)
	through := without(c, leader)[0]
	must(allocate(t, through, node, "before"))(t)

	leader.Freeze()
	portdtest.Fails(t, portdtest.ErrorOf(through.Allocate(node, "given-up", api.Port{})), api.ErrOutcomeUnknown)
	// This takes seconds, in which the member goes on standing still.
	portdtest.Fails(t, portdtest.ErrorOf(through.Leases("node="+node)), api.ErrUnavailable)
	leader.Signal(syscall.SIGCONT)

	must(allocate(t, through, node, "after"))(t)
	portdtest.Equal(t, "the leases", slices.Sorted(maps.Keys(leasesAt(t, through, ""))), []string{"after", "before"})
}
