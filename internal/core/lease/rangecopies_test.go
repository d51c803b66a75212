package lease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

func TestReconcileFinishesAChangeThatReachedOnlyMeta(t *testing.T) {
	t.Parallel()
	c := openCluster(t)
	ranges, leases := NewRanges(c), NewLeases(c, team.New(c))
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

func TestTheCachedTableFollowsEveryChange(t *testing.T) {
	var meta raftfsm.FSM
	var cache tableCache
	write := func(name string, spec *rangeSpec) {
		stored := rangeKind.Get(meta.View(), name)
		change := rangeKind.Remove(stored)
		if spec != nil {
			stored.Value = *spec
			change = rangeKind.Put(stored)
		}
		meta.Execute(time.Time{}, raftfsm.Txn{change})
	}
	write("a", &rangeSpec{Ports: "1", Cooldown: api.Duration(time.Second)})
	write("b", &rangeSpec{Ports: "2", Cooldown: api.Duration(time.Second)})
	write("c", &rangeSpec{Ports: "3"})
	first := meta.View()
	cache.of(first)
	write("b", &rangeSpec{Ports: "4"})
	write("c", nil)

	want := raftfsm.SetRanges{
		Version:   5,
		Ranges:    map[string]api.PortList{"a": {{First: 1, Last: 1}}, "b": {{First: 4, Last: 4}}},
		Cooldowns: map[string]time.Duration{"a": time.Second},
	}
	portdtest.Equal(t, "the table", cache.of(meta.View()), want)
	portdtest.Equal(t, "the table for a view that is behind", cache.of(first), want)
}

func TestEveryShardHasARangeOnceItsPutAnswers(t *testing.T) {
	t.Parallel()
	c := openCluster(t)
	ranges, leases := NewRanges(c), NewLeases(c, team.New(c))
	var writers errgroup.Group
	for i := range 32 {
		writers.Go(func() error {
			name := fmt.Sprint("r", i)
			_, err := ranges.Put(t.Context(), api.Range{Name: name, Ports: fmt.Sprint(5000 + i)})
			for _, group := range c.Shards() {
				if err == nil {
					_, err = leases.Allocate(t.Context(), &api.AllocateRequest{Node: nodeOn(c, group), ID: name, Ports: []api.Port{{Range: name}}})
				}
			}
			return err
		})
	}
	portdtest.NoError(t, writers.Wait())
}
