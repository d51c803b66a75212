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

// steadyAfter is how long a replica must keep up before leadership moves to it only for
// balance. Without the wait, a member in a crash loop would interrupt its shards at every
// crash.
const steadyAfter = 2 * time.Second

// successorTimeout is how long a stopping member waits for its successor to be elected.
const successorTimeout = 500 * time.Millisecond

// reconciler changes the Raft configuration of the groups that this member leads, to match the
// layout. Only the goroutine of [Members.Run] uses it.
type reconciler struct {
	members *Members
	groups  map[cluster.Group]*history
	// outages is from the last poll as the meta group's leader, which was in metaTerm.
	outages  outages
	metaTerm uint64
}

// history is what a leader remembers about its group from the previous pass.
type history struct {
	term, stored  uint64
	caughtUpSince map[raft.ServerID]time.Time
}

func newReconciler(m *Members) *reconciler {
	return &reconciler{members: m, groups: map[cluster.Group]*history{}}
}

// reconcile makes at most one change in each of the led groups.
func (s *reconciler) reconcile(ctx context.Context, layout Layout, led map[cluster.Group]*shard.Shard) (answers statuses, found urgency) {
	for group, replica := range led {
		progress := replica.Progress()
		if s.groups[group] == nil || s.groups[group].term != progress.Term {
			s.groups[group] = &history{term: progress.Term, stored: progress.Stored}
		}
	}
	answers = s.members.pollStatus(ctx, layout.Members)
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
		if next.action == transferLeadership {
			delete(s.groups, group) // if it fails, do not try again at once
		}
		stepping.Go(func() { s.take(next, group, replica, layout) })
	}
	return answers, found
}

// watchMembers runs at the meta group's leader after each poll. It publishes the members' health,
// and returns those that have been down long enough to be healed.
func (s *reconciler) watchMembers(layout Layout, answers statuses, term uint64) (lost []string) {
	s.members.health.Store(healthOf(layout, answers, term))
	if term != s.metaTerm {
		s.outages, s.metaTerm = nil, term // a member may have been back in between
	}
	s.outages = s.outages.update(layout.Members, answers, time.Now())
	return s.outages.longerThan(s.members.HealAfter, time.Now())
}

// observe decides which replicas have caught up. It compares each with the leader's log as of
// the previous pass, because under load no follower ever has the leader's latest entry.
func (h *history) observe(group cluster.Group, answers statuses, stored uint64) map[string]observedReplica {
	seen, since := map[string]observedReplica{}, map[raft.ServerID]time.Time{}
	for member, status := range answers {
		r := status.Groups[group]
		caughtUp := !status.Stopping && r.Progress.Term == h.term && r.Progress.Stored >= h.stored
		if caughtUp {
			since[r.ID] = h.caughtUpSince[r.ID]
			if since[r.ID].IsZero() {
				since[r.ID] = time.Now()
			}
		}
		seen[member] = observedReplica{id: r.ID, copying: r.Copying, caughtUp: caughtUp, steady: caughtUp && time.Since(since[r.ID]) >= steadyAfter}
	}
	h.stored, h.caughtUpSince = stored, since
	return seen
}

func (s *reconciler) take(next step, group cluster.Group, replica *shard.Shard, layout Layout) {
	var what string
	var err error
	switch next.action {
	case add:
		what, err = "adding a replica", replica.AddFollower(next.replica)
	case promote:
		what, err = "giving a replica its vote", replica.Promote(next.replica)
	case demote:
		what, err = "taking a replica's vote", replica.Demote(next.replica)
	case remove:
		what, err = "removing a replica", replica.Remove(next.replica)
	case transferLeadership:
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

// StepDown transfers the leadership of each group that this member leads to the live voter with
// the longest log. It also marks this member as stopping, so that others do not transfer any
// back. Call it after [Members.Run] has returned.
func (m *Members) StepDown(ctx context.Context) {
	m.stopping.Store(true)
	layout, _ := LayoutIn(m.Cluster.LocalMeta())
	answers := m.pollStatus(ctx, layout.Members)

	var handing sync.WaitGroup
	for group, replica := range m.Cluster.Replicas() {
		if successor := answers.successor(group, replica); successor != "" && replica.Leading() {
			handing.Go(func() {
				if err := replica.HandOver(successor); err != nil {
					m.Log.Warn("handing over the lead failed", "group", group.String(), "error", err)
				}
				// Stay until the election is over, as the successor may need this member's vote.
				for began := time.Now(); replica.Leader() == "" && time.Since(began) < successorTimeout; {
					time.Sleep(time.Millisecond)
				}
			})
		}
	}
	handing.Wait()
}

func (s statuses) successor(group cluster.Group, replica *shard.Shard) raft.ServerID {
	var best replicaStatus
	for _, r := range replica.Replicas() {
		status := s[peer.MemberOf(r.ID)]
		candidate := status.Groups[group]
		if r.Voter && candidate.ID == r.ID && !status.Stopping && candidate.Progress.Stored > best.Progress.Stored {
			best = candidate
		}
	}
	return best.ID
}
