package lease

import (
	"context"
	"strconv"

	"golang.org/x/sync/semaphore"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

const rangeKind object.Kind[rangeSpec] = "range"

// rangeSpec is what the meta group stores of a range.
type rangeSpec struct {
	Ports    string       `json:"ports"`
	Cooldown api.Duration `json:"cooldown,omitzero"`
}

func specOf(r api.Range) rangeSpec { return rangeSpec{Ports: r.Ports, Cooldown: r.Cooldown} }

func showRange(stored object.Stored[rangeSpec]) api.Range {
	return api.Range{Name: stored.Name, Ports: stored.Value.Ports, Cooldown: stored.Value.Cooldown, Version: strconv.FormatUint(stored.Version, 10)}
}

var announceRange = object.AnnounceAs(func(stored object.Stored[rangeSpec]) api.Object { return new(showRange(stored)) })

// Ranges keeps the ranges in the meta group, and a copy in each shard's log,
// so that apply never looks outside its own group. Names passed to its methods
// must be normalized.
type Ranges struct {
	cluster *cluster.Cluster
	store   *object.Store[rangeSpec]
	cache   *tableCache
	copies  []shardCopy // by shard
	table   cluster.Query[struct{}, raftfsm.SetRanges]
	copied  cluster.Query[struct{}, uint64]
}

// NewRanges returns the ranges of a cluster.
func NewRanges(c *cluster.Cluster) *Ranges {
	cache := new(tableCache)
	copies := make([]shardCopy, len(c.Shards()))
	for i := range copies {
		copies[i].turn = semaphore.NewWeighted(1)
	}
	return &Ranges{
		copies:  copies,
		cache:   cache,
		cluster: c,
		store:   object.NewStore(c, rangeKind).Announcing(announceRange),
		table:   cluster.NewQuery(c, "range.table", func(meta *raftfsm.View, _ struct{}) raftfsm.SetRanges { return cache.of(meta) }),
		copied:  cluster.NewQuery(c, "range.copied", func(view *raftfsm.View, _ struct{}) uint64 { return view.RangesVersion() }),
	}
}

// Subject returns what to watch for a range, or with "" for the list.
func (r *Ranges) Subject(name string) cluster.Subject { return r.store.Subject(name) }

// Get returns a range.
func (r *Ranges) Get(ctx context.Context, name string) (api.Range, error) {
	stored, err := r.store.Get(ctx, name)
	if err == nil && !stored.Exists() {
		err = noSuchRange(name)
	}
	return showRange(stored), err
}

func noSuchRange(name string) error {
	return api.Errorf(api.ErrNotFound, "there is no range %q; create it with PUT /v1/ranges/%s", name, name)
}

// List returns a page of the ranges.
func (r *Ranges) List(ctx context.Context, page api.Page) (api.List[api.Range], error) {
	stored, err := r.store.List(ctx, page)
	return cluster.MapList(stored, showRange), err
}

// Put creates or replaces a range.
func (r *Ranges) Put(ctx context.Context, wanted api.Range) (api.Range, error) {
	if err := wanted.Normalize(); err != nil {
		return api.Range{}, err
	}
	return r.update(ctx, wanted.Name, func(present object.Stored[rangeSpec]) (rangeSpec, error) {
		if present.Exists() {
			return specOf(wanted), nil
		}
		return specOf(wanted), r.checkRoom(ctx)
	})
}

// Patch replaces a range with what merge makes of it.
func (r *Ranges) Patch(ctx context.Context, name string, merge func(api.Range) (api.Range, error)) (api.Range, error) {
	return r.update(ctx, name, func(present object.Stored[rangeSpec]) (rangeSpec, error) {
		if !present.Exists() {
			return rangeSpec{}, noSuchRange(name)
		}
		merged, err := merge(showRange(present))
		if err == nil {
			err = merged.Normalize()
		}
		return specOf(merged), err
	})
}

// Delete removes a range. Its held ports stay held. A range has no uid, so a
// request that gives one deletes nothing.
func (r *Ranges) Delete(ctx context.Context, name string, options api.DeleteOptions) (api.DeleteResponse, error) {
	deleted, err := r.store.Delete(ctx, name, func(rangeSpec) bool { return options.UID == "" })
	if err != nil {
		return api.DeleteResponse{}, err
	}
	return api.DeleteResponse{Deleted: deleted}, r.publish(ctx)
}

// update publishes even when nothing changed: the request may be the repeat of
// one that was stored and then cut off.
func (r *Ranges) update(ctx context.Context, name string, change func(object.Stored[rangeSpec]) (rangeSpec, error)) (api.Range, error) {
	stored, err := r.store.Update(ctx, name, change)
	if err != nil {
		return api.Range{}, err
	}
	return showRange(stored), r.publish(ctx)
}

func (r *Ranges) checkRoom(ctx context.Context) error {
	table, err := r.table.Ask(ctx, cluster.Meta, struct{}{})
	if err == nil && len(table.Ranges) >= api.MaxRanges {
		return api.Errorf(api.ErrConflict, "the cluster has %d ranges, which is the limit; delete one first", len(table.Ranges))
	}
	return err
}
