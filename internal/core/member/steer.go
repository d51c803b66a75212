package member

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/shard"
)

// steadyAfter is how long a replica must keep up before it is handed the lead
// for the sake of balance alone. It keeps a member that crashes again and again
// from taking its shards down with it each time.
const steadyAfter = 2 * time.Second

// heirTimeout is how long a stopping member stays for its heir's election.
const heirTimeout = 500 * time.Millisecond

// steerer moves the groups that this member leads toward the layout. Only the
// loop uses it.
type steerer struct {
	members *Members
	groups  map[cluster.Group]*history
}

// history is what a leader remembers of its group from the pass before.
type history struct {
	term, stored  uint64
	caughtUpSince map[raft.ServerID]time.Time
}

func newSteerer(m *Members) *steerer {
	return &steerer{members: m, groups: map[cluster.Group]*history{}}
}

// steer takes at most one step in each group.
func (s *steerer) steer(ctx context.Context, layout Layout, led map[cluster.Group]*shard.Shard) (answers survey, found urgency) {
	for group, replica := range led {
		if progress := replica.Progress(); s.groups[group] == nil || s.groups[group].term != progress.Term {
			s.groups[group] = &history{term: progress.Term, stored: progress.Stored}
		}
	}
	answers = s.members.survey(ctx, layout.Members)
	if answers.hasMissedProbe() {
		found = unsettled
	}

	// The steps run side by side, as one in a group that cannot commit takes seconds.
	var stepping sync.WaitGroup
	defer stepping.Wait()
	for group, replica := range led {
		state := groupState{
			leader:        replica.ID(),
			replicas:      replica.Replicas(),
			hasPreference: group != cluster.Meta,
			staying:       layout.isStaying,
			links:         func(member string) linkCount { return answers.countLinks(member, layout.Members) },
			isLinkDown:    answers.isLinkDown,
			lastHeard:     replica.LastHeardVoter(),
			seen:          s.groups[group].observe(group, answers, replica.Progress().Stored),
		}
		state.voters, state.followers = layout.Wanted(group)
		if slices.ContainsFunc(slices.Concat(state.voters, state.followers), func(member string) bool { return !state.seen[member].steady }) {
			found = max(found, unsettled)
		}
		next := state.nextStep()
		if next.action == stay || ctx.Err() != nil {
			continue
		}
		found = busy
		if next.action == handOver {
			delete(s.groups, group) // if it fails, do not try again at once
		}
		stepping.Go(func() { s.take(next, group, replica, layout) })
	}
	return answers, found
}

// observe judges each replica by the leader's log as it stood a pass ago, since
// under load none is ever level with it.
func (h *history) observe(group cluster.Group, answers survey, stored uint64) map[string]sighting {
	seen, since := map[string]sighting{}, map[raft.ServerID]time.Time{}
	for member, status := range answers {
		r := status.Groups[group]
		caughtUp := !status.Stopping && r.Progress.Term == h.term && r.Progress.Stored >= h.stored
		if caughtUp {
			if since[r.ID] = h.caughtUpSince[r.ID]; since[r.ID].IsZero() {
				since[r.ID] = time.Now()
			}
		}
		seen[member] = sighting{id: r.ID, caughtUp: caughtUp, steady: caughtUp && time.Since(since[r.ID]) >= steadyAfter}
	}
	h.stored, h.caughtUpSince = stored, since
	return seen
}

func (s *steerer) take(next step, group cluster.Group, replica *shard.Shard, layout Layout) {
	var what string
	var err error
	switch next.action {
	case add:
		what, err = "adding a replica", replica.AddFollower(next.replica)
	case promote:
		what, err = "giving a replica its vote", replica.Promote(next.replica)
	case remove:
		what, err = "removing a replica", replica.Remove(next.replica)
	case handOver:
		what, err = "handing over the lead", replica.HandOver(next.replica)
	default:
		return
	}
	log := s.members.Log.With("group", group.String(), "member", layout.nameOf(next.replica))
	if err != nil {
		log.Warn(what+" failed", "error", err)
	} else {
		log.Info(what)
	}
}

// nameOf returns the name of a replica's member, or its id if that has gone.
func (l Layout) nameOf(replica raft.ServerID) string {
	if m := l.byID(peer.MemberOf(replica)); m != nil {
		return m.Name
	}
	return string(replica)
}

// StepDown hands each group that this member leads to the live voter that has
// most of its log, and asks the others not to hand it any back. Call it once
// [Members.Run] has returned.
func (m *Members) StepDown(ctx context.Context) {
	m.stopping.Store(true)
	layout, _ := LayoutIn(m.Cluster.LocalMeta())
	answers := m.survey(ctx, layout.Members)

	var handing sync.WaitGroup
	for group, replica := range m.Cluster.Replicas() {
		if heir := answers.heir(group, replica); heir != "" && replica.Leading() {
			handing.Go(func() {
				if err := replica.HandOver(heir); err != nil {
					m.Log.Warn("handing over the lead failed", "group", group.String(), "error", err)
				}
				// The heir may need this member's vote.
				for began := time.Now(); replica.Leader() == "" && time.Since(began) < heirTimeout; {
					time.Sleep(time.Millisecond)
				}
			})
		}
	}
	handing.Wait()
}

func (s survey) heir(group cluster.Group, replica *shard.Shard) raft.ServerID {
	var best replicaStatus
	for _, r := range replica.Replicas() {
		status := s[peer.MemberOf(r.ID)]
		if candidate := status.Groups[group]; r.Voter && candidate.ID == r.ID && !status.Stopping && candidate.Progress.Stored > best.Progress.Stored {
			best = candidate
		}
	}
	return best.ID
}
