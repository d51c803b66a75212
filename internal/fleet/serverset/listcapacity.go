package serverset

import (
	"context"
	"errors"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
)

// The most that a list may hold is a setting of each member. Only the member that receives a
// request checks it, so what is stored stays valid whichever member leads, and whatever its setting.

const largeList = "a list with a capacity over the default"

// checkListChanges refuses a capacity over this member's limit, in the lists of a claim or a change.
func (s *Sets) checkListChanges(ctx context.Context, lists map[string]api.ListChange) error {
	var large []string
	for key, list := range lists {
		if list.Capacity != nil && *list.Capacity > api.DefaultCapacity {
			large = append(large, key)
		}
	}
	slices.Sort(large)
	for _, key := range large {
		if err := api.CheckListCapacity("lists."+key+".capacity", *lists[key].Capacity, s.maxListCapacity); err != nil {
			return err
		}
	}
	return s.requireLevel2If(ctx, len(large) > 0, largeList)
}

// checkTemplateLists takes a normalized set.
func (s *Sets) checkTemplateLists(ctx context.Context, set *api.Set) error {
	if set.Template.CheckListCapacities(nil, api.DefaultCapacity) == nil {
		return nil
	}
	present, err := s.stored(ctx, set.Name)
	if err != nil && !errors.Is(err, api.ErrNotFound) {
		return err
	}
	if err := set.Template.CheckListCapacities(present.Template, s.maxListCapacity); err != nil {
		return err
	}
	return s.cluster.RequireLevel(ctx, cluster.Level2, largeList)
}
