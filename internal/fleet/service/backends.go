package service

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
)

// Subject returns what to watch for the list, with "", or for what is stored of one service.
func (s *Services) Subject(name string) cluster.Subject { return s.store.Subject(name) }

// SubjectWithBackends returns what to watch for all that [Services.Get] shows.
func (s *Services) SubjectWithBackends(service *api.Service) cluster.Subject {
	subject := s.Subject(service.Name)
	if subject.Also = []cluster.Subject{s.nodes.StandingsSubject()}; service.Set != "" {
		subject.Also = append(subject.Also, s.sets.Subject(service.Set))
	}
	return subject
}

// Get returns a service with its backends.
func (s *Services) Get(ctx context.Context, name string) (api.Service, error) {
	stored, err := s.stored(ctx, name)
	if err != nil {
		return api.Service{}, err
	}
	return s.withBackends(ctx, show(stored))
}

// answer returns a service that has been written as Get would, so that a watch
// from its version waits. The write stands even if the backends cannot be read.
func (s *Services) answer(ctx context.Context, written api.Service) api.Service {
	if service, err := s.withBackends(ctx, written); err == nil {
		return service
	}
	return written
}

func (s *Services) withBackends(ctx context.Context, service api.Service) (api.Service, error) {
	nodes, err := readAll(func(page api.Page) (api.List[api.Standing], error) { return s.nodes.Standings(ctx, page) })
	var servers []api.Server
	if err == nil && service.Set != "" {
		servers, err = readAll(func(page api.Page) (api.List[api.Server], error) {
			return s.sets.Servers(ctx, service.Set, api.ServerFilter{}, page)
		})
	}
	if err != nil && !errors.Is(err, api.ErrNotFound) { // the set need not exist yet
		return api.Service{}, err
	}

	service.Status.Backends = service.BackendsAmong(nodes, servers)
	digest := xxhash.New()
	err = json.NewEncoder(digest).Encode(service.Status.Backends)
	service.Version += "." + strconv.FormatUint(digest.Sum64(), 36)
	return service, err
}

func readAll[T any](list func(api.Page) (api.List[T], error)) (all []T, _ error) {
	for page := (api.Page{Limit: api.MaxLimit}); ; {
		part, err := list(page)
		if all, page.Cursor = append(all, part.Items...), part.Next; err != nil || part.Next == "" {
			return all, err
		}
	}
}
