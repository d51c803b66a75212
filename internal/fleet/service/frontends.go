package service

import (
	"context"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/serverset"
)

// A set's stopped servers wait for the balancers of its frontends: the LoadBalancer services that
// name it. Like a node port, a frontend is added before its service is written and removed
// afterwards, and the repair makes good what a crash or a restore has left.

// frontedSet returns the set that a service is a frontend of, or "". A deleted service stays one
// while it waits for its balancer, which may still send traffic.
func frontedSet(service *api.Service) string {
	if service.Type != api.LoadBalancer {
		return ""
	}
	return service.Set
}

// addFrontend makes a service that is about to be written a frontend of its set.
func (s *session) addFrontend(ctx context.Context, service *api.Service) error {
	set := frontedSet(service)
	if set == "" {
		return nil
	}
	s.needsRepair = true
	return s.sets.SetFrontend(ctx, set, service.Name, true)
}

// removeFrontend removes the frontend that a service was before, unless it has kept its set.
func (s *session) removeFrontend(ctx context.Context, before, kept *api.Service) error {
	set := frontedSet(before)
	if set == "" || set == frontedSet(kept) {
		return nil
	}
	return s.sets.SetFrontend(ctx, set, before.Name, false)
}

// repairFrontends makes the sets have exactly the frontends of the services.
func (s *session) repairFrontends(ctx context.Context, services map[string]object.Stored[record]) error {
	present, err := s.sets.Frontends(ctx)
	if err != nil {
		return err
	}
	for frontend, wanted := range frontendChanges(services, present) {
		if err := s.sets.SetFrontend(ctx, frontend.Set, frontend.Service, wanted); err != nil {
			return err
		}
	}
	return nil
}

// frontendChanges returns true for each frontend that is missing, and false for each that should go.
func frontendChanges(services map[string]object.Stored[record], present []serverset.Frontend) map[serverset.Frontend]bool {
	changes := map[serverset.Frontend]bool{}
	for name, stored := range services {
		if set := frontedSet(&stored.Value.Spec); set != "" {
			changes[serverset.Frontend{Set: set, Service: name}] = true
		}
	}
	for _, frontend := range present {
		if changes[frontend] {
			delete(changes, frontend)
		} else {
			changes[frontend] = false
		}
	}
	return changes
}

// acknowledge tells a set what its frontend's balancer serves. It passes over the report of a
// balancer that the service has left, and one about a set that the service has left.
func (s *Services) acknowledge(ctx context.Context, name string, report *api.ServiceReport) (object.Stored[record], error) {
	stored, err := s.store.Get(ctx, name)
	if err == nil {
		err = checkUID(stored, report)
	}
	spec := &stored.Value.Spec
	if err != nil || report.Serving.Set != frontedSet(spec) || report.Class != nil && *report.Class != spec.LoadBalancerClass {
		return stored, err
	}
	return stored, s.sets.Acknowledge(ctx, spec.Set, name, report.Serving.Version)
}
