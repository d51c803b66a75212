package object

import (
	"context"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
)

// Store reads and changes the objects of a kind, through any member.
type Store[T any] struct {
	kind    Kind[T]
	cluster *cluster.Cluster
	// groupsOf returns the group of a name, or for "" all that have the kind.
	groupsOf func(name string) []cluster.Group
	get      cluster.Query[[]string, []Stored[T]]
	list     cluster.Query[cluster.Window, cluster.Part[Stored[T]]]
	// announcer is nil if its changes are no events.
	announcer Announcer[T]
}

// NewStore returns the store of a kind that is kept in the meta group.
func NewStore[T any](c *cluster.Cluster, kind Kind[T]) *Store[T] {
	return newStore(c, kind, func(string) []cluster.Group { return []cluster.Group{cluster.Meta} })
}

// NewShardedStore returns the store of a kind whose objects are on the shards of their names.
func NewShardedStore[T any](c *cluster.Cluster, kind Kind[T]) *Store[T] {
	return newStore(c, kind, c.ShardsOf)
}

func newStore[T any](c *cluster.Cluster, kind Kind[T], groupsOf func(string) []cluster.Group) *Store[T] {
	return &Store[T]{
		kind:     kind,
		cluster:  c,
		groupsOf: groupsOf,
		get: cluster.NewQuery(c, string(kind)+".get", func(view *raftfsm.View, names []string) []Stored[T] {
			objects := make([]Stored[T], len(names))
			for i, name := range names {
				objects[i] = kind.Get(view, name)
			}
			return objects
		}),
		list: cluster.NewQuery(c, string(kind)+".list", func(view *raftfsm.View, window cluster.Window) cluster.Part[Stored[T]] {
			return cluster.NewPart(kind.after(view, window.After), kind.weigh, window, kind.Version(view))
		}),
	}
}

// GroupOf returns the group that has the named object.
func (s *Store[T]) GroupOf(name string) cluster.Group { return s.groupsOf(name)[0] }

// Subject returns what to watch for an object, or with "" for all of the kind.
func (s *Store[T]) Subject(name string) cluster.Subject {
	return cluster.Subject{Groups: s.groupsOf(name), Topic: raftfsm.RecordsTopic(string(s.kind), name)}
}

// Get returns the named object, which may not exist.
func (s *Store[T]) Get(ctx context.Context, name string) (Stored[T], error) {
	objects, err := s.get.Ask(ctx, s.GroupOf(name), []string{name})
	if err != nil {
		return Stored[T]{}, err
	}
	return objects[0], nil
}

// GetMany is Get for each name, in one read of each group.
func (s *Store[T]) GetMany(ctx context.Context, names []string) ([]Stored[T], error) {
	return cluster.Scatter(ctx, names, s.GroupOf, s.get.Ask)
}

// List returns a page of the objects, in name order.
func (s *Store[T]) List(ctx context.Context, page api.Page) (api.List[Stored[T]], error) {
	window, err := cluster.WindowOf(ctx, page, len(s.groupsOf("")))
	if err != nil {
		return api.List[Stored[T]]{}, err
	}
	parts, err := s.list.Gather(ctx, s.groupsOf(""), window)
	return cluster.MergeParts(parts, window, func(object *Stored[T]) string { return object.Name }), err
}

// Update stores the value that change makes of the present object, and calls it
// again if another writer came between. An unchanged value is not written.
func (s *Store[T]) Update(ctx context.Context, name string, change func(Stored[T]) (T, error)) (Stored[T], error) {
	for {
		present, err := s.Get(ctx, name)
		if err != nil {
			return Stored[T]{}, err
		}
		before, next := s.kind.Put(present), present
		if next.Value, err = change(present); err != nil {
			return Stored[T]{}, err
		}
		write := s.kind.Put(next)
		if present.Exists() && write == before {
			return present, nil
		}
		// change may have altered what present shares with it.
		write.Announce = s.Announce(ctx, s.kind.decode(before.Record), &next)
		result, err := s.cluster.ProposeAnnounced(ctx, s.GroupOf(name), write)
		if err != nil {
			return Stored[T]{}, err
		}
		if result.Changed {
			next.Version = result.Version
			return next, nil
		}
	}
}

// Delete removes the named object if meant agrees, and reports whether it did.
func (s *Store[T]) Delete(ctx context.Context, name string, meant func(T) bool) (bool, error) {
	for {
		present, err := s.Get(ctx, name)
		if err != nil || !present.Exists() || !meant(present.Value) {
			return false, err
		}
		removal := s.kind.Remove(present)
		removal.Announce = s.Announce(ctx, present, nil)
		result, err := s.cluster.ProposeAnnounced(ctx, s.GroupOf(name), removal)
		if err != nil || result.Changed {
			return err == nil, err
		}
	}
}
