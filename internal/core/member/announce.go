package member

import (
	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm/event"
)

// announceMembers makes an event for each member that a change to the layout adds, alters or removes.
// The layout is never created or removed through its store.
func announceMembers(before, after *object.Stored[Layout], by string) (all event.Announcement) {
	announce := func(action api.Action, m Member) {
		all += event.Announce(action, by, &api.Member{Name: m.Name, Address: m.Address, PeerAddress: m.PeerAddress, Version: m.Version, Leaving: m.Leaving})
	}
	for _, m := range before.Value.Members {
		if after.Value.byID(m.ID) == nil {
			announce(api.ActionRemoved, m)
		}
	}
	for _, m := range after.Value.Members {
		switch was := before.Value.byID(m.ID); {
		case was == nil:
			announce(api.ActionCreated, m)
		case was.Name != m.Name, was.Address != m.Address, was.PeerAddress != m.PeerAddress, was.Version != m.Version, was.Leaving != m.Leaving:
			announce(api.ActionChanged, m)
		}
	}
	return all
}
