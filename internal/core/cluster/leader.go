package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/shard"
)

// The pause between tries while a group has no leader doubles from firstPause to longestPause.
const (
	firstPause   = time.Millisecond
	longestPause = 25 * time.Millisecond
	// lastTryMargin is the least time that must remain before the deadline to start a try. A
	// try that is cut off has an unknown outcome (504), whereas one never sent is a clear 503.
	lastTryMargin = 250 * time.Millisecond
)

// leaderOf returns the leader of a group according to the local replica, or "".
func (c *Cluster) leaderOf(group Group) string {
	if replica := c.Replica(group); replica != nil {
		if leader := replica.Leader(); leader != "" {
			return peer.MemberOf(leader)
		}
	}
	return ""
}

// target returns the member to try next for a group, after some tries: its leader as far as is known, or else each member in turn.
// A member that does not lead says who does. A try of one that fails its probes may take long to fail, so those come last.
func (c *Cluster) target(group Group, tries int) string {
	port := c.config.Port
	if leader := c.leaderOf(group); leader != "" {
		return leader
	}
	if hint := c.slot(group).hint.Load(); hint != nil && (tries > 0 || !port.IsSilent(*hint)) {
		return *hint
	}
	others := port.Others()
	if answering := slices.DeleteFunc(slices.Clone(others), port.IsSilent); tries < len(answering) {
		others = answering
	}
	if len(others) == 0 {
		return port.ID()
	}
	return others[c.slot(group).guesses.Add(1)%uint32(len(others))]
}

// Leader returns the member that led a group when this one last heard of it, or "".
func (c *Cluster) Leader(group Group) string {
	if leader := c.leaderOf(group); leader != "" {
		return leader
	}
	if hint := c.slot(group).hint.Load(); hint != nil {
		return *hint
	}
	return ""
}

// redirect is the answer of a member that does not lead.
type redirect struct {
	leader string // or ""
}

func (redirect) Error() string { return shard.ErrNotLeader.Error() }
func (redirect) Unwrap() error { return shard.ErrNotLeader }

// atLeader calls try with the member that seems to lead a group, for as long as
// it fails with ErrNotLeader or ErrNotSent.
func atLeader[T any](ctx context.Context, c *Cluster, group Group, try func(member string) (T, error)) (T, error) {
	slot := c.slot(group)
	pauses := retry.NewBackoff(firstPause, longestPause)
	for tries := 0; ; tries++ {
		if callerGaveUp(ctx, tries > 0) {
			return *new(T), Abandoned()
		}
		member := c.target(group, tries)
		answer, err := try(member)
		if err == nil {
			slot.remember(member)
			return answer, nil
		}
		if !errors.Is(err, shard.ErrNotLeader) && !errors.Is(err, peer.ErrNotSent) {
			return answer, explain(group, err)
		}
		if r, _ := errors.AsType[redirect](err); r.leader != "" && r.leader != member {
			slot.remember(r.leader)
		} else {
			slot.hint.Store(nil)
		}
		if !pauseBeforeRetry(ctx, pauses.Next()) {
			return answer, explain(group, err)
		}
	}
}

func (s *slot) remember(leader string) {
	if hint := s.hint.Load(); hint == nil || *hint != leader {
		s.hint.Store(new(leader))
	}
}

// pauseBeforeRetry returns false if there is no time for another try.
func pauseBeforeRetry(ctx context.Context, pause time.Duration) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < pause+lastTryMargin {
		return false
	}
	return retry.Sleep(ctx, pause)
}

// explain converts an error of a shard or a peer to an API error.
func explain(group Group, err error) *api.Error {
	switch {
	case errors.Is(err, shard.ErrNotLeader), errors.Is(err, peer.ErrNotSent):
		return api.Errorf(api.ErrUnavailable, "%s has no leader within reach; nothing was changed, so try again", group)
	case errors.Is(err, shard.ErrOverloaded):
		return api.Errorf(api.ErrOverloaded, "the queue of %s is full; nothing was changed, so try again after a pause", group)
	case errors.Is(err, shard.ErrOutcomeUnknown), errors.Is(err, peer.ErrNoAnswer):
		return api.Errorf(api.ErrOutcomeUnknown, "the write to %s may or may not have been applied; repeat the request until it is answered (%v)", group, err)
	default:
		return api.AsError(err)
	}
}
