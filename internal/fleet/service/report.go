package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
)

// maxFinalizers bounds the classes whose balancers hold one service.
const maxFinalizers = 32

var errEndsService = errors.New("the report ends its service")

// Report stores what a balancer has to say of a service.
func (s *Services) Report(ctx context.Context, name string, report *api.ServiceReport) (api.Service, error) {
	if err := report.Normalize(); err != nil {
		return api.Service{}, err
	}
	if cluster.ActorOf(ctx).Team != "" {
		stored, err := s.stored(ctx, name)
		if err == nil {
			err = mayUseSets(ctx, s.teams, stored.Value.Spec.Set)
		}
		if err != nil {
			return api.Service{}, err
		}
	}
	if report.Serving != nil {
		stored, err := s.acknowledge(ctx, name, report)
		if err != nil || report.Finalizer == nil && report.Ingress == nil && report.Event == nil {
			return show(stored), err
		}
	}
	stored, err := s.store.Update(ctx, name, func(present object.Stored[record]) (record, error) {
		next, err := withReport(present, report, time.Now())
		if err == nil && next.isOver() {
			err = errEndsService
		}
		return next, err
	})
	if errors.Is(err, errEndsService) {
		r, err := s.submit(ctx, change{Name: name, Report: report})
		return r.Service, err
	}
	return show(stored), err
}

// checkUID fails unless a report is about the present service.
func checkUID(present object.Stored[record], report *api.ServiceReport) error {
	switch {
	case !present.Exists():
		return noSuchService(present.Name)
	case report.UID != present.Value.UID:
		return &api.Error{Code: api.ErrConflict, Field: "uid", Message: "the service " + present.Name + " has another uid, and is not the one that was meant; read it again"}
	}
	return nil
}

func withReport(present object.Stored[record], report *api.ServiceReport, now time.Time) (record, error) {
	r := present.Value
	if err := checkUID(present, report); err != nil {
		return r, err
	}

	class := *cmp.Or(report.Class, &r.Spec.LoadBalancerClass)
	switch place, held := slices.BinarySearch(r.Finalizers, class); {
	case report.Finalizer == nil:
	case !*report.Finalizer && report.Class == nil:
		r.Finalizers = nil
	case *report.Finalizer == held:
	case held:
		r.Finalizers = slices.Delete(slices.Clone(r.Finalizers), place, place+1)
	case r.Deleting:
		return r, &api.Error{Code: api.ErrConflict, Field: "finalizer", Message: "the service " + present.Name + " is being deleted, and takes no new finalizer"}
	case len(r.Finalizers) >= maxFinalizers:
		return r, &api.Error{Code: api.ErrConflict, Field: "class", Message: "the service " + present.Name + " has the finalizers of too many classes; clear those whose balancers are gone"}
	default:
		r.Finalizers = slices.Insert(slices.Clone(r.Finalizers), place, class)
	}

	switch {
	case report.Ingress == nil:
	case len(report.Ingress) > 0 && class == r.Spec.LoadBalancerClass:
		r.Ingress, r.IngressClass = report.Ingress, class
	case len(report.Ingress) == 0 && (report.Class == nil || class == r.IngressClass):
		r.Ingress, r.IngressClass = nil, ""
	}
	if report.Event != nil {
		r.Events = object.AddEvent(r.Events, *report.Event, now)
	}
	return r, nil
}
