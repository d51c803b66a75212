package clustering

import (
	"errors"
	"sync"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestMinorityGrantsNothingButReadsStale(t *testing.T) {
	t.Parallel()
	c := portdtest.ServeCluster(t, 3)
	lone, promises := c[0], newLedger(t)
	promises.fill(c...)
	promises.audit(lone) // after which every replica has applied everything
	c[1].Kill()
	c[2].Kill()

	// Each of these waits out its deadline, so they go together.
	var writeErr, readErr error
	var asking sync.WaitGroup
	asking.Go(func() { _, writeErr = lone.Allocate("n1", "in-the-minority", api.Port{}) })
	asking.Go(func() { _, readErr = lone.Leases("") })
	defer asking.Wait()

	awaitObstacle(t, lone, "shard-3 has no leader")
	portdtest.Equal(t, "the stale leases", leasesAt(t, lone, "stale=true"), promises.promised())
	for _, m := range describe(t, lone).Members {
		portdtest.Equal(t, m.Name+" is alive", m.Alive, m.Name == "a")
	}
	asking.Wait()
	portdtest.Fails(t, readErr, api.ErrUnavailable)
	if !portdtest.Unanswered(writeErr) {
		t.Fatalf("an allocate got the error %v, want 503 or 504", writeErr)
	}

	lone.Stop()
	lone.Start()
	awaitObstacle(t, lone, "no leader")
	portdtest.Equal(t, "the stale leases after a restart", leasesAt(t, lone, "stale=true"), promises.promised())

	c[1:].Start()
	if errors.Is(writeErr, api.ErrOutcomeUnknown) {
		must(portdtest.Persist(func() (bool, error) { return lone.Free("n1", "in-the-minority") }))(t)
	}
	promises.audit(c...)
}
