package serverset

import (
	"slices"
	"time"

	"github.com/portd/portd/api"
)

// ends are the states with no way back, in the only order in which they may follow each other.
var ends = []api.ServerState{api.ServerError, api.ServerUnhealthy, api.ServerShutdown}

// checkChange returns why a server cannot take a change, or nil.
func checkChange(s *api.Server, change *api.ServerChange) error {
	refuse := func(field, format string, args ...any) error {
		err := api.Errorf(api.ErrConflict, "the server %s "+format, append([]any{s.Name}, args...)...)
		err.Field = field
		return err
	}
	switch from, to := s.State, change.State; {
	case change.IfVersion != "" && change.IfVersion != s.Version:
		return refuse("ifVersion", "has changed, and has the version %s; read it again", s.Version)
	case to == "":
	case slices.Index(ends, to) < slices.Index(ends, from):
		return refuse("state", "is %s, from which there is no way back to %s", from, to)
	case from == api.ServerPending && to.Serving():
		return refuse("state", "is Pending, and cannot be %s before it has a node", to)
	case from == api.ServerAllocated && to != from && to.Serving() && change.IfVersion == "":
		return refuse("ifVersion", "is Allocated; give ifVersion to make it %s, so that a late retry cannot undo a claim", to)
	}
	return nil
}

// timeoutOf returns how long a server may stay in a state, or 0 for ever.
func timeoutOf(state api.ServerState, set *api.Set) time.Duration {
	switch state {
	case api.ServerStarting:
		return time.Duration(set.StartTimeout)
	case api.ServerError:
		return errorGrace
	default:
		return 0
	}
}

// answerAlarms moves on the servers whose time is up. It runs first in a batch,
// when the log and the controller agree. Saving a server removes its notice, which
// raises the signal again for any that did not fit.
func (c *controller) answerAlarms() {
	for name := range c.replica.Local().Rung(string(serverKind)) {
		set, s := c.find(serverOf(api.SetPrefix + name))
		if s == nil || c.full() {
			return // without the server, another controller has taken over
		}
		next, alarm := *s, time.Duration(0)
		switch s.State {
		case api.ServerStarting:
			// An unsynced one may have become Ready after the backup. Its time starts over at the sync.
			if !s.unsynced {
				next.State, alarm = api.ServerError, errorGrace
			}
		case api.ServerReserved:
			next.State = api.ServerReady
		default:
			next.Overdue = true
		}
		c.saveWithAlarm(set, next, &alarm)
	}
}
