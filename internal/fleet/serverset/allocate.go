package serverset

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
)

// allocateRequest is a claim by the rules of Agones's allocator, on one shard.
type allocateRequest struct {
	// Set is empty for all the shard's sets.
	Set   string           `json:"set,omitzero"`
	Claim api.ClaimRequest `json:"claim"`
}

// Allocate is a claim by the rules of Agones's allocator. It has neither sets nor an id: the first
// selector that matches in any set wins. What does not fit on the server is cut, not refused.
// An actor with a team sees only that team's sets.
// After any error but [api.ErrOutcomeUnknown] and [api.ErrInternal], no server was claimed.
func (s *Sets) Allocate(ctx context.Context, claim api.ClaimRequest) (api.Server, error) {
	claim.Sets, claim.ID = []string{"any"}, api.AutoClaimPrefix+rand.Text()
	if err := claim.Normalize(); err != nil {
		return api.Server{}, err
	}
	if err := s.checkListChanges(ctx, claim.Lists); err != nil {
		return api.Server{}, err
	}
	if err := s.cluster.RequireLevel(ctx, cluster.Level2, "the allocator"); err != nil {
		return api.Server{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	return s.countClaim(s.allocateBySelectors(ctx, claim))
}

func (s *Sets) allocateBySelectors(ctx context.Context, claim api.ClaimRequest) (claimed *api.Server, err error) {
	for left := selectorsOf(&claim); len(left) > 0 && claimed == nil && err == nil; {
		// Selectors in a row that name the same set share one commit.
		set, count := left[0].Set(), 1
		for set != "" && count < len(left) && left[count].Set() == set {
			count++
		}
		claim.Selectors, left = left[:count], left[count:]
		if set == "" {
			claimed, err = s.allocateAnywhere(ctx, claim)
		} else {
			claimed, err = s.allocateAt(ctx, s.cluster.ShardOf(set), allocateRequest{set, claim})
		}
	}
	if claimed == nil && err == nil {
		err = api.Errorf(api.ErrNoServerReady, "there is no available GameServer to allocate: none matches the selectors")
	}
	return claimed, err
}

// allocateAnywhere asks one shard after another. It finds no match only if all have answered.
func (s *Sets) allocateAnywhere(ctx context.Context, claim api.ClaimRequest) (_ *api.Server, failure error) {
	// A shard without a leader would use up the time, so it comes last.
	var led, leaderless []cluster.Group
	shards := s.cluster.Shards()
	for _, i := range mathrand.Perm(len(shards)) {
		if s.cluster.Leader(shards[i]) != "" {
			led = append(led, shards[i])
		} else {
			leaderless = append(leaderless, shards[i])
		}
	}
	for _, group := range slices.Concat(led, leaderless) {
		claimed, err := s.allocateAt(ctx, group, allocateRequest{Claim: claim})
		if errors.Is(err, api.ErrUnavailable) || errors.Is(err, api.ErrOverloaded) {
			failure = err
		} else if claimed != nil || err != nil {
			return claimed, err
		}
	}
	return nil, failure
}

// allocateAt repeats a claim whose outcome is unknown, which its id makes safe. From then on only a
// server settles it: the first copy could still arrive after the answer that none matches.
func (s *Sets) allocateAt(ctx context.Context, group cluster.Group, request allocateRequest) (*api.Server, error) {
	claimed, err := s.allocate.RunOnce(ctx, group, func() allocateRequest { return request })
	if errors.Is(err, api.ErrOutcomeUnknown) {
		if claimed, _ = s.allocate.Run(ctx, group, request); claimed != nil {
			return claimed, nil
		}
	}
	return claimed, err
}

// allocate returns nil if no set has a server for the claim.
func (c *controller) allocate(request allocateRequest) (*api.Server, error) {
	c.lastClaim = time.Now()
	sets := c.sets
	if request.Set != "" {
		sets = map[string]*setState{request.Set: c.sets[request.Set]}
	}
	if acting := c.actor.Team; acting != "" {
		team := c.state().Team(acting)
		if team == nil {
			return nil, raftfsm.NoSuchTeam(acting)
		}
		sets = maps.Clone(sets)
		maps.DeleteFunc(sets, func(name string, _ *setState) bool { return !team.Owns(name) })
	}
	for _, set := range sets {
		if held := set.heldBy(request.Claim.ID); held != nil {
			return held, nil
		}
	}

	// Without its actions, the claim matches servers that have no room for them too.
	search := request.Claim
	search.Counters, search.Lists = nil, nil
	for i := range request.Claim.Selectors {
		search.Selectors = request.Claim.Selectors[i : i+1]
		for _, set := range sets {
			if set == nil || set.Deleting {
				continue
			}
			if s := set.choose(&search, ""); s != nil {
				return c.take(set, s, cutToFit(request.Claim, &s.Server))
			}
		}
	}
	return nil, nil
}

// cutToFit returns a claim whose actions stop at a server's capacities, and leave out the keys that it lacks.
func cutToFit(claim api.ClaimRequest, server *api.Server) *api.ClaimRequest {
	counters, lists := map[string]api.CounterChange{}, map[string]api.ListChange{}
	for key, change := range claim.Counters {
		if counter, found := server.Counters[key]; found {
			if change.Action == api.Increment {
				room := max(*cmp.Or(change.Capacity, &counter.Capacity)-counter.Count, 0)
				change.Amount = new(min(*change.Amount, room))
			}
			counters[key] = change
		}
	}
	for key, change := range claim.Lists {
		if list, found := server.Lists[key]; found {
			change.AddValues = valuesThatFit(list, change)
			lists[key] = change
		}
	}
	claim.Counters, claim.Lists = counters, lists
	return &claim
}

func valuesThatFit(list api.ValueList, change api.ListChange) (fitting []string) {
	capacity := int(*cmp.Or(change.Capacity, &list.Capacity))
	present := nameSet{}
	for _, value := range list.Values[:min(len(list.Values), capacity)] {
		present.put(value, true)
	}
	for _, value := range change.DeleteValues {
		present.put(value, false)
	}
	for _, value := range change.AddValues {
		if len(present) < capacity {
			present.put(value, true)
			fitting = append(fitting, value)
		}
	}
	return fitting
}
