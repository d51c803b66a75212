package object

import (
	"context"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm/event"
)

// Announcer returns the events of a change to an object, which a token of some name has made.
// Before a creation and after a removal the object is nil.
type Announcer[T any] func(before, after *Stored[T], by string) event.Announcement

// AnnounceAs returns the announcer that makes one event of each change, with the object that show returns.
func AnnounceAs[T any](show func(Stored[T]) api.Object) Announcer[T] {
	return func(before, after *Stored[T], by string) event.Announcement {
		switch {
		case before == nil:
			return event.Announce(api.ActionCreated, by, show(*after))
		case after == nil:
			return event.Announce(api.ActionRemoved, by, show(*before))
		default:
			return event.Announce(api.ActionChanged, by, show(*after))
		}
	}
}

// Announcing makes events of the store's updates and deletions, and returns the store.
func (s *Store[T]) Announcing(announcer Announcer[T]) *Store[T] {
	s.announcer = announcer
	return s
}

// Announce returns the events of a write by the actor of ctx. after is nil for a removal.
func (s *Store[T]) Announce(ctx context.Context, present Stored[T], after *Stored[T]) event.Announcement {
	if s.announcer == nil {
		return ""
	}
	if !present.Exists() {
		return s.announcer(nil, after, cluster.ActorOf(ctx).Name)
	}
	return s.announcer(&present, after, cluster.ActorOf(ctx).Name)
}
