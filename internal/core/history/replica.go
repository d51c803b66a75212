package history

import (
	"context"
	"errors"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/eventlog"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm/event"
	"github.com/portd/portd/shard"
)

// A leader may lack events that another replica has: while it copies them, or because it cannot store them.
// It then passes the read on to that replica, which first applies all that the leader has.

const (
	// catchUpTime is how long such a replica may take for that. It looks every catchUpPoll.
	catchUpTime, catchUpPoll = 500 * time.Millisecond, 5 * time.Millisecond
	// passOnPause is the wait before the replicas are asked again.
	passOnPause = 100 * time.Millisecond
)

// source says which replica of which group may answer a read. The default is the leader.
type source struct {
	Group cluster.Group `json:"group"`
	// Stale lets any replica answer.
	Stale bool `json:"stale,omitzero"`
	// PassedOnAt is set on a read that was passed on: the events that the replica must have applied.
	PassedOnAt *uint64 `json:"passedOnAt,omitzero"`
}

func sourceOf(ctx context.Context, group cluster.Group) source {
	return source{Group: group, Stale: cluster.AllowsStale(ctx)}
}

// logOf returns this member's log of a group.
func (h *History) logOf(ctx context.Context, group cluster.Group) (*eventlog.Log, error) {
	if err := h.checkKept(ctx); err != nil {
		return nil, err
	}
	log := h.Cluster.EventLog(group)
	if log == nil {
		return nil, shard.ErrNotLeader // its replica is being closed
	}
	return log, nil
}

// logToRead returns a replica's log, if that may answer. Unless the read is stale, the log then has the events of every answered write.
func (h *History) logToRead(ctx context.Context, replica *shard.Shard, from source) (*eventlog.Log, error) {
	switch {
	case from.PassedOnAt != nil:
		return h.logThatHas(ctx, from.Group, *from.PassedOnAt)
	case !from.Stale:
		if err := replica.ConfirmLead(ctx); err != nil {
			return nil, err
		}
	case replica.Progress().Applied == 0:
		return nil, shard.ErrNotLeader // a new replica, which knows nothing yet
	}
	return h.logOf(ctx, from.Group)
}

// logThatHas returns this member's log of a group, once the replica has applied some number of events.
func (h *History) logThatHas(ctx context.Context, group cluster.Group, count uint64) (*eventlog.Log, error) {
	log, err := h.logOf(ctx, group)
	ctx, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	for err == nil && log.Head().Count < count {
		if !retry.Sleep(ctx, catchUpPoll) {
			return nil, shard.ErrNotLeader
		}
	}
	return log, err
}

// search is a read of a log that has an answer of type A.
type search[A any] struct {
	source
	// isEnough reports whether a log that starts at a position has all that is asked for.
	isEnough func(start event.Position) bool
	// here answers from this replica's log, and at from another member's.
	here func(ctx context.Context, start event.Position) (A, error)
	at   func(ctx context.Context, member string, from source) (A, error)
}

func (s search[A]) run(ctx context.Context, replica *shard.Shard, log *eventlog.Log) (answer A, err error) {
	searching, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	for {
		start, settled := log.Start()
		if settled == nil || s.isEnough(start) {
			if answer, err = s.here(searching, start); !errors.Is(err, eventlog.ErrMissing) {
				return answer, err
			}
			continue
		}
		if s.PassedOnAt != nil {
			return answer, shard.ErrNotLeader
		}
		for _, other := range replica.Replicas() {
			if other.ID == replica.ID() {
				continue
			}
			if answer, err = s.at(searching, peer.MemberOf(other.ID), source{Group: s.Group, PassedOnAt: new(log.Head().Count)}); err == nil {
				return answer, nil
			}
		}
		select {
		case <-settled:
		case <-time.After(passOnPause):
		case <-searching.Done():
			return answer, api.Errorf(api.ErrUnavailable, "the replicas of %s within reach lack some older events, which are still being sought; try again", s.Group)
		}
	}
}
