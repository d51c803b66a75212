package lease

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

// reconcileTimeout bounds one attempt to bring the shards up to date.
const reconcileTimeout = 5 * time.Second

// FirstRanges returns the writes that give the meta group of a new cluster the
// built-in ranges, overlaid by the given normalized ones.
func FirstRanges(given []api.Range) raftfsm.Txn {
	specs := map[string]rangeSpec{
		api.DefaultRange:  {Ports: "7000-8000"},
		api.ServicesRange: {Ports: "30000-32767"},
	}
	for _, r := range given {
		specs[r.Name] = specOf(r)
	}
	var txn raftfsm.Txn
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		txn = append(txn, rangeKind.Put(object.Stored[rangeSpec]{Name: name, Value: specs[name]}))
	}
	return txn
}

// RangeTable returns the command that gives a shard the meta group's ranges.
func RangeTable(meta *raftfsm.View) raftfsm.SetRanges {
	table := raftfsm.SetRanges{Version: rangeKind.Version(meta), Ranges: map[string]api.PortList{}, Cooldowns: map[string]time.Duration{}}
	for stored := range rangeKind.All(meta) {
		ports, err := api.ParsePortList(stored.Value.Ports)
		if err != nil {
			panic(fmt.Sprintf("lease: the stored range %q is not normalized: %v", stored.Name, err))
		}
		table.Ranges[stored.Name], table.Cooldowns[stored.Name] = ports, time.Duration(stored.Value.Cooldown)
	}
	return table
}

// publish returns once every shard has the meta group's ranges.
func (r *Ranges) publish(ctx context.Context) error {
	table, err := r.table.Ask(ctx, cluster.Meta, struct{}{})
	if err == nil {
		var copying errgroup.Group
		for _, group := range r.cluster.Shards() {
			copying.Go(func() error {
				_, err := r.cluster.Propose(ctx, group, table)
				return err
			})
		}
		err = copying.Wait()
	}
	if err != nil {
		return api.Errorf(api.ErrOutcomeUnknown, "the change is stored, but not every shard has it yet; repeat the request until it is answered (%v)", err)
	}
	return nil
}

// Reconcile copies the ranges to any shard that lacks them, whenever this member
// leads the meta group, until ctx ends. It finishes what a crash in the middle
// of a change left undone.
func (r *Ranges) Reconcile(ctx context.Context, log *slog.Logger) error {
	var controller *object.Controller
	controller = object.NewController(r.cluster, cluster.Meta, "ranges", log, func(ctx context.Context) (object.Pass, error) {
		changed := controller.Follow(ctx, r.Subject("").Topic)
		return func(ctx context.Context) (bool, error) {
			changed.Take()
			return false, r.copyToStaleShards(ctx)
		}, nil
	})
	return controller.Run(ctx)
}

func (r *Ranges) copyToStaleShards(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	table := RangeTable(r.cluster.LocalMeta())
	var copying errgroup.Group
	for _, group := range r.cluster.Shards() {
		copying.Go(func() error {
			version, err := r.copied.Ask(ctx, group, struct{}{})
			if err == nil && version < table.Version {
				_, err = r.cluster.Propose(ctx, group, table)
			}
			return err
		})
	}
	return copying.Wait()
}

// AddMissing creates those of the given normalized ranges that do not exist.
// One that exists stays as it is, since somebody may have changed it on purpose.
func (r *Ranges) AddMissing(ctx context.Context, given []api.Range, log *slog.Logger) error {
	for _, wanted := range given {
		kept, err := r.update(ctx, wanted.Name, func(present object.Stored[rangeSpec]) (rangeSpec, error) {
			if present.Exists() {
				return present.Value, nil
			}
			return specOf(wanted), r.checkRoom(ctx)
		})
		if err != nil {
			return fmt.Errorf("add the range %s: %w", wanted.Name, err)
		}
		if kept.Ports != wanted.Ports {
			log.Warn("the stored range differs from --range and is kept; change it with PUT /v1/ranges/"+kept.Name,
				"range", kept.Name, "stored", kept.Ports, "flag", wanted.Ports)
		}
	}
	return nil
}
