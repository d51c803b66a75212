package lease

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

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
	return rangeTableSince(meta, raftfsm.SetRanges{})
}

// rangeTableSince is RangeTable, but decodes only the ranges that have changed since an earlier table.
func rangeTableSince(meta *raftfsm.View, earlier raftfsm.SetRanges) raftfsm.SetRanges {
	table := raftfsm.SetRanges{Version: rangeKind.Version(meta), Ranges: make(map[string]api.PortList, len(earlier.Ranges)+1), Cooldowns: map[string]time.Duration{}}
	for record := range meta.Records(string(rangeKind), "") {
		ports, cooldown := earlier.Ranges[record.Name], earlier.Cooldowns[record.Name]
		if record.Version > earlier.Version {
			ports, cooldown = rangeKind.Get(meta, record.Name).Value.parse()
		}
		table.Ranges[record.Name] = ports
		if cooldown != 0 {
			table.Cooldowns[record.Name] = cooldown
		}
	}
	return table
}

func (s rangeSpec) parse() (api.PortList, time.Duration) {
	ports, err := api.ParsePortList(s.Ports)
	if err != nil {
		panic(fmt.Sprintf("lease: the stored range %q is not normalized: %v", s.Ports, err))
	}
	return ports, time.Duration(s.Cooldown)
}

// tableCache has the latest range table that this member knows. It is safe for concurrent use.
type tableCache struct {
	mu     sync.Mutex
	latest raftfsm.SetRanges
	// encoded is latest as a command, or nil until that is needed.
	encoded raftfsm.Command
}

// of returns the table of a view of the meta group, or a later one. Its maps must not be changed.
func (c *tableCache) of(meta *raftfsm.View) raftfsm.SetRanges {
	c.mu.Lock()
	defer c.mu.Unlock()
	if rangeKind.Version(meta) > c.latest.Version {
		c.latest, c.encoded = rangeTableSince(meta, c.latest), nil
	}
	return c.latest
}

// command returns the command that gives a shard a table or a later one, and the version that it gives.
func (c *tableCache) command(atLeast raftfsm.SetRanges) (raftfsm.Command, uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if atLeast.Version > c.latest.Version {
		c.latest, c.encoded = atLeast, nil
	}
	if c.encoded == nil {
		c.encoded = raftfsm.Encode(c.latest)
	}
	return c.encoded, c.latest.Version
}

// shardCopy lets this member send one table at a time to a shard. The changes
// that come meanwhile share the next one, as each table has all the ranges.
type shardCopy struct {
	turn *semaphore.Weighted
	// version is the last that the shard has taken from this member. Only the holder of turn uses it.
	version uint64
}

// copyTo returns once a shard has a table or a later one.
func (r *Ranges) copyTo(ctx context.Context, group cluster.Group, table raftfsm.SetRanges) error {
	copied := &r.copies[group]
	if err := copied.turn.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("%s has not taken an earlier change: %w", group, err)
	}
	defer copied.turn.Release(1)
	if copied.version >= table.Version {
		return nil
	}
	command, version := r.cache.command(table)
	if _, err := r.cluster.Propose(ctx, group, command); err != nil {
		return err
	}
	copied.version = version
	return nil
}

// publish returns once every shard has the meta group's ranges.
func (r *Ranges) publish(ctx context.Context) error {
	table, err := r.table.Ask(ctx, cluster.Meta, struct{}{})
	if err == nil {
		var copying errgroup.Group
		for _, group := range r.cluster.Shards() {
			copying.Go(func() error { return r.copyTo(ctx, group, table) })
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
	table := r.cache.of(r.cluster.LocalMeta())
	var copying errgroup.Group
	for _, group := range r.cluster.Shards() {
		copying.Go(func() error {
			version, err := r.copied.Ask(ctx, group, struct{}{})
			if err == nil && version < table.Version {
				err = r.copyTo(ctx, group, table)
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
