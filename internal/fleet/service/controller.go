package service

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/internal/fleet/serverset"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// The service controller, at the meta group's leader, makes one change at a time, so two
// services never contend. It reserves new numbers on every shard, then writes the record,
// and then releases old ones: a service that can be seen has all its ports.
//
// A crash between those steps leaves numbers that no service has. So the controller
// begins by fencing every shard and repairing that, and begins again after any step
// whose outcome it does not know.

const writing = "a change to a service"

// change asks for one of Put, Delete and Report.
type change struct {
	Name string       `json:"name"`
	Put  *api.Service `json:"put,omitzero"`
	// IfUID and IfGeneration, where given, are those that the service must still have.
	IfUID        string             `json:"ifUID,omitzero"`
	IfGeneration uint64             `json:"ifGeneration,omitzero"`
	Delete       bool               `json:"delete,omitzero"`
	Force        bool               `json:"force,omitzero"`
	Report       *api.ServiceReport `json:"report,omitzero"`
}

// outcome answers a change.
type outcome struct {
	// Service is as the change left it, or zero if there was none to delete.
	Service api.Service `json:"service,omitzero"`
	// Overtaken says that nothing was done, as the change's condition failed.
	Overtaken bool `json:"overtaken,omitzero"`
}

type queuedChange struct {
	object.Ticket
	change
	actor   raftfsm.Actor
	outcome outcome
}

type controller struct {
	cluster      *cluster.Cluster
	teams        *team.Teams
	scheduler    *scheduler.Scheduler
	sets         *serverset.Sets
	store        *object.Store[record]
	loop         *object.Controller
	inbox        *object.Inbox[*queuedChange]
	availability cluster.Task[availabilityQuestion, raftfsm.Availability]
	listing      cluster.Task[struct{}, listing]
	picker       picker
}

func newController(c *cluster.Cluster, teams *team.Teams, s *scheduler.Scheduler, sets *serverset.Sets, store *object.Store[record], log *slog.Logger) *controller {
	r := &controller{
		cluster: c, teams: teams, scheduler: s, sets: sets, store: store,
		availability: cluster.NewTask(c, "service.vacancy", readAvailability),
		listing:      cluster.NewTask(c, "service.inventory", listShard).Bulk(),
	}
	r.loop = object.NewController(c, cluster.Meta, "services", log, r.start)
	r.inbox = object.NewInbox[*queuedChange](r.loop.Wakeup,
		api.Errorf(api.ErrUnavailable, "a service needs every shard, and one is busy or has no leader within reach; nothing was changed, so try again"))
	return r
}

func (c *controller) accept(ctx context.Context, meta *shard.Shard, o change) (outcome, error) {
	// It may come from a member that has not been upgraded.
	if err := c.cluster.RequireLevel(ctx, cluster.Level2, writing); err != nil {
		return outcome{}, err
	}
	t := &queuedChange{change: o, actor: cluster.ActorOf(ctx)}
	if err := c.inbox.Submit(ctx, meta, t); err != nil {
		return outcome{}, err
	}
	return t.outcome, nil
}

// session is a controller from one repair until its first failure.
type session struct {
	*controller
	// fences has one for each shard.
	fences []scheduler.Fence
	// unsure is set from the first write of a change until its last.
	unsure bool
	// needsRepair is set once a change may have added a frontend, which must not outlast its failure.
	needsRepair bool
}

func (c *controller) start(ctx context.Context) (object.Pass, error) {
	term, err := c.scheduler.Term(ctx)
	if err != nil {
		return nil, err
	}
	fences, err := cluster.Gather(ctx, c.cluster.Shards(), func(ctx context.Context, group cluster.Group, name string) (scheduler.Fence, error) {
		return c.scheduler.Fence(ctx, group, name, term)
	}, "services")
	if err != nil {
		return nil, err
	}
	s := &session{controller: c, fences: fences}
	return s.pass, s.repair(ctx)
}

func (s *session) pass(ctx context.Context) (again bool, err error) {
	taken, more := s.inbox.Take(1)
	for _, t := range taken {
		ctx, cancel := context.WithTimeout(cluster.WithActor(ctx, t.actor), scheduler.CallTimeout)
		s.unsure, s.needsRepair = false, false
		t.outcome, err = s.serve(ctx, t.change)
		cancel()
		if err != nil && s.unsure {
			t.Finish(shard.ErrOutcomeUnknown)
			return false, err
		}
		t.Finish(err)
		if err != nil && s.needsRepair {
			return false, err
		}
	}
	return more, nil
}

func (s *session) serve(ctx context.Context, o change) (outcome, error) {
	present, err := s.store.Get(ctx, o.Name)
	if err == nil {
		err = mayUseSets(ctx, s.teams, present.Value.Spec.Set, cmp.Or(o.Put, &present.Value.Spec).Set)
	}
	switch {
	case err != nil:
		return outcome{}, err
	case o.IfUID != "" && o.IfUID != present.Value.UID, o.IfGeneration != 0 && o.IfGeneration != present.Value.Generation:
		return outcome{Overtaken: true}, nil
	case o.Put != nil:
		present, err = s.put(ctx, present, *o.Put)
	case o.Report != nil:
		present, err = s.rewrite(ctx, present, func(latest object.Stored[record]) (record, error) { return withReport(latest, o.Report, time.Now()) })
	case present.Exists():
		present, err = s.rewrite(ctx, present, func(latest object.Stored[record]) (record, error) {
			latest.Value.Deleting = true
			if o.Force {
				latest.Value.Finalizers = nil
			}
			return latest.Value, nil
		})
	default:
		return outcome{}, nil
	}
	return outcome{Service: show(present)}, err
}

func (s *session) put(ctx context.Context, present object.Stored[record], request api.Service) (object.Stored[record], error) {
	if present.Value.Deleting {
		return present, api.Errorf(api.ErrConflict, "the service %s is being deleted; wait until its balancer is removed, or delete it with force=true", present.Name)
	}
	if err := request.CarryOver(&present.Value.Spec); err != nil {
		return present, err
	}
	if err := s.mayTake(ctx, &request, present.Value.Spec.NodePorts()); err != nil {
		return present, err
	}
	spec, err := s.acquire(ctx, request, &present.Value.Spec, false)
	if err != nil {
		s.countRefusal(present.Name, err)
		return present, err
	}
	spec.AvoidNodePorts = nil
	if err := s.addFrontend(ctx, &spec); err != nil {
		return present, err
	}
	return s.rewrite(ctx, present, func(latest object.Stored[record]) (record, error) {
		r := latest.Value
		if !latest.Exists() {
			r.UID = object.NewUID()
		}
		r.Spec = spec
		if kind.Put(latest) != kind.Put(object.Stored[record]{Name: latest.Name, Value: r, Version: latest.Version}) {
			r.Generation++
		}
		return r, nil
	})
}

// rewrite stores what edit makes of a service, or removes one that is then over,
// and releases the numbers and the frontend that it no longer has. It calls edit again
// if a report came between.
func (s *session) rewrite(ctx context.Context, present object.Stored[record], edit func(object.Stored[record]) (record, error)) (object.Stored[record], error) {
	for {
		next, err := present, error(nil)
		if next.Value, err = edit(present); err != nil {
			return present, err
		}
		write, kept := kind.Put(next), &next.Value.Spec
		switch {
		case next.Value.isOver():
			write, kept = kind.Remove(next), new(api.Service)
			write.Announce = s.store.Announce(ctx, next, nil)
		case write == kind.Put(present):
			return present, nil
		default:
			write.Announce = s.store.Announce(ctx, present, &next)
		}

		s.unsure = true
		fence := s.fences[s.store.GroupOf(present.Name)]
		results, err := fence.Commit(ctx, raftfsm.Txn{fence.Guard(), write})
		if err != nil {
			return present, err
		}
		next.Version = results[0].Version
		if results[0].Changed {
			before := &present.Value.Spec
			return next, errors.Join(s.release(ctx, present.Name, before, kept), s.removeFrontend(ctx, before, kept))
		}
		if present, err = s.store.Get(ctx, present.Name); err != nil {
			return present, err
		}
	}
}
