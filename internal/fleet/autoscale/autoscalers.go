package autoscale

import (
	"context"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/autoscale/schedule"
	"github.com/portd/portd/internal/fleet/serverset"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// Config has the dependencies of [Autoscalers].
type Config struct {
	Cluster *cluster.Cluster
	Sets    *serverset.Sets
	// WebhookAllow are the only HOST:PORT addresses that this member calls.
	WebhookAllow []string
	Log          *slog.Logger
}

// Autoscalers reads, changes and runs autoscalers. Names passed to its methods must be normalized.
type Autoscalers struct {
	cluster *cluster.Cluster
	sets    *serverset.Sets
	store   *object.Store[record]
	trigger cluster.Task[string, struct{}]
	shards  []*shardWorkers // one for each shard
	metrics *metrics
}

// New returns the autoscalers of a cluster. They run at members that call [Autoscalers.Run].
func New(config Config) *Autoscalers {
	c := config.Cluster
	a := &Autoscalers{cluster: c, sets: config.Sets, store: object.NewShardedStore(c, kind).Announcing(announce), metrics: newMetrics()}
	deps := &dependencies{
		sets: config.Sets, read: a.store.Get, write: a.write, metrics: a.metrics, log: config.Log,
		ask: webhooks{allowed: config.WebhookAllow, timeout: webhookTimeout}.ask,
	}
	for _, group := range c.Shards() {
		a.shards = append(a.shards, newShardWorkers(c, group, deps))
	}
	a.trigger = cluster.NewTask(c, "autoscaler.poke", func(_ context.Context, replica *shard.Shard, name string) (struct{}, error) {
		_, err := replica.Term()
		if err == nil {
			a.shards[c.ShardOf(name)].trigger(name)
		}
		return struct{}{}, err
	})
	return a
}

// Run runs the autoscalers of the shards that this member leads, until ctx ends.
func (a *Autoscalers) Run(ctx context.Context) error {
	var running errgroup.Group
	for _, workers := range a.shards {
		running.Go(func() error { return workers.run(ctx) })
	}
	return running.Wait()
}

func (a *Autoscalers) write(ctx context.Context, write raftfsm.Write) (bool, error) {
	results, err := a.cluster.Propose(ctx, a.store.GroupOf(write.Name), raftfsm.Txn{write})
	return err == nil && results[0].Changed, err
}

// Subject returns what to watch for an autoscaler, or with "" for the list.
func (a *Autoscalers) Subject(name string) cluster.Subject { return a.store.Subject(name) }

// Get returns an autoscaler.
func (a *Autoscalers) Get(ctx context.Context, name string) (api.Autoscaler, error) {
	stored, err := a.store.Get(ctx, name)
	if err == nil && !stored.Exists() {
		err = noSuchAutoscaler(name)
	}
	return show(stored), err
}

func noSuchAutoscaler(name string) error {
	return api.Errorf(api.ErrNotFound, "there is no autoscaler %q; create it with PUT /v1/autoscalers/%s", name, name)
}

// List returns a page of the autoscalers.
func (a *Autoscalers) List(ctx context.Context, page api.Page) (api.List[api.Autoscaler], error) {
	stored, err := a.store.List(ctx, page)
	return cluster.MapList(stored, show), err
}

// Put creates or replaces an autoscaler, and has it run. It keeps its uid, status and events.
func (a *Autoscalers) Put(ctx context.Context, wanted api.Autoscaler) (api.Autoscaler, error) {
	if err := normalize(&wanted); err != nil {
		return api.Autoscaler{}, err
	}
	return a.update(ctx, wanted.Name, func(object.Stored[record]) (api.Autoscaler, error) { return wanted, nil })
}

// Patch is Put of what merge makes of an autoscaler.
func (a *Autoscalers) Patch(ctx context.Context, name string, merge func(api.Autoscaler) (api.Autoscaler, error)) (api.Autoscaler, error) {
	return a.update(ctx, name, func(present object.Stored[record]) (api.Autoscaler, error) {
		if !present.Exists() {
			return api.Autoscaler{}, noSuchAutoscaler(name)
		}
		merged, err := merge(show(present))
		if err == nil {
			err = normalize(&merged)
		}
		return merged, err
	})
}

func normalize(a *api.Autoscaler) error {
	if err := a.Normalize(); err != nil {
		return err
	}
	return schedule.Check(a)
}

// Delete removes an autoscaler. Its set keeps the replicas that it has.
func (a *Autoscalers) Delete(ctx context.Context, name string, options api.DeleteOptions) (api.DeleteResponse, error) {
	deleted, err := a.store.Delete(ctx, name, func(r record) bool { return options.Selects(r.Autoscaler.UID) })
	return api.DeleteResponse{Deleted: deleted}, err
}

func (a *Autoscalers) update(ctx context.Context, name string, want func(object.Stored[record]) (api.Autoscaler, error)) (api.Autoscaler, error) {
	if err := a.sets.MayScale(ctx, name); err != nil {
		return api.Autoscaler{}, err
	}
	var before uint64
	stored, err := a.store.Update(ctx, name, func(present object.Stored[record]) (record, error) {
		before = present.Version
		wanted, err := want(present)
		if err == nil {
			err = a.checkLevel(ctx, &wanted)
		}
		if err != nil {
			return record{}, err
		}
		return present.Value.replaced(wanted, cluster.ActorOf(ctx).Team != ""), nil
	})
	if err == nil && stored.Version == before {
		_, err = a.trigger.Run(ctx, a.store.GroupOf(name), name)
	}
	return show(stored), err
}

// checkLevel keeps from a leader of feature level 1 what it would drop or misread.
func (a *Autoscalers) checkLevel(ctx context.Context, wanted *api.Autoscaler) error {
	switch {
	case wanted.Sync.Type == api.SyncOnChange:
		return a.cluster.RequireLevel(ctx, cluster.Level2, "an autoscaler that runs OnChange")
	case wanted.Namespace != "" || !schedule.IsPlain(&wanted.Policy):
		return a.cluster.RequireLevel(ctx, cluster.Level2, "an autoscaler with a namespace or such a startCron")
	default:
		return nil
	}
}
