package clustering

import (
	"slices"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// An operator who replaces members one by one goes on as soon as /readyz lets them.
func TestReadyReplacementStandsInForTheNextMember(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3)
	lease := must(allocate(t, c[0], "n1", "kept"))(t)
	for _, m := range c {
		wipe(t, m)
		m.Restart()
	}
	portdtest.Equal(t, "the leases", leasesAt(t, c[0], ""), map[string]api.Lease{"kept": lease})
}

func TestMemberWhoseDataIsNeededIsNotReplaced(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3, "--replicas", "1")
	c[2].Kill()

	impostor := joiner(t, "c", c[0])
	impostor.Start()
	awaitObstacle(t, impostor, "cannot be replaced while a shard has no quorum")
	impostor.Kill()

	c[2].Restart()
	verify(t, c[0])
}

func TestJoinersThatNeverArrivedCanBeRemoved(t *testing.T) {
	t.Parallel()
	founder := portdtest.Serve(t, "--name", "a")
	for _, name := range []string{"b", "c"} {
		m := joiner(t, name, founder)
		m.Flags = slices.Concat(m.Flags, []string{"--peer-advertise", portdtest.Loopback(portdtest.ReservePort(t))})
		m.Start()
		m.WaitLog("msg=serving")
		m.Kill()
	}
	remove(t, founder, "b")
	remove(t, founder, "c")
	awaitShape(t, founder, spreadOver("a"))
}
