package member

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/shard"
)

// Ready returns why this member cannot serve everything, or nil.
//
// The first time, the member must also count toward the quorum of each group that the layout
// puts it in. A rolling restart waits for Ready before it stops the next member, and would
// otherwise lose a quorum.
func (m *Members) Ready(ctx context.Context) error {
	if m.stopping.Load() {
		return api.Errorf(api.ErrUnavailable, "this member is stopping")
	}
	if err := m.Cluster.Ready(ctx); err != nil {
		return err
	}
	if err := m.checkLinks(ctx); err != nil || m.wasReady.Load() {
		return err
	}
	layout, err := m.Layout(ctx)
	if err != nil {
		return err
	}
	if !m.recorded.Load() {
		return api.Errorf(api.ErrUnavailable, "this member is taking its place in the cluster")
	}
	err = m.Cluster.Check(ctx, func(ctx context.Context, group cluster.Group) (fault string) {
		if !layout.wants(group, m.Self.ID) {
			return ""
		}
		replicas, err := m.replicas.Run(ctx, group, struct{}{})
		switch {
		case err != nil:
			return cluster.NoLeader
		case !layout.countsOn(m.Self.ID, group, replicas):
			return "is taking this member in"
		case !m.Cluster.CaughtUp(ctx, group):
			return "is catching up"
		}
		return ""
	})
	if err == nil {
		m.wasReady.Store(true)
	}
	return err
}

// checkLinks finds network faults that a small call to each leader would miss: a link that
// works one way, one that loses large packets, and one that is down between a shard's leader
// and the meta group's leader, where the scheduler runs.
func (m *Members) checkLinks(ctx context.Context) error {
	layout, _ := LayoutIn(m.Cluster.LocalMeta())
	leaders := map[cluster.Group]string{}
	involved := []Member{m.Self}
	for _, group := range m.Cluster.Groups() {
		leaders[group] = m.Cluster.Leader(group)
		if !slices.ContainsFunc(involved, func(member Member) bool { return member.ID == leaders[group] }) {
			involved = append(involved, Member{ID: leaders[group]})
		}
	}
	answers := m.pollStatus(ctx, involved)
	return m.Cluster.Check(ctx, func(_ context.Context, group cluster.Group) (fault string) {
		for _, caller := range []string{m.Self.ID, leaders[cluster.Meta]} {
			if answers.isLinkDown(caller, leaders[group]) {
				return fmt.Sprintf("is led by %s, whose link with %s is down", layout.nameOf(raft.ServerID(leaders[group])), layout.nameOf(raft.ServerID(caller)))
			}
		}
		return ""
	})
}

// countsOn reports whether a member has the vote that it should have in a group, and no member
// that has been replaced still has one.
func (l Layout) countsOn(id string, group cluster.Group, replicas []shard.Replica) bool {
	voters, _ := l.Wanted(group)
	votes := slices.ContainsFunc(replicas, func(r shard.Replica) bool { return r.Voter && peer.MemberOf(r.ID) == id })
	hasReplacedVoter := slices.ContainsFunc(replicas, func(r shard.Replica) bool { return r.Voter && l.byID(peer.MemberOf(r.ID)) == nil })
	return (votes || !slices.Contains(voters, id)) && !hasReplacedVoter
}
