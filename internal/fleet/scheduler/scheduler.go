// Package scheduler grants, stops and frees the leases that belong to records,
// such as those of placements and of a set's servers. It runs at the meta
// group's leader, and stores nothing but a fence on each shard.
//
// A record is on the shard of its name and its lease on the shard of its node,
// and there is no transaction across shards. So work flows in one direction: a
// [Kind] says what its records want, the scheduler grants it, and the kind binds
// the lease to the record. Whatever a crash leaves half done is found by
// comparing the leases that shards hold with those that records own.
//
// The decisions do no I/O: queue.go has which wants to try, round.go where their
// leases go, quota.go how many a team may have, and ledger.go which leases are stray or have ended. One planner
// (planner.go) and a worker for each shard (worker.go) carry them out, so a
// shard that is down delays only its own nodes and records.
package scheduler

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/raftfsm"
)

const (
	// CallTimeout bounds one read or write of a shard.
	CallTimeout = 4 * time.Second
	// ListTimeout leaves time to list all the leases and records of a large shard.
	ListTimeout = time.Minute
	// maxBatch bounds the stops of one proposal, and the events of one call.
	maxBatch = 1000

	controllerName = "scheduler"
)

// Scheduler is a member's part in scheduling. It is the cluster's scheduler while
// the member leads the meta group, and answers it for the shards that the member leads.
type Scheduler struct {
	cluster    *cluster.Cluster
	teams      *team.Teams
	log        *slog.Logger
	controller *object.Controller
	running    sync.WaitGroup
	// kinds are keyed by the prefix of their leases' ids.
	kinds map[string]Kind
	// started says that kinds is complete. Other members' calls may come before that.
	started atomic.Bool
	// sessions has, for each shard, those of its latest listing, keyed as kinds is.
	sessions []atomic.Pointer[map[string]*Session]
	// listing is held, for each shard, while it is listed.
	listing []sync.Mutex

	readFence   cluster.Query[string, raftfsm.Record]
	list        cluster.Task[fenceRef, listing]
	exchange    cluster.Task[exchangeRequest, outbox]
	awaitOutbox cluster.Task[exchangeRequest, struct{}]
	readChanges cluster.Query[changesQuestion, changes]
	readRoom    cluster.Task[uint64, raftfsm.RoomChanges]
	readOffers  cluster.Task[[]raftfsm.Demand, []raftfsm.Offer]
}

// New returns a member's scheduler.
func New(c *cluster.Cluster, teams *team.Teams, log *slog.Logger) *Scheduler {
	s := &Scheduler{
		cluster: c, teams: teams, log: log, kinds: map[string]Kind{},
		sessions:    make([]atomic.Pointer[map[string]*Session], len(c.Shards())),
		listing:     make([]sync.Mutex, len(c.Shards())),
		readFence:   cluster.NewQuery(c, "scheduler.fence", readFence),
		readChanges: cluster.NewQuery(c, "scheduler.changes", readChanges),
		readRoom:    cluster.NewTask(c, "scheduler.room", readRoom),
		readOffers:  cluster.NewTask(c, "scheduler.offers", readOffers),
	}
	s.list = cluster.NewTask(c, "scheduler.list", s.answerList).Bulk()
	s.exchange = cluster.NewTask(c, "scheduler.exchange", s.answerExchange)
	s.awaitOutbox = cluster.NewTask(c, "scheduler.await", s.answerAwait)
	s.controller = object.NewController(c, cluster.Meta, controllerName, log, s.start)
	return s
}

// Register adds a kind whose leases have ids of the form PREFIX/RECORD or
// PREFIX/RECORD/MORE. The prefix includes its slash. Call it before [Scheduler.Run].
func (s *Scheduler) Register(prefix string, kind Kind) { s.kinds[prefix] = kind }

// Run schedules whenever this member leads the meta group, until ctx ends.
func (s *Scheduler) Run(ctx context.Context) error {
	s.started.Store(true)
	defer s.running.Wait()
	return s.controller.Run(ctx)
}

func (s *Scheduler) start(ctx context.Context) (object.Pass, error) {
	term, err := s.Term(ctx)
	if err != nil {
		return nil, err
	}
	p := newPlanner(s, term)
	for _, group := range s.cluster.Shards() {
		s.running.Go(func() {
			object.KeepRunning(ctx, s.cluster, controllerName, s.log.With("group", group), func(ctx context.Context) error { return p.runWorker(ctx, group) })
		})
	}
	return p.runRound, nil
}
