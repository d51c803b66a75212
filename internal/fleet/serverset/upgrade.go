package serverset

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// relay stands in for the scheduler while a cluster is upgraded to feature level 2,
// in one job alone: it tells the set controllers of ended leases and changed nodes,
// so that claims pass over those servers. Every upgraded member runs it, since the
// meta group's leader may not be one. Its calls are those that members of level 1 answer.
type relay struct {
	cluster   *cluster.Cluster
	ended     cluster.Query[string, []raftfsm.Ended]
	standings cluster.Query[uint64, standings]
	drop      cluster.Task[relayed[scheduler.LeaseRef], []struct{}]
	learn     cluster.Task[relayed[api.Standing], []struct{}]
}

type relayed[Item any] struct {
	Items []Item `json:"items"`
}

type standings struct {
	Nodes   []api.Standing `json:"nodes,omitempty"`
	Version uint64         `json:"version"`
}

func newRelay(all *controllers) *relay {
	c := all.cluster
	return &relay{
		cluster: c,
		ended: cluster.NewQuery(c, "placement.ended", func(view *raftfsm.View, prefix string) []raftfsm.Ended {
			return slices.Collect(view.Ended(prefix))
		}),
		standings: cluster.NewQuery(c, "set.standings", func(view *raftfsm.View, since uint64) standings {
			return standings{slices.Collect(view.Standings("", since)), view.Version(raftfsm.StandingsTopic())}
		}),
		drop:  newRelayTask(all, "set.drop", func(lease scheduler.LeaseRef) scheduler.Event { return scheduler.Event{Lease: lease} }),
		learn: newRelayTask(all, "set.learn", relayedStanding),
	}
}

// relayedStanding leaves out that a heartbeat has lapsed. No server may be lost at feature level 1,
// whose leaders can neither take one back nor stop the timer of a node that has returned.
func relayedStanding(standing api.Standing) scheduler.Event {
	standing.Lapsed = false
	return scheduler.Event{Node: &scheduler.Node{Standing: standing, NeedsSync: true}}
}

func newRelayTask[Item any](all *controllers, name string, eventOf func(Item) scheduler.Event) cluster.Task[relayed[Item], []struct{}] {
	return cluster.NewTask(all.cluster, name, func(ctx context.Context, replica *shard.Shard, r relayed[Item]) ([]struct{}, error) {
		if all.cluster.Supports(cluster.Level2) {
			return nil, scheduler.ErrFenced
		}
		var events []scheduler.Event
		for _, item := range r.Items {
			events = append(events, eventOf(item))
		}
		return make([]struct{}, len(events)), all.handle(ctx, replica, raftfsm.Write{}, events)
	})
}

// run returns once the upgrade is complete, or ctx has ended.
func (r *relay) run(ctx context.Context, log *slog.Logger) {
	if r.cluster.Supports(cluster.Level2) {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	var loops sync.WaitGroup
	follow := func(group cluster.Group, topic raftfsm.Topic, pass func(context.Context) error) {
		loops.Go(func() {
			object.KeepRunning(ctx, r.cluster, "upgrade", log, func(ctx context.Context) (err error) {
				wakeup := object.NewWakeup()
				changed := object.Follow(ctx, r.cluster, group, topic, 0, wakeup)
				for err == nil && wakeup.Wait(ctx) {
					changed.Take()
					call, cancel := context.WithTimeout(ctx, scheduler.CallTimeout)
					err = pass(call)
					cancel()
				}
				return err
			})
		})
	}
	for _, group := range r.cluster.Shards() {
		var told uint64
		follow(group, raftfsm.StandingsTopic(), func(ctx context.Context) error { return r.tellNodes(ctx, group, &told) })
		follow(group, raftfsm.RecordsTopic(raftfsm.EndedKind, ""), func(ctx context.Context) error { return r.tellEnded(ctx, group) })
	}
	r.cluster.AwaitLevel(ctx, cluster.Level2)
	stop()
	loops.Wait()
}

func (r *relay) tellNodes(ctx context.Context, from cluster.Group, told *uint64) error {
	changed, err := r.standings.Ask(ctx, from, *told)
	if err != nil || len(changed.Nodes) == 0 {
		return err
	}
	// Unlike Gather, Scatter goes on with the other shards if one fails.
	_, err = cluster.Scatter(ctx, r.cluster.Shards(), func(group cluster.Group) cluster.Group { return group },
		func(ctx context.Context, group cluster.Group, _ []cluster.Group) ([]struct{}, error) {
			_, err := r.learn.Run(ctx, group, relayed[api.Standing]{changed.Nodes})
			return nil, err
		})
	if err == nil {
		*told = changed.Version
	}
	return err
}

func (r *relay) tellEnded(ctx context.Context, from cluster.Group) error {
	notices, err := r.ended.Ask(ctx, from, api.SetPrefix)
	_, dropErr := cluster.Scatter(ctx, notices, func(e raftfsm.Ended) cluster.Group { return r.cluster.ShardOf(serverOf(e.ID).Set) },
		func(ctx context.Context, group cluster.Group, notices []raftfsm.Ended) ([]struct{}, error) {
			var ended relayed[scheduler.LeaseRef]
			var removal raftfsm.Txn
			for _, e := range notices {
				ended.Items = append(ended.Items, scheduler.LeaseRef{Node: e.Node, ID: e.ID, Serial: e.Serial})
				removal = append(removal, raftfsm.Write{Record: e.Notice, Delete: true, Blind: true})
			}
			_, err := r.drop.Run(ctx, group, ended)
			if err == nil {
				_, err = r.cluster.Propose(ctx, from, removal)
			}
			return nil, err
		})
	return errors.Join(err, dropErr)
}
