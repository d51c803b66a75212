package shard_test

import (
	"context"
	"testing"

	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/shard"
)

func TestEveryReplicaKeepsItsStateAtACheckpoint(t *testing.T) {
	t.Parallel()
	g := startGroup(t)
	first, _ := g.grant(t, "before")
	for _, r := range g {
		r.awaitState(first.Local()) // or it might skip the checkpoint by way of a snapshot
	}
	var index uint64
	eventually(t, "a leader commits a checkpoint", func() bool {
		leader, _ := g.grant(t, "before")
		var err error
		index, err = leader.Checkpoint(t.Context())
		return err == nil
	})
	leader, _ := g.grant(t, "after")

	for _, r := range g {
		r.awaitState(leader.Local())
		view, err := r.ViewAt(t.Context(), index)
		must(t, err)
		if got := view.LeaseCount(); got != 1 {
			t.Errorf("%s has %d leases at the checkpoint, want 1", r.ID(), got)
		}
	}
}

func TestViewAtWaitsOnlyForWhatCanCome(t *testing.T) {
	config := shard.Config{Dir: create(t, solo)}
	r := lead(t, config)
	index, err := r.Checkpoint(t.Context())
	must(t, err)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = r.ViewAt(ended, index+1)
	wantError(t, "a later index", err, context.Canceled)
	_, err = r.reopen(config).ViewAt(t.Context(), index)
	portdtest.Fails(t, err, nil, "does not have that checkpoint")
}
