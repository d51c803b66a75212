package serverset

import (
	"context"
	"log/slog"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/placement"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// One supplier serves the whole cluster. It grants the leases of Pending servers
// and stops those of Shutdown ones, and it tells the controllers of leases that have
// ended and of nodes that have changed. It stores nothing. Like the placements'
// chooser it begins with a fence and a sweep, and begins again after any failure.
type supplier struct {
	cluster *cluster.Cluster
	broker  *placement.Broker
	loop    *object.Controller

	chores    cluster.Task[errand[struct{}], []chores]
	nominate  cluster.Task[errand[vacancy], [][]string]
	bind      cluster.Task[errand[raftfsm.Owned], []placement.LeaseRef]
	drop      cluster.Task[errand[placement.LeaseRef], []struct{}]
	learn     cluster.Task[errand[api.Standing], []struct{}]
	confirm   cluster.Task[errand[string], []struct{}]
	stock     cluster.Task[errand[struct{}], [][]placement.LeaseRef]
	leases    cluster.Task[struct{}, []raftfsm.Owned]
	standings cluster.Query[uint64, standings]
	needSync  cluster.Query[[]string, []bool]
}

func newSupplier(all *controllers, broker *placement.Broker, log *slog.Logger) *supplier {
	c := all.cluster
	s := &supplier{
		cluster:   c,
		broker:    broker,
		chores:    newErrand(all, "set.chores", (*controller).listChores),
		nominate:  newErrand(all, "set.nominate", (*controller).nominate),
		bind:      newErrand(all, "set.bind", (*controller).bind),
		drop:      newErrand(all, "set.drop", (*controller).drop),
		learn:     newErrand(all, "set.learn", (*controller).learn),
		confirm:   newErrand(all, "set.confirm", (*controller).confirm),
		stock:     newErrand(all, "set.stock", (*controller).takeStock).Bulk(),
		leases:    cluster.NewTask(c, "set.leases", listLeases).Bulk(),
		standings: cluster.NewQuery(c, "set.standings", listStandings),
		needSync:  cluster.NewQuery(c, "set.needSync", needSync),
	}
	s.loop = object.NewController(c, cluster.Meta, log.With("controller", "supplier"), s.start)
	return s
}

// shift is a supplier from one sweep until its first failure.
type shift struct {
	*supplier
	*placement.Grantor
	leaseEnded, nodeChanged, choresAdded, roomMade *object.Signal
	// unsynced are the nodes that have unsynced servers, and maybeSynced follows all nodes.
	unsynced    []string
	maybeSynced *object.Signal
	// told has, for each shard, the version of its standings that the controllers know.
	told []uint64
	// waiting says that some server has no real node, and busy that there may be more to grant at once.
	waiting, busy bool
}

func (s *supplier) start(ctx context.Context) (object.Pass, error) {
	grantor, err := s.broker.Fence(ctx, api.SetPrefix)
	if err != nil {
		return nil, err
	}
	shards := s.cluster.Shards()
	sh := &shift{supplier: s, Grantor: grantor, told: make([]uint64, len(shards))}
	if err := sh.sweep(ctx); err != nil {
		return nil, err
	}
	sh.leaseEnded = s.loop.Follow(ctx, s.broker.Endings())
	sh.nodeChanged = s.loop.Follow(ctx, cluster.Subject{Groups: shards, Topic: raftfsm.StandingsTopic()})
	sh.choresAdded = s.loop.Follow(ctx, cluster.Subject{Groups: shards, Topic: raftfsm.RecordsTopic(choresRecord.Kind, "")})
	sh.roomMade = s.broker.FollowRoom(ctx, s.loop)
	sh.maybeSynced = s.loop.FollowSlowly(ctx, cluster.Subject{Groups: shards, Topic: raftfsm.NodesTopic("")}, syncPause)
	return sh.pass, nil
}

func (s *shift) pass(ctx context.Context) (again bool, err error) {
	if s.leaseEnded.Take() {
		err = s.HandleEnded(ctx, s.dropServers)
	}
	if err == nil && s.nodeChanged.Take() {
		err = s.tellStandings(ctx)
	}
	// While nothing waits, roomMade stays raised, and so costs nothing.
	if err == nil && (s.choresAdded.Take() || s.busy || s.waiting && s.roomMade.Take()) {
		s.roomMade.Take()
		err = s.doChores(ctx)
	}
	// Likewise, maybeSynced stays raised unless the cluster was restored.
	if err == nil && len(s.unsynced) > 0 && s.maybeSynced.Take() {
		err = s.tellSyncs(ctx)
	}
	return s.busy, err
}

// send takes items to a shard's controller.
func send[Item, A any](ctx context.Context, s *shift, task cluster.Task[errand[Item], []A], group cluster.Group, items []Item) (answers []A, _ error) {
	for batch := range slices.Chunk(items, placement.MendBatch) {
		ctx, cancel := context.WithTimeout(ctx, placement.SweepTimeout)
		some, err := task.RunOnce(ctx, group, func() errand[Item] { return errand[Item]{s.Guard(group), batch} })
		if cancel(); err != nil {
			return nil, err
		}
		answers = append(answers, some...)
	}
	return answers, nil
}

// sendEach takes each item to the controller of its set, and returns the answers in order.
func sendEach[Item, A any](ctx context.Context, s *shift, task cluster.Task[errand[Item], []A], items []Item, setOf func(Item) string) ([]A, error) {
	return cluster.Scatter(ctx, items, func(item Item) cluster.Group { return s.cluster.ShardOf(setOf(item)) },
		func(ctx context.Context, group cluster.Group, items []Item) ([]A, error) {
			return send(ctx, s, task, group, items)
		})
}

// sendAll takes the same items to every controller, and returns all their answers.
func sendAll[Item, A any](ctx context.Context, s *shift, task cluster.Task[errand[Item], []A], items ...Item) ([]A, error) {
	answers, err := cluster.Gather(ctx, s.cluster.Shards(),
		func(ctx context.Context, group cluster.Group, items []Item) ([]A, error) {
			return send(ctx, s, task, group, items)
		}, items)
	return slices.Concat(answers...), err
}

func (s *shift) dropServers(ctx context.Context, ended []placement.LeaseRef) error {
	_, err := sendEach(ctx, s, s.drop, ended, func(lease placement.LeaseRef) string { return serverOf(lease.ID).Set })
	return err
}

// standings are those of a shard's nodes that changed after some version.
type standings struct {
	Nodes   []api.Standing `json:"nodes,omitempty"`
	Version uint64         `json:"version"`
}

func listStandings(view *raftfsm.View, since uint64) standings {
	return standings{slices.Collect(view.Standings("", since)), view.Version(raftfsm.StandingsTopic())}
}

func (s *shift) tellStandings(ctx context.Context) error {
	changed, err := cluster.Gather(ctx, s.cluster.Shards(), func(ctx context.Context, group cluster.Group, _ struct{}) ([]api.Standing, error) {
		ctx, cancel := context.WithTimeout(ctx, placement.StepTimeout)
		defer cancel()
		part, err := s.standings.Ask(ctx, group, s.told[group])
		s.told[group] = part.Version
		return part.Nodes, err
	}, struct{}{})
	if err == nil {
		_, err = sendAll(ctx, s, s.learn, slices.Concat(changed...)...)
	}
	return err
}

func listLeases(ctx context.Context, replica *shard.Shard, _ struct{}) ([]raftfsm.Owned, error) {
	view, err := replica.Read(ctx)
	if err != nil {
		return nil, err
	}
	return slices.Collect(view.AllOwned(api.SetPrefix)), nil
}

// sweep makes servers and leases match one to one. After the fence nobody else
// grants or binds, so a lease without a server will never get one.
func (s *shift) sweep(ctx context.Context) error {
	bound, err := sendAll(ctx, s, s.stock, struct{}{})
	if err != nil {
		return err
	}
	fetching, cancel := context.WithTimeout(ctx, placement.SweepTimeout)
	defer cancel()
	leases, err := cluster.Gather(fetching, s.cluster.Shards(), s.leases.Run, struct{}{})
	if err != nil {
		return err
	}
	ended, restored, stray := reconcile(slices.Concat(bound...), slices.Concat(leases...))
	if err := s.dropServers(ctx, ended); err != nil {
		return err
	}
	if err := s.bindLeases(ctx, restored); err != nil {
		return err
	}
	return s.free(ctx, stray)
}

// reconcile decides a sweep. A lease that no server has was never shown to an
// agent, and is stray. But the shards of a backup are saved at different
// instants, so a restored one may be in use: it wins, and gets a server.
func reconcile(bound []placement.LeaseRef, leases []raftfsm.Owned) (ended []placement.LeaseRef, restored []raftfsm.Owned, stray []placement.LeaseRef) {
	unmatched := make(map[placement.LeaseRef]bool, len(bound))
	for _, lease := range bound {
		unmatched[lease] = true
	}
	for _, owned := range leases {
		switch lease := placement.RefOf(owned.Lease); {
		case unmatched[lease]:
			delete(unmatched, lease)
		case owned.Restored && !owned.Virtual:
			restored = append(restored, owned)
		default:
			stray = append(stray, lease)
		}
	}
	return slices.DeleteFunc(bound, func(lease placement.LeaseRef) bool { return !unmatched[lease] }), restored, stray
}
