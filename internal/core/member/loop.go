package member

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/shard"
)

// passTimeout bounds how long one pass of the reconcile loop waits for other members.
const passTimeout = 5 * time.Second

// ErrRemoved means that this member is no longer in the cluster.
var ErrRemoved = errors.New("this member has been removed from its cluster")

// errRetry marks a temporary failure, after which the loop goes on.
var errRetry = errors.New("not now")

// Run runs the reconcile loop until ctx ends. It returns early with [ErrRemoved], or with an
// error that retrying cannot fix.
func (m *Members) Run(ctx context.Context) error {
	go m.Port.Probe(ctx)
	go m.Cluster.ReplaceDeadLeaders(ctx)
	reconciler := newReconciler(m)
	for ctx.Err() == nil {
		before := m.localView()
		found, err := m.pass(ctx, reconciler)
		if err != nil && !errors.Is(err, errRetry) {
			return err
		}
		m.pause(ctx, found, before)
	}
	return nil
}

// pass reconciles this member and the groups that it leads once, and returns how soon to do so again.
func (m *Members) pass(ctx context.Context, reconciler *reconciler) (found urgency, err error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	// A linearizable read: after a restart, or once it has been removed from
	// the meta group, this member's own copy may be far behind.
	layout, err := m.Layout(ctx)
	if err != nil {
		return busy, errRetry
	}
	if err := m.reconcileSelf(ctx, layout); err != nil {
		return busy, err
	}

	led := map[cluster.Group]*shard.Shard{}
	for group, replica := range m.Cluster.Replicas() {
		if replica.Leading() {
			led[group] = replica
		}
		if group != cluster.Meta && !layout.wants(group, m.Self.ID) {
			found = unsettled
		}
	}
	if len(led) == 0 {
		return found, nil
	}
	answers, ofGroups := reconciler.reconcile(ctx, layout, led)
	if meta := led[cluster.Meta]; meta != nil {
		lost := reconciler.watchMembers(layout, answers, meta.Progress().Term)
		// Healing does not wait for the groups to settle, as one slow replica would hold it up for all.
		mayRevise := ofGroups != busy || len(lost) > 0
		if mayRevise && m.reconcileLayout(ctx, layout, answers, lost) {
			return busy, nil
		}
	}
	return max(found, ofGroups), nil
}

// reconcileSelf starts and deletes this member's replicas as the layout says, and updates the
// member's entry in the layout if its name, addresses or version have changed.
func (m *Members) reconcileSelf(ctx context.Context, layout Layout) error {
	recorded := layout.byID(m.Self.ID)
	if recorded == nil {
		return ErrRemoved
	}
	if sameName := layout.byName(m.Self.Name); sameName != nil && sameName != recorded {
		return fmt.Errorf("another member is named %s; this one is %s", m.Self.Name, recorded.Name)
	}
	if err := CheckLevel(layout.FeatureLevel); err != nil {
		return err
	}
	m.Port.SetMembers(layout.Peers())
	m.Cluster.SetNames(layout.names())
	err := m.Dir.Update(func(i *datadir.Identity) {
		i.Name, i.Peers, i.FeatureLevel = m.Self.Name, layout.Peers(), layout.FeatureLevel
	})
	if err != nil {
		return fmt.Errorf("the disk is full or failing: %w", err)
	}
	if !m.Cluster.Supports(layout.FeatureLevel) { // a new leader may know of a higher level already
		m.Cluster.SetLevel(layout.FeatureLevel)
	}
	for _, group := range m.Cluster.Shards() {
		if err := m.reconcileReplica(ctx, layout, group); err != nil {
			return fmt.Errorf("%s: %w", group, err)
		}
	}

	if m.asRecorded(*recorded) != *recorded {
		_, err := m.update(ctx, func(l *Layout) error {
			if recorded := l.byID(m.Self.ID); recorded != nil && (recorded.Name == m.Self.Name || l.byName(m.Self.Name) == nil) {
				*recorded = m.asRecorded(*recorded)
			}
			return nil
		})
		if err != nil {
			return errRetry
		}
	}
	m.recorded.Store(true)
	return nil
}

func (m *Members) asRecorded(present Member) Member {
	self := m.Self
	self.Leaving = present.Leaving
	return self
}

// CheckLevel refuses a cluster whose feature level this version lacks.
func CheckLevel(level int) error {
	if level > SupportedLevel {
		return fmt.Errorf("the cluster is at feature level %d, and this version of portd has only %d; upgrade it", level, SupportedLevel)
	}
	return nil
}

func (m *Members) reconcileReplica(ctx context.Context, layout Layout, group cluster.Group) error {
	held := m.Cluster.Replica(group) != nil
	switch {
	case layout.wants(group, m.Self.ID):
		return m.Cluster.AddReplica(group)
	case held && m.isOutOf(ctx, group, m.Self.ID):
		m.Log.Info("deleting a replica that has moved away", "group", group.String())
		return m.Cluster.DropReplica(group)
	}
	return nil
}

// isOutOf reports whether a group's committed configuration lacks a member. It returns false if
// the group does not answer.
func (m *Members) isOutOf(ctx context.Context, group cluster.Group, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	replicas, err := m.replicas.Run(ctx, group, struct{}{})
	return err == nil && !slices.ContainsFunc(replicas, func(r shard.Replica) bool { return peer.MemberOf(r.ID) == id })
}

// reconcileLayout runs at the meta group's leader. It deletes the members that have left every
// group, gives replicas to members that are alive again, takes them from the lost ones, and
// raises the feature level.
func (m *Members) reconcileLayout(ctx context.Context, layout Layout, answers statuses, lost []string) (hasWork bool) {
	var gone []string
	for _, member := range layout.Members {
		if member.Leaving {
			hasWork = true
			if !slices.ContainsFunc(m.Cluster.Groups(), func(g cluster.Group) bool { return !m.isOutOf(ctx, g, member.ID) }) {
				gone = append(gone, member.ID)
			}
		}
	}
	revised := layout.clone()
	revised.Members = slices.DeleteFunc(revised.Members, func(member Member) bool { return slices.Contains(gone, member.ID) })
	revised.FeatureLevel = max(revised.FeatureLevel, revised.commonLevel())
	revised.plan(answers.isAlive)
	healed := revised.heal(lost, answers.isAlive, answers.hasQuorum)
	if reflect.DeepEqual(revised, layout) {
		return hasWork
	}

	// If this fails, or the layout has changed meanwhile, the next pass sees it.
	stored, err := m.update(ctx, func(present *Layout) error {
		if reflect.DeepEqual(*present, layout) {
			*present = revised
		}
		return nil
	})
	if err == nil && reflect.DeepEqual(stored, revised) {
		names := layout.names()
		for _, h := range healed {
			m.Log.Warn("healing: a member has been down for --heal-after, so another takes its place",
				"group", h.group.String(), "from", names[h.from], "to", names[h.to])
		}
	}
	return true
}
