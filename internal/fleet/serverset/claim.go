package serverset

import (
	"context"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/shard"
)

var anyReady = []api.Selector{{GameServerState: api.ServerReady}}

// claimRequest is a claim on one of its sets.
type claimRequest struct {
	Set   string            `json:"set"`
	Claim *api.ClaimRequest `json:"claim"`
	// OnlyRepeat takes no server, and only looks for what the id got before.
	OnlyRepeat bool `json:"onlyRepeat,omitzero"`
}

// Claim makes one server Allocated, and returns it.
func (s *Sets) Claim(ctx context.Context, request *api.ClaimRequest) (_ api.Server, err error) {
	if err := request.Normalize(); err != nil {
		return api.Server{}, err
	}
	var claimed *api.Server
	if request.ID != "" && len(request.Sets) > 1 {
		claimed, err = runAt(ctx, s, request.Sets[0], s.claimAny, request)
	} else {
		claimed, err = s.tryEach(ctx, request, false)
	}
	switch {
	case err != nil:
		s.claims.WithLabelValues(claimFailed).Inc()
		return api.Server{}, err
	case claimed == nil:
		s.claims.WithLabelValues(claimUnmet).Inc()
		return api.Server{}, api.Errorf(api.ErrNoServerReady,
			"no server of %s matches the claim; check that the set exists and has Ready servers, on nodes that need no sync, or try again later", strings.Join(request.Sets, " or "))
	}
	s.claims.WithLabelValues(claimMet).Inc()
	return *claimed, nil
}

// tryEach returns nil if no set has a server for the claim.
func (s *Sets) tryEach(ctx context.Context, request *api.ClaimRequest, onlyRepeat bool) (*api.Server, error) {
	for _, set := range request.Sets {
		if claimed, err := s.claimFrom(ctx, claimRequest{set, request, onlyRepeat}); claimed != nil || err != nil {
			return claimed, err
		}
	}
	return nil, nil
}

// claimOnce serves a claim that has an id and several sets. An earlier copy may
// have been served by a later set, so it asks them all before it takes a server.
// It runs at the first set's leader, where copies that overlap become one.
func (s *Sets) claimOnce(ctx context.Context, replica *shard.Shard, request *api.ClaimRequest) (*api.Server, error) {
	if !replica.Leading() {
		return nil, shard.ErrNotLeader
	}
	claimed, err, _ := s.repeats.Do(within(strings.Join(request.Sets, ","), request.ID), func() (any, error) {
		if claimed, err := s.tryEach(ctx, request, true); claimed != nil || err != nil {
			return claimed, err
		}
		return s.tryEach(ctx, request, false)
	})
	return claimed.(*api.Server), err
}

func (c *controller) claim(request claimRequest) (*api.Server, error) {
	c.lastClaim = time.Now()
	set, id, selectors := c.sets[request.Set], request.Claim.ID, request.Claim.Selectors
	if set == nil {
		return nil, nil
	}
	if earlier, repeated := set.claims[id]; repeated {
		return &set.servers[earlier.Server].Server, nil
	}
	if request.OnlyRepeat || set.Deleting {
		return nil, nil
	}
	if len(selectors) == 0 {
		selectors = anyReady
	}
	for i := range selectors {
		if s := set.hosts.choose(&selectors[i]); s != nil {
			return c.take(set, s, request.Claim)
		}
	}
	if len(set.unsynced) > 0 {
		return nil, errUnsynced
	}
	return nil, nil
}

func (c *controller) take(set *setState, s *server, request *api.ClaimRequest) (*api.Server, error) {
	next, err := set.edited(s, request.Change())
	if err != nil {
		return nil, err
	}
	// Even one that was Allocated gets a new version, so that a report sent before cannot undo this claim.
	next.State = api.ServerAllocated
	if s = c.saveWithAlarm(set, next, nil); request.ID != "" {
		made := claim{Server: s.Name, AllocatedAt: s.AllocatedAt}
		set.remember(request.ID, made)
		c.write(claimKind.Put(object.Stored[claim]{Name: within(set.Name, request.ID), Value: made}))
	}
	return &s.Server, nil
}

func (set *setState) remember(id string, c claim) {
	set.claims[id], set.claimIDs[c.Server] = c, append(set.claimIDs[c.Server], id)
}

// lapseClaims forgets the claims of a server. Their records go as batches have room.
func (c *controller) lapseClaims(set *setState, server string) {
	for _, id := range set.claimIDs[server] {
		delete(set.claims, id)
		c.lapsedClaims = append(c.lapsedClaims, within(set.Name, id))
	}
	delete(set.claimIDs, server)
}

func (c *controller) dropLapsedClaims() {
	for ; len(c.lapsedClaims) > 0 && !c.full(); c.lapsedClaims = c.lapsedClaims[1:] {
		name, id, _ := strings.Cut(c.lapsedClaims[0], "/")
		if set := c.sets[name]; set == nil || set.claims[id] == (claim{}) { // else the id has been used again
			c.write(claimKind.Remove(object.Stored[claim]{Name: c.lapsedClaims[0]}))
		}
	}
}
