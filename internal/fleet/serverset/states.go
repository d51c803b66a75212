package serverset

import (
	"fmt"
	"slices"
	"time"

	"github.com/portd/portd/api"
)

// errorGrace is how long a server stays an Error before it is replaced, which
// keeps a command that cannot start from churning.
const errorGrace = 30 * time.Second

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
	case to == "" && change.ExplainsEnd() && !from.Ended():
		return refuse("state", "is %s; to say why it ended, also give the state Error, Unhealthy or Shutdown", from)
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

// answerServerAlarm moves on a server whose time in its state is up. It takes the name of its record.
func (c *controller) answerServerAlarm(name string) {
	set, s := c.find(serverOf(api.SetPrefix + name))
	if s == nil {
		return // another controller has taken over
	}
	next, alarm := *s, time.Duration(0)
	switch {
	case s.State == api.ServerStarting && s.unsynced:
		// It may have become Ready after the backup. Its time starts over at the sync.
	case s.State == api.ServerStarting && s.role == unreachable:
		alarm = timeoutOf(s.State, &set.Set)
	case s.State == api.ServerStarting:
		next = s.ended(api.ReasonStartTimeout, fmt.Sprintf("it was not Ready within %v", set.StartTimeout))
		next.State, alarm = api.ServerError, errorGrace
	case s.State == api.ServerReserved:
		next.State = api.ServerReady
	case s.State == api.ServerAllocated && s.unsynced:
		alarm = time.Duration(s.MaxDuration) // it may have begun another match after the backup
	case s.State == api.ServerAllocated:
		next = s.ended(api.ReasonMaxDuration, fmt.Sprintf("it has been Allocated for its maxDuration of %v", s.MaxDuration))
		next.State = api.ServerShutdown
	case s.State == api.ServerShutdown:
		next.Delayed = false
	default:
		next.Overdue = true
	}
	c.saveWithAlarm(set, next, &alarm)
}
