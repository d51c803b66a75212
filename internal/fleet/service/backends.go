package service

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

// Subject returns what to watch for the list, with "", or for what is stored of one service.
func (s *Services) Subject(name string) cluster.Subject { return s.store.Subject(name) }

// SubjectWithBackends returns what to watch for all that [Services.Get] shows.
func (s *Services) SubjectWithBackends(ctx context.Context, name string) (cluster.Subject, error) {
	stored, err := s.stored(ctx, name)
	subject := s.Subject(name)
	subject.Also = []cluster.Subject{s.nodes.StandingsSubject()}
	if set := stored.Value.Spec.Set; set != "" {
		subject.Also = append(subject.Also, s.sets.Subject(set))
	}
	return subject, err
}

// Get returns a service with its backends. Its version ends in a digest of them.
func (s *Services) Get(ctx context.Context, name string) (api.Service, error) {
	stored, err := s.stored(ctx, name)
	if err != nil {
		return api.Service{}, err
	}
	service := show(stored)
	d, err := s.derive(ctx, &service)
	service.Status.Backends, service.Status.BackendsSilent = d.backends, d.silent
	service.Version += "." + strconv.FormatUint(d.digest, 36)
	if d.silent {
		service.Events = withSilence(service.Events, time.Now())
	}
	return service, err
}

// answer gives a service that has been written the version that Get would, so that
// a watch from it waits. The write stands even if the digest cannot be read.
func (s *Services) answer(ctx context.Context, written api.Service) api.Service {
	var d derived
	var err error
	if written.HoldsNodePorts() {
		d.digest, err = s.nodes.EligibleDigest(ctx, written.ExternalTrafficPolicy)
	} else {
		d, err = s.derive(ctx, &written)
	}
	if err == nil {
		written.Version += "." + strconv.FormatUint(d.digest, 36)
	}
	return written
}

// derived is what follows for a service from the nodes and servers.
type derived struct {
	backends []api.Backend
	// silent says that nodes whose heartbeats have lapsed are kept.
	silent bool
	digest uint64
}

func (s *Services) derive(ctx context.Context, service *api.Service) (derived, error) {
	if !service.HoldsNodePorts() && service.Set == "" {
		return derived{backends: []api.Backend{}}, nil
	}
	nodes, err := readAll(func(page api.Page) (api.List[api.Standing], error) { return s.nodes.Standings(ctx, page) })
	if err != nil {
		return derived{}, err
	}
	if service.HoldsNodePorts() {
		var eligible raftfsm.EligibleDigest
		for _, node := range nodes {
			eligible.Toggle(node)
		}
		return derived{service.BackendsAmong(nodes, nil), service.BackendsSilent(nodes, nil), eligible.For(service.ExternalTrafficPolicy)}, nil
	}

	servers, err := readAll(func(page api.Page) (api.List[api.Server], error) { return s.sets.ServerPorts(ctx, service.Set, page) })
	if err != nil && !errors.Is(err, api.ErrNotFound) { // the set need not exist yet
		return derived{}, err
	}
	d := derived{backends: service.BackendsAmong(nodes, servers), silent: service.BackendsSilent(nodes, servers)}
	d.digest = digestOf(d.backends)
	if d.silent {
		d.digest = ^d.digest
	}
	return d, nil
}

// withSilence returns events that end with the warning of silent backends. A balancer stores that
// warning, but a service shows it without one too.
func withSilence(events []api.Event, now time.Time) []api.Event {
	warning := api.BackendsSilentEvent()
	if i := slices.IndexFunc(events, func(e api.Event) bool { return e.Reason == warning.Reason }); i >= 0 {
		warning.Count = events[i].Count
		events = slices.Delete(slices.Clone(events), i, i+1)
	}
	return object.AddEvent(events, warning, now)
}

func digestOf(backends []api.Backend) uint64 {
	digest := xxhash.New()
	var line []byte
	for _, b := range backends {
		line = append(line[:0], '\n')
		for _, field := range [...]string{b.Node, b.Server, b.Address} {
			line = append(append(line, field...), ' ')
		}
		for _, p := range b.Ports {
			line = append(binary.AppendVarint(line, int64(p.Port)<<16|int64(p.ServicePort)), p.Protocol...)
		}
		_, _ = digest.Write(line) // it never fails
	}
	return digest.Sum64()
}

func readAll[T any](list func(api.Page) (api.List[T], error)) ([]T, error) {
	var pages [][]T
	page := api.Page{Limit: api.MaxLimit}
	for {
		part, err := list(page)
		pages = append(pages, part.Items)
		if err != nil || part.Next == "" {
			return slices.Concat(pages...), err
		}
		page.Cursor = part.Next
	}
}
