package history

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/eventlog"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/internal/wakeup"
	"github.com/portd/portd/shard"
)

const (
	// copyTimeout bounds the copying of one segment.
	copyTimeout = 30 * time.Second
	// copyPatience is how long readers and removals wait for a replica that may have missing events, and does not answer.
	// It is still asked after that.
	copyPatience = 30 * time.Second

	firstCopyPause, longestCopyPause = 100 * time.Millisecond, 5 * time.Second
)

type copyQuestion struct {
	Group   cluster.Group `json:"group"`
	After   uint64        `json:"after"`
	Through uint64        `json:"through"`
	Bytes   int64         `json:"bytes"`
}

func (h *History) answerExport(_ context.Context, q copyQuestion) (eventlog.Copy, error) {
	log := h.Cluster.EventLog(q.Group)
	for log != nil {
		if copied, err := log.Export(q.After, q.Through, q.Bytes); !errors.Is(err, eventlog.ErrMissing) {
			return copied, err
		}
	}
	return eventlog.Copy{}, nil
}

// Run drops the events that have grown old, and copies those that this member's replicas lack, until ctx ends.
func (h *History) Run(ctx context.Context) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { h.Store.Run(ctx) })
	wakes := make([]chan struct{}, len(h.Cluster.Groups()))
	for i, group := range h.Cluster.Groups() {
		wakes[i] = make(chan struct{}, 1)
		workers.Go(func() { h.keepWhole(ctx, group, wakes[i]) })
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-h.Store.Gapped():
		}
		for _, wake := range wakes {
			wakeup.Send(wake)
		}
	}
}

// keepWhole fills the gaps of a group's log each time that it is woken.
func (h *History) keepWhole(ctx context.Context, group cluster.Group, wake <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		}
		if log := h.Cluster.EventLog(group); log.Mending() {
			h.mend(ctx, group, log)
		}
	}
}

// mend asks the other members for a log's gaps, until each that may have them has answered.
func (h *History) mend(ctx context.Context, group cluster.Group, log *eventlog.Log) {
	pauses := retry.NewBackoff(firstCopyPause, longestCopyPause)
	var silentSince time.Time
	for h.Cluster.EventLog(group) == log {
		_, round := log.Gaps()
		switch err := h.copyGaps(ctx, group, log); {
		case err == nil && log.Settle(round):
			return
		case err == nil:
			continue
		case errors.Is(err, errCannotStore): // it never settles, so that the replica which has the events is kept
		case silentSince.IsZero():
			silentSince = time.Now()
		case time.Since(silentSince) > copyPatience && log.Mending() && log.Settle(round):
			h.Log.Warn("the history lacks events, and a replica that may have them does not answer", "group", group.String())
		}
		if !pauses.Wait(ctx) {
			return
		}
	}
}

// copyGaps asks each other member once, and returns nil if there is nothing more to be had.
func (h *History) copyGaps(ctx context.Context, group cluster.Group, log *eventlog.Log) error {
	var silent []string
	var dropped uint64
	for _, member := range h.Port.Others() {
		theirs, err := h.copyFrom(ctx, member, group, log)
		if errors.Is(err, errCannotStore) {
			return err
		}
		if err != nil {
			silent = append(silent, member)
		}
		dropped = max(dropped, theirs)
	}
	gaps, _ := log.Gaps()
	if len(silent) == 0 || len(gaps) == 0 || gaps[len(gaps)-1].Through.Count <= dropped {
		return nil
	}
	var replicas []shard.Replica
	if replica := h.Cluster.Replica(group); replica != nil {
		replicas = replica.Replicas() // none, until it has heard of its group
	}
	if len(replicas) == 0 || slices.ContainsFunc(replicas, func(r shard.Replica) bool { return slices.Contains(silent, peer.MemberOf(r.ID)) }) {
		return errSilent
	}
	return nil
}

var (
	errCannotStore = errors.New("the copy cannot be stored")
	errSilent      = errors.New("a replica does not answer")
)

// copyFrom copies what a member has of the gaps, and returns the last event that the member has dropped.
func (h *History) copyFrom(ctx context.Context, member string, group cluster.Group, log *eventlog.Log) (dropped uint64, _ error) {
	gaps, _ := log.Gaps()
	for _, gap := range gaps {
		for after := gap.After; after < gap.Through.Count; {
			calling, cancel := context.WithTimeout(ctx, copyTimeout)
			copied, err := h.export.CallBulk(calling, member, copyQuestion{group, after, gap.Through.Count, log.CopyBytes()})
			cancel()
			if err != nil {
				return dropped, err
			}
			dropped = copied.Dropped
			if copied.Reached <= after {
				break
			}
			if log.Import(copied) != nil {
				return dropped, errCannotStore
			}
			after = copied.Reached
		}
	}
	return dropped, nil
}
