// Package serverset keeps sets of warm servers, and hands them out to claims.
//
// A set and its servers are records on the shard of the set's name; a server's
// lease is on the shard of its node. A set controller, at each shard's leader,
// makes every change to that shard's sets and never waits for another shard: see
// controller.go. It gets its servers' leases from the scheduler: see leases.go.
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
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/internal/fleet/scheduler"
)

// Sets reads and changes sets and their servers, through any member. Names
// passed to its methods must be normalized.
type Sets struct {
	cluster     *cluster.Cluster
	teams       *team.Teams
	store       *object.Store[setRecord]
	controllers *controllers
	relay       *relay
	log         *slog.Logger
	// maxListCapacity is the most that a request to this member may let a list hold.
	maxListCapacity int64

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

	allocate  cluster.Task[allocateRequest, *api.Server]
	revisions cluster.Query[string, []api.Revision]
	rollback  cluster.Task[rollbackRequest, api.Set]
	recover   cluster.Task[serverRef, api.Server]
	listHost  cluster.Task[serversQuestion, *cluster.Part[api.Server]]
	awaitHost cluster.Task[hostWatch, struct{}]

	awaitServer    cluster.Task[waitingClaim, struct{}]
	prepare        cluster.Task[[]ballotRequest, []promise]
	withdrawBallot cluster.Task[[]ballotRequest, []struct{}]
	isBallotInUse  cluster.Task[[]ballotRequest, []bool]

	frontends   cluster.Query[struct{}, []Frontend]
	setFrontend cluster.Task[frontendChange, struct{}]
	acknowledge cluster.Task[acknowledgement, struct{}]

	unsyncedNodes cluster.Task[string, []string]
	needSync      cluster.Query[[]string, []bool]

	// repeats joins the copies of one claim on several sets, at feature level 1.
	repeats singleflight.Group
	claims  *prometheus.CounterVec
}

// New returns the sets of a cluster. They change only while its members call [Sets.Run].
func New(c *cluster.Cluster, teams *team.Teams, leases *scheduler.Scheduler, maxListCapacity int64, log *slog.Logger) *Sets {
	all := newControllers(c, leases, log)
	leases.Register(api.SetPrefix, all)
	s := &Sets{
		cluster:     c,
		teams:       teams,
		store:       object.NewShardedStore(c, setKind),
		controllers: all,
		relay:       newRelay(all),
		log:         log,
		needSync:    cluster.NewQuery(c, "set.needSync", needSync),
		put:         newJob(all, "set.put", (*controller).put),
		delete:      newJob(all, "set.delete", (*controller).delete),
		deleteIf:    newJob(all, "set.deleteIf", (*controller).delete),
		scale:       newJob(all, "set.scale", (*controller).scale),
		census:      cluster.NewTask(c, "set.census", all.census),
		server:      cluster.NewQuery(c, "server.get", findServer),
		servers:     cluster.NewQuery(c, "server.list", listServers),
		change:      newJob(all, "server.change", (*controller).change),
		claim:       newJob(all, "set.claim", (*controller).claim),
		claims:      newClaimCounter(),

		allocate:  newJob(all, "set.allocate", (*controller).allocate),
		revisions: cluster.NewQuery(c, "set.revisions", listRevisions),
		rollback:  newJob(all, "set.rollback", (*controller).rollback),
		recover:   cluster.NewTask(c, "server.recover", all.recover),
		listHost:  cluster.NewTask(c, "server.listHost", all.listHost),
		awaitHost: cluster.NewTask(c, "server.awaitHost", all.awaitHost),

		awaitServer:    cluster.NewTask(c, "claim.await", all.awaitServer),
		prepare:        newBallotJob(all, "claim.prepare", (*controller).prepare),
		withdrawBallot: newBallotJob(all, "claim.withdraw", (*controller).withdrawBallot),
		isBallotInUse:  newBallotJob(all, "claim.inUse", (*controller).isBallotInUse),

		frontends:   cluster.NewQuery(c, "frontend.list", listFrontends),
		setFrontend: newJob(all, "frontend.set", (*controller).setFrontend),
		acknowledge: newJob(all, "frontend.acknowledge", (*controller).acknowledge),
	}
	all.api, s.maxListCapacity = s, maxListCapacity
	s.claimAny = cluster.NewTask(c, "set.claimAny", s.claimOnce)
	s.unsyncedNodes = newJob(all, "set.unsyncedNodes", (*controller).unsyncedNodes)
	return s
}

// Run runs the set controller of each shard that this member leads, until ctx ends.
func (s *Sets) Run(ctx context.Context) error {
	var controllers errgroup.Group
	for _, shard := range s.controllers.shards {
		controllers.Go(func() error { return shard.loop.Run(ctx) })
	}
	s.relay.run(ctx, s.log)
	return controllers.Wait()
}

// runAt runs a task at the leader of a set's shard, and never twice.
func runAt[Q, A any](ctx context.Context, s *Sets, set string, task cluster.Task[Q, A], question Q) (A, error) {
	return task.RunOnce(ctx, s.cluster.ShardOf(set), func() Q { return question })
}

func noSuchSet(name string) error {
	return api.Errorf(api.ErrNotFound, "there is no set %q; create it with PUT /v1/sets/%s", name, name)
}
