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
	"github.com/portd/portd/internal/cluster"
	"github.com/portd/portd/internal/object"
	"github.com/portd/portd/raftfsm"
)

// mendInterval is how long a shard may keep old ranges after a change that was
// stored but never answered.
const mendInterval = 500 * time.Millisecond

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
	table := raftfsm.SetRanges{Version: rangeKind.Version(meta), Ranges: map[string]api.PortList{}}
	for stored := range rangeKind.All(meta) {
		ports, err := api.ParsePortList(stored.Value.Ports)
		if err != nil {
			panic(fmt.Sprintf("lease: the stored range %q is not normalized: %v", stored.Name, err))
		}
		table.Ranges[stored.Name] = ports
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

// Mend keeps the copies of the shards that this member leads up to date, until
// ctx ends. It finishes what a crash in the middle of a change left undone.
func (r *Ranges) Mend(ctx context.Context) error {
	ticks := time.Tick(mendInterval)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		meta := r.cluster.LocalMeta()
		for group, view := range r.cluster.LedShards() {
			if view.RangesVersion() < rangeKind.Version(meta) {
				attempt, cancel := context.WithTimeout(ctx, mendInterval)
				_, _ = r.cluster.Propose(attempt, group, RangeTable(meta)) // the next tick sees a failure
				cancel()
			}
		}
	}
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
