package member

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/internal/tick"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

const (
	// verifyTimeout bounds a scheduled verify. It is far more than the largest shard takes.
	verifyTimeout = 5 * time.Minute
	// verifyAgainAfter is the longest that a result with problems stands, as a restart of one
	// member is enough to cause one.
	verifyAgainAfter = 5 * time.Minute
	// verifyAfterStart gives the other members time to start before an overdue verify runs.
	verifyAfterStart = time.Minute
	verifyTimerPoll  = 4 * tick.Period
)

// The last result is a record of the meta group, so that every member can show it and the next
// leader keeps the schedule. It is written from [cluster.Level2] on.
const (
	verifyKind object.Kind[verifyResult] = "verify"
	verifyName string                    = "last"
)

// verifyResult is the outcome of one verify of all groups.
type verifyResult struct {
	// Cluster is the id of the cluster. One that is restored inherits the record, and ignores it.
	Cluster string    `json:"cluster"`
	At      time.Time `json:"at"`
	// Groups has the findings of each group, in the order of [cluster.Groups].
	Groups []findings `json:"groups"`
}

// of returns the result if it is about the given cluster, and otherwise an empty one.
func (r verifyResult) of(layout Layout) verifyResult {
	if r.Cluster != layout.ID {
		return verifyResult{}
	}
	return r
}

func lastVerifyIn(meta *raftfsm.View) verifyResult {
	layout, _ := LayoutIn(meta)
	return verifyKind.Get(meta, verifyName).Value.of(layout)
}

// shown returns the result as the API has it, or nil if verify has not run yet.
func (r verifyResult) shown() *api.LastVerification {
	if r.At.IsZero() {
		return nil
	}
	problems := problemsOf(r.Groups)
	return &api.LastVerification{At: r.At, OK: len(problems) == 0, Problems: problems, Differs: differs(r.Groups)}
}

// keepUnrefuted carries over the earlier differences of each group that could not be checked in
// full. Otherwise a faulty replica would seem cured for as long as it is down.
func (r verifyResult) keepUnrefuted(earlier verifyResult) verifyResult {
	r.Groups = slices.Clone(r.Groups)
	for i, before := range earlier.Groups {
		if now := &r.Groups[i]; len(now.Unchecked) > 0 && len(now.Differences) == 0 {
			now.Differences = before.Differences
		}
	}
	return r
}

// isDue reports whether the next verify should run, in a process that has run for uptime.
func (r verifyResult) isDue(every, uptime time.Duration, now time.Time) bool {
	if r.At.IsZero() {
		return uptime >= every
	}
	if len(problemsOf(r.Groups)) > 0 {
		every = min(every, verifyAgainAfter)
	}
	// The time is in the future if the last leader's clock was ahead.
	return uptime >= min(every, verifyAfterStart) && now.Sub(r.At).Abs() >= every
}

// VerifyOnSchedule runs verify at the interval of the configuration, while this member leads the
// meta group. It returns nil when ctx ends.
func (m *Members) VerifyOnSchedule(ctx context.Context) error {
	started := time.Now()
	for m.VerifyEvery > 0 && retry.Sleep(ctx, tick.Until(verifyTimerPoll)) {
		meta := m.ledMeta()
		if meta != nil && m.Cluster.Supports(cluster.Level2) && lastVerifyIn(meta.Local()).isDue(m.VerifyEvery, time.Since(started), time.Now()) {
			m.runScheduledVerify(ctx)
		}
	}
	return nil
}

func (m *Members) runScheduledVerify(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	layout, _ := LayoutIn(m.Cluster.LocalMeta())
	// A group without a leader must not hide a difference in another, so it is no error here.
	found, _ := cluster.Gather(ctx, m.Cluster.Groups(), func(ctx context.Context, group cluster.Group, layout Layout) (findings, error) {
		found, err := m.verifyGroup(ctx, group, layout)
		if err != nil {
			found.Unchecked = []string{group.String() + " could not be checked: " + api.AsError(err).Message}
		}
		return found, nil
	}, layout)
	if !errors.Is(ctx.Err(), context.Canceled) {
		m.recordVerify(ctx, layout, found)
	}
}

// recordVerify logs what a verify has found, and stores it as the last result.
func (m *Members) recordVerify(ctx context.Context, layout Layout, found []findings) {
	for _, group := range found {
		for _, difference := range group.Differences {
			m.Log.Error("verify found a difference", "problem", difference)
		}
		for _, unchecked := range group.Unchecked {
			m.Log.Warn("verify is incomplete", "problem", unchecked)
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), passTimeout)
	defer cancel()
	result := verifyResult{Cluster: layout.ID, At: time.Now().UTC().Truncate(time.Millisecond), Groups: found}
	_, err := m.verifyResults.Update(ctx, verifyName, func(earlier object.Stored[verifyResult]) (verifyResult, error) {
		return result.keepUnrefuted(earlier.Value.of(layout)), nil
	})
	if err != nil {
		m.Log.Warn("cannot store the result of verify", "error", err)
	}
}

// ledMeta returns this member's replica of the meta group if that leads, and otherwise nil.
func (m *Members) ledMeta() *shard.Shard {
	if meta := m.Cluster.Replica(cluster.Meta); meta != nil && meta.Leading() {
		return meta
	}
	return nil
}
