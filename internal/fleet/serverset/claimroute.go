package serverset

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
)

// The member that receives a claim takes it from set to set. The controllers' part is in claim.go.

// Claim makes one server Allocated, and returns it. If the claim waits, ctx must end when its caller hangs up.
func (s *Sets) Claim(ctx context.Context, request *api.ClaimRequest) (api.Server, error) {
	if err := request.Normalize(); err != nil {
		return api.Server{}, err
	}
	if err := s.checkListChanges(ctx, request.Lists); err != nil {
		return api.Server{}, err
	}
	request.ID = idWithin(cluster.ActorOf(ctx).Team, request.ID)
	return s.countClaim(s.claimOrWait(ctx, request))
}

func (s *Sets) countClaim(claimed *api.Server, err error) (api.Server, error) {
	switch {
	case errors.Is(err, api.ErrNoServerReady):
		s.claims.WithLabelValues(claimUnmet).Inc()
		return api.Server{}, err
	case err != nil:
		s.claims.WithLabelValues(claimFailed).Inc()
		return api.Server{}, err
	}
	s.claims.WithLabelValues(claimMet).Inc()
	return *claimed, nil
}

func (s *Sets) claimOrWait(ctx context.Context, request *api.ClaimRequest) (*api.Server, error) {
	if err := s.checkClaimLevel(ctx, request); err != nil {
		return nil, err
	}
	waiting := newWaitingClaim(request)
	claimed, err := s.claimNow(ctx, claimRequest{Claim: request})
	if claimed != nil || err != nil && (request.Wait == 0 || !tookNone(err)) {
		return claimed, err
	}
	if err := s.checkAnyExists(ctx, request.Sets); err != nil {
		return nil, err
	}
	if request.Wait > 0 {
		claimed, err = s.waitForServer(ctx, waiting)
	}
	if claimed == nil && err == nil {
		err = api.Errorf(api.ErrNoServerReady,
			"no server of %s matches the claim; check that the set has Ready servers with room for it, on nodes that need no sync, or try again later", strings.Join(request.Sets, " or "))
	}
	return claimed, err
}

// tookNone reports whether a claim that failed may be tried again, as it was certainly not applied.
func tookNone(err error) bool { return errors.Is(err, api.ErrUnavailable) }

// claimNow returns nil if no set has a server for the claim. It fills in the request's set.
func (s *Sets) claimNow(ctx context.Context, request claimRequest) (*api.Server, error) {
	// Most requests come with a deadline that is near enough, and are spared a timer of their own.
	if deadline, has := ctx.Deadline(); !has || time.Until(deadline) > claimTimeout {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, claimTimeout)
		defer cancel()
	}
	if err := s.teams.MayWrite(ctx, "sets", request.Claim.Sets...); err != nil {
		return nil, err
	}
	if request.Claim.ID == "" || len(request.Claim.Sets) == 1 {
		claimed, err := s.tryEach(ctx, request)
		if !isContested(err) {
			return claimed, err
		}
	} else if !s.cluster.Supports(cluster.Level2) {
		return runAt(ctx, s, request.Claim.Sets[0], s.claimAny, request.Claim)
	}
	return s.claimByBallot(ctx, request)
}

func (s *Sets) tryEach(ctx context.Context, request claimRequest) (*api.Server, error) {
	for _, request.Set = range request.Claim.Sets {
		if claimed, err := s.claimFrom(ctx, request); claimed != nil || err != nil {
			return claimed, err
		}
	}
	return nil, nil
}

// checkAnyExists tells a mistyped name from an empty pool. A set that cannot be read is taken to exist.
func (s *Sets) checkAnyExists(ctx context.Context, sets []string) error {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout/4)
	defer cancel()
	for _, set := range sets {
		if _, err := s.stored(ctx, set); !errors.Is(err, api.ErrNotFound) {
			return nil
		}
	}
	err := api.Errorf(api.ErrNoServerReady, "there is no set %s; check the name against the list of sets", strings.Join(sets, " or "))
	err.Reason = api.ReasonNoSuchSet
	return err
}
