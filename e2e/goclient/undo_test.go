package goclient

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// Otherwise a free that is meant to undo such a call could come first, and its lease would leak.
func TestACallThatGaveUpInAnElectionIsNotAppliedWithItsBatch(t *testing.T) {
	t.Parallel()
	members := portdtest.ServeCluster(t, 3, "--shards", "1")
	survivor, others := members[0], members[1:]
	c := newClient(t, "", survivor)
	c.awaitBatches("n1")
	for _, m := range others {
		m.Kill()
	}
	// A write that was in a leader's queue may still be applied, so wait until the member holds writes back.
	portdtest.Eventually(t, func() error {
		if leader := leadersOf(t, survivor)[0]; leader != "" {
			return fmt.Errorf("%s still leads", leader)
		}
		return nil
	})

	var patient errgroup.Group
	var impatient sync.WaitGroup
	for range crowd {
		patient.Go(func() error { return portdtest.ErrorOf(c.Allocate(t.Context(), c.onePort("patient"))) })
		impatient.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			portdtest.Fails(t, portdtest.ErrorOf(c.Allocate(ctx, c.onePort("impatient"))), context.DeadlineExceeded)
		})
	}
	impatient.Wait()
	others[0].Start()
	portdtest.NoError(t, patient.Wait())

	held := map[string]int{}
	for lease, err := range c.Leases(t.Context(), api.LeaseFilter{}) {
		portdtest.NoError(t, err)
		held[lease.Node]++
	}
	portdtest.Equal(t, "the leases by node", held, map[string]int{"patient": crowd})
}
