package serverset

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
)

// autoIDLifetime is how long an id that a client made up is remembered. It has to outlast only that client's retries.
const autoIDLifetime = 10 * time.Minute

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

// heldBy returns the server that a claim's id holds, or nil. The set may be nil.
func (set *setState) heldBy(id string) *api.Server {
	if set == nil {
		return nil
	}
	if earlier, repeated := set.claims[id]; repeated {
		return &set.servers[earlier.Server].Server
	}
	return nil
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
	next.State, next.Claim = api.ServerAllocated, &api.ServerClaim{ID: request.ID, At: time.Now().UTC()}
	if within := cmp.Or(request.ConfirmWithin, set.Claims.ConfirmWithin); within != 0 && s.State != api.ServerAllocated {
		c.startTimer(set, timerKey{confirmTimer, s.Name}, time.Duration(within))
	}
	alarm := next.limitDuration(request.MaxDuration, set.Claims.MaxDuration)
	set.Status.Allocations++
	s = c.saveWithAlarm(set, next, alarm)
	if request.ID != "" {
		c.storeClaim(set, request.ID, s)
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

func (c *controller) storeClaim(set *setState, id string, s *server) {
	made := claim{Server: s.Name, AllocatedAt: s.AllocatedAt}
	set.remember(id, made)
	write := claimKind.Put(object.Stored[claim]{Name: within(set.Name, id), Value: made})
	if strings.HasPrefix(id, api.AutoClaimPrefix) {
		write.Alarm = new(autoIDLifetime)
	}
	c.write(write)
}

func (set *setState) remember(id string, c claim) {
	if set.claimIDs[c.Server] == nil {
		set.claimIDs[c.Server] = nameSet{}
	}
	set.claims[id] = c
	set.claimIDs[c.Server].put(id, true)
}

// forgetClaim takes the name of a claim's record.
func (c *controller) forgetClaim(name string) {
	setName, id, _ := strings.Cut(name, "/")
	if set := c.sets[setName]; set != nil {
		delete(set.claimIDs[set.claims[id].Server], id)
		delete(set.claims, id)
	}
	c.erase(string(claimKind), name)
}

// lapseClaims forgets the claims of a server. Their records go as batches have room.
func (c *controller) lapseClaims(set *setState, server string) {
	for id := range set.claimIDs[server] {
		delete(set.claims, id)
		c.lapsedClaims = append(c.lapsedClaims, within(set.Name, id))
	}
	delete(set.claimIDs, server)
	c.stopTimer(set, timerKey{confirmTimer, server})
}

func (c *controller) dropLapsedClaims() {
	for ; len(c.lapsedClaims) > 0 && !c.full(); c.lapsedClaims = c.lapsedClaims[1:] {
		name, id, _ := strings.Cut(c.lapsedClaims[0], "/")
		if c.sets[name].heldBy(id) == nil { // else the id has been used again
			c.erase(string(claimKind), c.lapsedClaims[0])
		}
	}
}
