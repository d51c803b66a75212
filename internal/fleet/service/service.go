// Package service keeps services: port numbers that are held on every node, and
// what a load balancer needs to know and has reported.
//
// A service is a record on the shard of its name, and a reservation on every
// shard. Any member reads one, and adds a balancer's report to it. Only the
// service controller, at the meta group's leader, does what alters its node ports:
// see controller.go.
package service

import (
	"context"
	"log/slog"
	"slices"
	"strconv"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/lease"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/internal/fleet/serverset"
	"github.com/portd/portd/raftfsm/event"
)

const kind object.Kind[record] = "service"

// record is what is stored of a service.
type record struct {
	// Spec is normalized, and has its node ports, and in its status the former ones.
	Spec api.Service `json:"spec"`
	UID  string      `json:"uid"`
	// Generation counts the changes to Spec.
	Generation uint64 `json:"generation"`
	Deleting   bool   `json:"deleting,omitzero"`

	// Finalizers are the classes whose balancers have something to remove, in order.
	Finalizers []string      `json:"finalizers,omitempty"`
	Ingress    []api.Ingress `json:"ingress,omitempty"`
	// IngressClass is the class that reported Ingress.
	IngressClass string      `json:"ingressClass,omitzero"`
	Events       []api.Event `json:"events,omitempty"`
}

// isOver reports whether nothing keeps a deleted service any longer.
func (r *record) isOver() bool { return r.Deleting && len(r.Finalizers) == 0 }

func show(stored object.Stored[record]) api.Service {
	r, s := &stored.Value, stored.Value.Spec
	s.UID, s.Deleting, s.Version = r.UID, r.Deleting, strconv.FormatUint(stored.Version, 10)
	s.Finalizer, s.FinalizerClasses = len(r.Finalizers) > 0, r.Finalizers
	s.Status.Ingress, s.Events = r.Ingress, append([]api.Event{}, r.Events...)
	return s
}

// announce makes an event of each change but one that only adds to the service's own list of events.
func announce(before, after *object.Stored[record], by string) event.Announcement {
	if before != nil && after != nil {
		was, is := &before.Value, &after.Value
		if was.Generation == is.Generation && was.Deleting == is.Deleting && slices.Equal(was.Finalizers, is.Finalizers) && slices.Equal(was.Ingress, is.Ingress) {
			return ""
		}
	}
	return object.AnnounceAs(func(stored object.Stored[record]) api.Object { return new(show(stored)) })(before, after, by)
}

func noSuchService(name string) error {
	return api.Errorf(api.ErrNotFound, "there is no service %q; create it with PUT /v1/services/%s", name, name)
}

// Services reads and changes services. Names passed to its methods must be normalized.
type Services struct {
	cluster    *cluster.Cluster
	teams      *team.Teams
	store      *object.Store[record]
	nodes      *lease.Nodes
	sets       *serverset.Sets
	controller *controller
	register   cluster.Task[change, outcome]
}

// New returns the services of a cluster. They change only while some member calls [Services.Run].
func New(c *cluster.Cluster, teams *team.Teams, fencing *scheduler.Scheduler, nodes *lease.Nodes, sets *serverset.Sets, log *slog.Logger) *Services {
	s := &Services{cluster: c, teams: teams, store: object.NewShardedStore(c, kind).Announcing(announce), nodes: nodes, sets: sets}
	s.controller = newController(c, teams, fencing, sets, s.store, log)
	s.register = cluster.NewTask(c, "service.register", s.controller.accept)
	return s
}

// Run runs the service controller whenever this member leads the meta group, until ctx ends.
func (s *Services) Run(ctx context.Context) error { return s.controller.loop.Run(ctx) }

func (s *Services) submit(ctx context.Context, o change) (outcome, error) {
	if err := s.cluster.RequireLevel(ctx, cluster.Level2, writing); err != nil {
		return outcome{}, err
	}
	return s.register.RunOnce(ctx, cluster.Meta, func() change { return o })
}

func (s *Services) stored(ctx context.Context, name string) (object.Stored[record], error) {
	stored, err := s.store.Get(ctx, name)
	if err == nil && !stored.Exists() {
		err = noSuchService(name)
	}
	return stored, err
}

// List returns a page of the services, without their backends.
func (s *Services) List(ctx context.Context, page api.Page) (api.List[api.Service], error) {
	stored, err := s.store.List(ctx, page)
	return cluster.MapList(stored, show), err
}

// Put creates or replaces a service. Its node ports are held on every shard when it returns.
func (s *Services) Put(ctx context.Context, service api.Service) (api.Service, error) {
	if err := service.Normalize(); err != nil {
		return api.Service{}, err
	}
	r, err := s.submit(ctx, change{Name: service.Name, Put: &service})
	if err != nil {
		return api.Service{}, err
	}
	return s.answer(ctx, r.Service), nil
}

// Patch is Put of what merge makes of a service.
func (s *Services) Patch(ctx context.Context, name string, merge func(api.Service) (api.Service, error)) (api.Service, error) {
	for {
		present, err := s.stored(ctx, name)
		if err != nil {
			return api.Service{}, err
		}
		service, err := merge(present.Value.Spec)
		if err == nil {
			err = service.Normalize()
		}
		if err != nil {
			return api.Service{}, err
		}
		r, err := s.submit(ctx, change{Name: name, Put: &service, IfUID: present.Value.UID, IfGeneration: present.Value.Generation})
		if err != nil {
			return api.Service{}, err
		}
		if !r.Overtaken {
			return s.answer(ctx, r.Service), nil
		}
	}
}

// Delete removes a service and frees its node ports. Without force, one that has
// a finalizer stays until that is cleared.
func (s *Services) Delete(ctx context.Context, name string, options api.DeleteOptions) (api.DeleteResponse, error) {
	r, err := s.submit(ctx, change{Name: name, Delete: true, Force: options.Force, IfUID: options.UID})
	return api.DeleteResponse{Deleted: r.Service.Name != ""}, err
}
