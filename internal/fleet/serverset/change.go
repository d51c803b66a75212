package serverset

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

type changeRequest struct {
	serverRef
	Change *api.ServerChange `json:"change"`
}

type changeAnswer struct {
	Server api.Server `json:"server"`
	// Stop is set if the server is Shutdown, and its lease is to be stopped now.
	Stop *raftfsm.Stop `json:"stop,omitzero"`
}

// Change changes one server.
func (s *Sets) Change(ctx context.Context, set, name string, change *api.ServerChange) (api.Server, error) {
	if err := change.Normalize(); err != nil {
		return api.Server{}, err
	}
	if err := s.checkListChanges(ctx, change.Lists); err != nil {
		return api.Server{}, err
	}
	if err := s.checkChangeLevel(ctx, change); err != nil {
		return api.Server{}, err
	}
	answer, err := runAt(ctx, s, set, s.change, changeRequest{serverRef{set, name}, change})
	if stop := answer.Stop; stop != nil {
		// So that the lease shows it by the time of the answer. The scheduler makes up for a failure.
		_, _ = s.cluster.Propose(ctx, s.cluster.ShardOf(stop.Node), *stop)
	}
	return answer.Server, err
}

func (c *controller) change(request changeRequest) (answer changeAnswer, err error) {
	set, s := c.find(request.serverRef)
	if s == nil {
		return answer, noSuchServer(request.serverRef)
	}
	if sequence := request.Change.Sequence; sequence != 0 && sequence <= s.Sequence {
		return changeAnswer{Server: s.Server}, nil
	}
	if err := checkChange(&s.Server, request.Change); err != nil {
		return answer, err
	}
	if s, err = c.apply(set, s, request.Change); err != nil {
		return answer, err
	}
	answer.Server = s.Server
	if s.isStopping() && s.hasLease() {
		answer.Stop = new(s.stopping(&set.Set))
	}
	return answer, nil
}

// apply makes a change that the server's state allows, and writes nothing for a repeat.
func (c *controller) apply(set *setState, s *server, change *api.ServerChange) (*server, error) {
	next, err := set.edited(s, change)
	if err != nil {
		return nil, err
	}
	next.takeReport(change)
	if change.State == api.ServerAllocated {
		c.stopTimer(set, timerKey{confirmTimer, s.Name})
	}
	switch {
	case change.State == api.ServerReserved:
		return c.saveWithAlarm(set, next, new(time.Duration(change.ReserveFor))), nil
	case reflect.DeepEqual(next.Server, s.Server) && next.Unlimited == s.Unlimited && next.Lost == s.Lost:
		return s, nil
	case next.State == api.ServerShutdown:
		return c.shutDown(set, next), nil
	default:
		return c.save(set, next), nil
	}
}

// takeReport gives a server the state of a change, and what it says of the process.
func (s *server) takeReport(change *api.ServerChange) {
	if change.State.Ended() {
		*s = s.ended(cmp.Or(change.Reason, api.ReasonRequested), change.Message)
	}
	if change.State == api.ServerShutdown {
		s.Lost = nil // or a take-back would undo the stop
	}
	s.State, s.Sequence = cmp.Or(change.State, s.State), max(change.Sequence, s.Sequence)
	s.Message, s.ExitCode, s.Output = cmp.Or(s.Message, change.Message), cmp.Or(s.ExitCode, change.ExitCode), cmp.Or(s.Output, change.Output)
	s.Unlimited = cmp.Or(change.LimitsNotEnforced, s.Unlimited)
	if change.Uptime != 0 {
		s.StartedAt = timestamp().Add(-time.Duration(change.Uptime))
	}
}
