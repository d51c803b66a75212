package serverset

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
)

var anyReady = []api.Selector{{GameServerState: api.ServerReady}}

// claimRequest is a claim on one of its sets.
type claimRequest struct {
	Set   string            `json:"set"`
	Claim *api.ClaimRequest `json:"claim"`
	// OnlyRepeat takes no server, and only looks for what the id got before.
	OnlyRepeat bool `json:"onlyRepeat,omitzero"`
	// Ballot is the one under which the claim has prepared its sets, if it has.
	Ballot uint64 `json:"ballot,omitzero"`
	// Waiter names a claim that has waited, and may take the server that was offered to it.
	Waiter string `json:"waiter,omitzero"`
}

// claim returns nil if the set has no server for the claim.
func (c *controller) claim(request claimRequest) (*api.Server, error) {
	c.lastClaim = time.Now()
	set := c.sets[request.Set]
	if held := set.heldBy(request.Claim.ID); held != nil || request.OnlyRepeat {
		c.withdrawOffer(set, request.Waiter)
		return held, nil
	}
	if err := c.checkBallot(request); err != nil {
		return nil, err
	}
	if set == nil || set.Deleting {
		return nil, nil
	}
	defer c.withdrawOffer(set, request.Waiter)
	if s := set.choose(request.Claim, request.Waiter); s != nil {
		return c.take(set, s, request.Claim)
	}
	if len(set.unsynced) > 0 {
		return nil, errUnsynced
	}
	return nil, nil
}

func selectorsOf(claim *api.ClaimRequest) []api.Selector {
	if len(claim.Selectors) == 0 {
		return anyReady
	}
	return claim.Selectors
}

// choose returns the best server for a claim, or nil. It passes over those that are offered to other waiters.
func (set *setState) choose(claim *api.ClaimRequest, waiter string) *server {
	selectors := selectorsOf(claim)
	for i := range selectors {
		matches := func(s *server) bool {
			offer := set.offers[s.Name]
			return (offer == nil || offer.waiter == waiter) && selectors[i].Matches(&s.Server) && hasRoomFor(s, claim)
		}
		var chosen *server
		switch state, scheduling := selectors[i].GameServerState, cmp.Or(claim.Scheduling, set.Scheduling); {
		case len(claim.Priorities) > 0 && !slices.Equal(claim.Priorities, set.Priorities):
			chosen = set.hosts.search(state, matches, scheduling, claim.Priorities)
		case scheduling != set.Scheduling:
			chosen = set.hosts.search(state, matches, scheduling, nil)
		default:
			chosen = set.hosts.choose(state, matches)
		}
		if chosen != nil {
			return chosen
		}
	}
	return nil
}

// hasRoomFor reports whether all that a claim adds to counters and lists fits on a server.
func hasRoomFor(s *server, claim *api.ClaimRequest) bool {
	if len(claim.Counters)+len(claim.Lists) == 0 {
		return true
	}
	_, err := s.Edit(&api.ServerChange{Counters: claim.Counters, Lists: claim.Lists})
	return !errors.Is(err, api.ErrConflict)
}

func (c *controller) take(set *setState, s *server, request *api.ClaimRequest) (*api.Server, error) {
	next, err := set.edited(s, request.Change())
	if err != nil {
		return nil, err
	}
	// Even one that was Allocated gets a new version, so that a report sent before cannot undo this claim.
	next.State, next.Claim = api.ServerAllocated, &api.ServerClaim{At: time.Now().UTC()}
	next.Claim.ID, next.ClaimTeam, _ = strings.Cut(request.ID, teamMark)
	if within := cmp.Or(request.ConfirmWithin, set.Claims.ConfirmWithin); within != 0 && s.State != api.ServerAllocated {
		c.startTimer(set, timerKey{confirmTimer, s.Name}, time.Duration(within))
	}
	alarm := next.limitDuration(request.MaxDuration, set.Claims.MaxDuration)
	set.Status.Allocations++
	// A leader of feature level 1 would look only for the id's own record.
	if s.State != api.ServerAllocated && c.supports(cluster.Level2) {
		next.FirstID = request.ID
	}
	s = c.saveWithAlarm(set, next, alarm)
	if request.ID != "" {
		c.keepID(set, request.ID, s)
		c.wakeCopies(set, request.ID)
	}
	return &s.Server, nil
}

// limitDuration gives a server a claim's maxDuration, and returns its new alarm, or nil.
// Of several claims, the shortest limit holds. The set's default is only for a server that has none.
func (s *server) limitDuration(limit, byDefault api.Duration) *time.Duration {
	if s.MaxDuration == 0 {
		limit = cmp.Or(limit, byDefault)
	}
	if limit == 0 || s.MaxDuration != 0 && s.MaxDuration <= limit {
		return nil
	}
	s.MaxDuration = limit
	if s.AllocatedSince.IsZero() {
		return alarmAfter(time.Duration(limit))
	}
	return alarmAfter(time.Duration(limit) - time.Since(s.AllocatedSince))
}
