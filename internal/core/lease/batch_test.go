package lease

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/internal/portdtest"
)

// batchOnEveryShard sends an allocate to each shard, in shard order. Its
// deadline is what ends the wait for a leader.
func batchOnEveryShard(t *testing.T, c *cluster.Cluster) (api.BatchResponse, error) {
	t.Helper()
	var request api.BatchRequest
	for _, group := range c.Shards() {
		request.Ops = append(request.Ops, api.BatchOp{Allocate: &api.AllocateRequest{Node: nodeOn(c, group), ID: "a", Ports: []api.Port{{}}}})
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	return NewLeases(c, team.New(c)).Batch(ctx, &request, func(string) error { return nil })
}

func TestBatchIsRefusedWholeWhenEveryShardRefuses(t *testing.T) {
	t.Parallel()
	if _, err := batchOnEveryShard(t, openCluster(t, 0, 1)); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got the error %v, want %s", err, api.ErrUnavailable)
	}
}

func TestBatchIsAnsweredWhenOneShardApplies(t *testing.T) {
	t.Parallel()
	c := openCluster(t, 1)
	portdtest.Eventually(t, func() error {
		answer, err := batchOnEveryShard(t, c)
		if err != nil || answer.Results[0].Lease == nil {
			return fmt.Errorf("got %+v and the error %w, want a lease from the shard that has a leader", answer, err)
		}
		if got := answer.Results[1].Error; got == nil || got.Code != api.ErrUnavailable {
			t.Errorf("the leaderless shard's op got %v, want %s", got, api.ErrUnavailable)
		}
		return nil
	})
}

func TestRefusalOfAllPromisesThatNothingApplied(t *testing.T) {
	for _, test := range []struct {
		a, b    error
		refused bool
	}{
		{api.ErrOverloaded, api.ErrOverloaded, true},
		{api.ErrOverloaded, api.ErrUnavailable, true},
		{api.ErrOverloaded, nil, false},
		{api.ErrUnavailable, api.ErrOutcomeUnknown, false},
	} {
		err := refusalOfAll(map[cluster.Group]*shardBatch{0: {err: test.a}, 1: {err: test.b}})
		if (err != nil) != test.refused {
			t.Errorf("after %v and %v the batch's error is %v; want one: %t", test.a, test.b, err, test.refused)
		}
	}
}
