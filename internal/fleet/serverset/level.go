package serverset

import (
	"context"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/shard"
)

// A leader of feature level 1 would drop the fields that it does not know. So requests
// that have any wait until the upgrade is complete, but for what reports say of an end.

func (s *Sets) checkSetLevel(ctx context.Context, set *api.Set) error {
	full := *set
	fillSetDefaults(&full)
	isNew := set.Strategy != nil || set.AllocationOverflow != nil || set.Claims != api.ClaimLimits{} ||
		full.LostAfter != api.DefaultLostAfter || *full.StopDelay != api.DefaultStopDelay ||
		set.Namespace != "" || len(set.Labels)+len(set.Annotations) > 0
	if t := set.Template; t != nil {
		isNew = isNew || t.Build != "" || t.Image != "" || len(t.Env)+len(t.Annotations) > 0 || t.Health != nil || t.Resources != api.ResourceRequirements{}
	}
	return s.requireLevel2If(ctx, isNew, "a set with these fields")
}

func (s *Sets) checkChangeLevel(ctx context.Context, change *api.ServerChange) error {
	isNew := len(change.Annotations)+len(change.RemoveLabels)+len(change.RemoveAnnotations) > 0 || change.Sequence != 0
	return s.requireLevel2If(ctx, isNew, "a change with a sequence or of annotations, or the removal of a label,")
}

func (s *Sets) checkClaimLevel(ctx context.Context, claim *api.ClaimRequest) error {
	isNew := claim.Wait+claim.ConfirmWithin+claim.MaxDuration > 0 || len(claim.Annotations)+len(claim.Priorities) > 0 || claim.Scheduling != "" ||
		slices.ContainsFunc(claim.Selectors, func(selector api.Selector) bool { return len(selector.MatchExpressions) > 0 })
	return s.requireLevel2If(ctx, isNew, "a claim with these fields")
}

func (s *Sets) requireLevel2If(ctx context.Context, needed bool, request string) error {
	if !needed {
		return nil
	}
	return s.cluster.RequireLevel(ctx, cluster.Level2, request)
}

// claimOnce serves a claim that has an id and several sets, for a member that knows of no ballots yet.
// An earlier copy may have been served by a later set, so it asks them all before it takes a server.
// It runs at the first set's leader, where copies that overlap become one.
func (s *Sets) claimOnce(ctx context.Context, replica *shard.Shard, claim *api.ClaimRequest) (*api.Server, error) {
	if !replica.Leading() {
		return nil, shard.ErrNotLeader
	}
	claimed, err, _ := s.repeats.Do(within(strings.Join(claim.Sets, ","), claim.ID), func() (any, error) {
		if claimed, err := s.tryEach(ctx, claimRequest{Claim: claim, OnlyRepeat: true}); claimed != nil || err != nil {
			return claimed, err
		}
		return s.tryEach(ctx, claimRequest{Claim: claim})
	})
	return claimed.(*api.Server), err
}
