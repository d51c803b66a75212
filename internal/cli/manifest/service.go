package manifest

import (
	"context"
	"fmt"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

type serviceObject struct{ api.Service }

func (s *serviceObject) name() string     { return s.Name }
func (*serviceObject) ranges() []rangeUse { return nil }

func (s *serviceObject) put(ctx context.Context, c *client.Client) (err error) {
	s.Service, err = c.PutService(ctx, s.Service)
	return err
}

func (s *serviceObject) plan(ctx context.Context, p *planner) (Change, error) {
	if err := p.readServices(ctx); err != nil {
		return Change{}, err
	}
	present, exists := p.services[s.Name]
	if err := joinNamespace(&s.Namespace, present.Namespace, "the service of that name"); err != nil {
		return refused(err), nil
	}
	request := *s
	if present.Deleting {
		return beingDeleted(), nil
	} else if err := request.CarryOver(&present); err != nil {
		return refused(err), nil
	}
	for _, number := range request.NodePorts() {
		if holder, described, err := p.conflictingHolder(ctx, s.Name, number); err != nil {
			return Change{}, err
		} else if holder != "" {
			return refused(&api.Error{Code: api.ErrPortConflict, Field: request.FieldOf(number), Holder: holder,
				Message: fmt.Sprintf("port %d is held by %s; give another, or leave it to portd", number, described)}), nil
		}
	}
	for _, number := range present.NodePorts() {
		delete(p.holders, number)
	}
	p.hold(&request.Service)
	if !exists {
		return Change{Action: Create}, nil
	}
	// These are no settings of the service, so they are no change to it.
	request.Status, request.AvoidNodePorts = api.ServiceStatus{}, nil
	return compare(&serviceObject{present}, &request, nil)
}

func (p *planner) readServices(ctx context.Context) error {
	if p.services != nil {
		return nil
	}
	p.services, p.holders = map[string]api.Service{}, map[uint16]string{}
	for s, err := range p.Services(ctx) {
		if err != nil {
			return err
		}
		p.services[s.Name] = s
		p.hold(&s)
	}
	return nil
}

func (p *planner) hold(s *api.Service) {
	for _, number := range s.NodePorts() {
		p.holders[number] = s.Name
	}
}

// conflictingHolder returns the holder that keeps a service from a number, or "". A lease may
// have the id service/NAME, so it also returns a description that tells the two apart.
func (p *planner) conflictingHolder(ctx context.Context, service string, number uint16) (holder, described string, _ error) {
	if other := p.holders[number]; other == service {
		return "", "", nil
	} else if other != "" {
		return api.ServicePrefix + other, api.ServicePrefix + other, nil
	}
	for lease, err := range p.Leases(ctx, api.LeaseFilter{Port: number}) {
		return lease.ID, fmt.Sprintf("the lease %q", lease.ID), err
	}
	return "", "", nil
}
