// Package serverset keeps sets of warm servers, and hands them out to claims.
//
// A set and its servers are records on the shard of the set's name; a server's
// lease is on the shard of its node. Two controllers share the work. The keeper,
// at each shard's leader, orders every change to that shard's sets and never
// waits for another shard: see keeper.go. The supplier, at the meta group's
// leader, does all that needs other shards, and tells the keepers: see supplier.go.
package serverset

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/placement"
)

// Sets reads and changes sets and their servers, through any member. Names
// passed to its methods must be normalized.
type Sets struct {
	cluster  *cluster.Cluster
	store    *object.Store[setRecord]
	keepers  *keepers
	supplier *supplier

	put      cluster.Task[putRequest, api.Set]
	delete   cluster.Task[deleteRequest, api.DeleteResponse]
	deleteIf cluster.Task[deleteRequest, api.DeleteResponse]
	scale    cluster.Task[ScaleRequest, struct{}]
	census   cluster.Task[CensusRequest, Census]
	server   cluster.Query[serverRef, *api.Server]
	servers  cluster.Query[serversQuestion, *cluster.Part[api.Server]]
	change   cluster.Task[changeRequest, changeAnswer]
	claim    cluster.Task[claimRequest, *api.Server]
	claimAny cluster.Task[*api.ClaimRequest, *api.Server]

	unsyncedNodes cluster.Task[string, []string]

	// repeats joins the copies of one claim on several sets.
	repeats singleflight.Group
	claims  *prometheus.CounterVec
}

// New returns the sets of a cluster. They change only while its members call [Sets.Run].
func New(c *cluster.Cluster, broker *placement.Broker, log *slog.Logger) *Sets {
	k := newKeepers(c, log)
	s := &Sets{
		cluster:  c,
		store:    object.NewShardedStore(c, setKind),
		keepers:  k,
		supplier: newSupplier(k, broker, log),
		put:      newJob(k, "set.put", (*keeper).put),
		delete:   newJob(k, "set.delete", (*keeper).delete),
		deleteIf: newJob(k, "set.deleteIf", (*keeper).delete),
		scale:    newJob(k, "set.scale", (*keeper).scale),
		census:   cluster.NewTask(c, "set.census", k.census),
		server:   cluster.NewQuery(c, "server.get", findServer),
		servers:  cluster.NewQuery(c, "server.list", listServers),
		change:   newJob(k, "server.change", (*keeper).change),
		claim:    newJob(k, "set.claim", (*keeper).claim),
		claims:   newClaimCounter(),
	}
	s.claimAny = cluster.NewTask(c, "set.claimAny", s.claimOnce)
	s.unsyncedNodes = newJob(k, "set.unsyncedNodes", (*keeper).unsyncedNodes)
	return s
}

// Run is the keeper of each shard that this member leads, and the supplier while
// it leads the meta group, until ctx ends.
func (s *Sets) Run(ctx context.Context) error {
	var controllers errgroup.Group
	controllers.Go(func() error { return s.supplier.controller.Run(ctx) })
	for _, post := range s.keepers.posts {
		controllers.Go(func() error { return post.controller.Run(ctx) })
	}
	return controllers.Wait()
}

// runAt runs a task at the leader of a set's shard, and never twice.
func runAt[Q, A any](ctx context.Context, s *Sets, set string, task cluster.Task[Q, A], question Q) (A, error) {
	return task.RunOnce(ctx, s.cluster.ShardOf(set), func() Q { return question })
}

func noSuchSet(name string) error {
	return api.Errorf(api.ErrNotFound, "there is no set %q; create it with PUT /v1/sets/%s", name, name)
}
