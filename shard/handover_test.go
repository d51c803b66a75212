package shard_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/portd/portd/shard"
)

// handOverUnderLoad returns how many writes were left in doubt by a handover
// that worked, and whether it did.
func (g group) handOverUnderLoad(t *testing.T) (inDoubt int64, worked bool) {
	leader, followers := g.grant(t, "first")
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	var answered, unknown atomic.Int64
	for writer := range 4 {
		writers.Go(func() {
			for id := fmt.Sprint("writer-", writer); ctx.Err() == nil; answered.Add(1) {
				if _, err := leader.Propose(t.Context(), allocate(id), free(id)); errors.Is(err, shard.ErrOutcomeUnknown) {
					unknown.Add(1)
				}
			}
		})
	}
	eventually(t, "the writers are under way", func() bool { return answered.Load() > 20 })
	err := leader.HandOver(followers[0].ID())
	stop()
	writers.Wait()
	heir, _ := g.grant(t, "first")
	return unknown.Load(), err == nil && heir == followers[0]
}

// A chance election may spoil a try, so this wants a run of clean ones.
func TestHandOverLeavesNoWriteInDoubt(t *testing.T) {
	t.Parallel()
	g := startGroup(t)
	for clean, tries := 0, 0; clean < 5; tries++ {
		if tries == 50 {
			t.Fatal("handovers keep failing, or leaving writes in doubt")
		}
		if inDoubt, worked := g.handOverUnderLoad(t); worked && inDoubt == 0 {
			clean++
		} else {
			clean = 0
		}
	}
}

func TestOnlyALeaderHandsOver(t *testing.T) {
	lone, err := open(t, "a", shard.Config{Dir: create(t, "a", "b")})
	must(t, err)
	wantError(t, "HandOver", lone.HandOver("b"), shard.ErrNotLeader)
}
