package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// The pause between tries while a group has no leader doubles from the first
// to the second.
const (
	firstPause   = 2 * time.Millisecond
	longestPause = 50 * time.Millisecond
)

// Propose commits commands, in order and in one entry, to a group.
func (c *Cluster) Propose(ctx context.Context, group Group, commands ...raftfsm.Command) ([]raftfsm.Result, error) {
	return untilLed(ctx, group, func() ([]raftfsm.Result, error) {
		return c.replica(group).Propose(ctx, commands...)
	})
}

// untilLed repeats try for as long as it fails for want of a leader.
func untilLed[T any](ctx context.Context, group Group, try func() (T, error)) (T, error) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		answer, err := try()
		if err == nil {
			return answer, nil
		}
		if errors.Is(err, shard.ErrNotLeader) && sleep(ctx, pause) {
			continue
		}
		return answer, explain(group, err)
	}
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}

// explain puts a shard's error in the API's terms.
func explain(group Group, err error) *api.Error {
	switch {
	case errors.Is(err, shard.ErrNotLeader):
		return api.Errorf(api.ErrUnavailable, "%s has no leader within reach; nothing was changed, so try again", group)
	case errors.Is(err, shard.ErrOverloaded):
		return api.Errorf(api.ErrOverloaded, "the queue of %s is full; nothing was changed, so try again after a pause", group)
	case errors.Is(err, shard.ErrOutcomeUnknown):
		return api.Errorf(api.ErrOutcomeUnknown, "%s: %v; repeat the request until it is answered", group, err)
	default:
		return api.AsError(err)
	}
}
