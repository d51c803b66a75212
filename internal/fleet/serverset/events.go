package serverset

import (
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/raftfsm/event"
)

// announceServer returns the event of a write of a server's record, if it is one: a new server or state, a claim or a report.
func (c *controller) announceServer(before, after *server) event.Announcement {
	switch {
	case !c.supports(cluster.Level2):
		return ""
	case before == nil:
		return event.AnnounceStored(api.ActionCreated, c.actor.Name, &after.Server)
	case before.State != after.State || after.requested:
		return event.AnnounceStored(api.ActionChanged, c.actor.Name, &after.Server)
	default:
		return ""
	}
}

// emit adds an event to the batch that goes with no write.
func (c *controller) emit(action api.Action, object api.Object) {
	if c.supports(cluster.Level2) {
		c.write(raftfsm.Write{OnlyCheck: true, Announce: event.Announce(action, c.actor.Name, object)})
	}
}

// announceRevised makes one event for each set that a job or a pass has revised, in however many steps.
func (c *controller) announceRevised() {
	for _, set := range c.revised {
		c.announceSet(set, set.record())
	}
	c.revised = nil
}

func (c *controller) announceSet(set *setState, record setRecord) {
	action := api.ActionChanged
	if set.unannounced {
		action = api.ActionCreated
	}
	set.announced, set.unannounced = record.Status, false
	c.emit(action, new(record.show()))
}

// differBeyondSums reports whether a set's rollout or conditions differ between two statuses.
func differBeyondSums(a, b *api.SetStatus) bool {
	sameReason := func(a, b api.Condition) bool { return a.Reason == b.Reason }
	return a.Rollout.State != b.Rollout.State || !slices.EqualFunc(a.Conditions, b.Conditions, sameReason)
}
