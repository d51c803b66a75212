package cli

import (
	"context"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

func (q *serverQuery) watchable(s session) watchable[api.Server] {
	return watchable[api.Server]{
		kind: api.KindServer, print: printServers, matches: q.matches,
		key: func(server api.Server) string { return server.Set + "/" + server.Name },
		// A server can lose its state, labels and claim, so those are no part of the filter.
		events: &api.EventFilter{Set: q.set, Node: q.filter.Node},
		read: func(ctx context.Context, watch client.ReadOption) (api.List[api.Server], error) {
			if q.set != "" {
				return q.list(ctx, s, watch)
			}
			// The version of the sets differs after every change to a server.
			sets, err := s.SetPage(ctx, api.Page{Limit: 1}, append(q.stale.options(), watch)...)
			if err != nil {
				return api.List[api.Server]{}, err
			}
			list, err := q.list(ctx, s, client.ReadOption{})
			list.Version = sets.Version
			return list, err
		},
	}
}

// watchOne follows a server until it has been removed. It can still be read then, and that shows how it ended.
func (q *serverQuery) watchOne(s session, server api.Server) error {
	isRemoved := false
	return watchOne(q.watchable(s), func(ctx context.Context, watch client.ReadOption) (api.Server, error) {
		if isRemoved {
			return api.Server{}, api.ErrNotFound
		}
		present, err := s.Server(ctx, server.Set, server.Name, append(q.stale.options(), watch)...)
		isRemoved = !present.RemovedAt.IsZero()
		return present, err
	}).watch(s, q.stale)
}
