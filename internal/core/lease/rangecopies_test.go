package lease

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/portdtest"
)

func TestReconcileFinishesAChangeThatReachedOnlyMeta(t *testing.T) {
	t.Parallel()
	c := openCluster(t)
	ranges, leases := NewRanges(c), NewLeases(c)
	portdtest.Must(ranges.store.Update(t.Context(), "voice", func(object.Stored[rangeSpec]) (rangeSpec, error) {
		return rangeSpec{Ports: "5000"}, nil
	}))(t)
	pick := func(node string) error {
		_, err := leases.Allocate(t.Context(), &api.AllocateRequest{Node: node, ID: "a", Ports: []api.Port{{Range: "voice"}}})
		return err
	}
	for _, group := range c.Shards() {
		if err := pick(nodeOn(c, group)); !errors.Is(err, api.ErrInvalid) {
			t.Fatalf("before Reconcile, %s answers %v; want it not to know the range", group, err)
		}
	}

	ctx, stop := context.WithCancel(t.Context())
	var mending sync.WaitGroup
	defer mending.Wait()
	defer stop()
	mending.Go(func() {
		if err := ranges.Reconcile(ctx, slog.New(slog.DiscardHandler)); err != nil {
			t.Error(err)
		}
	})
	for _, group := range c.Shards() {
		portdtest.Eventually(t, func() error { return pick(nodeOn(c, group)) })
	}
}
