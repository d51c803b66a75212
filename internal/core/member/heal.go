package member

import (
	"slices"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/peer"
)

// outages has the time since which each member has been down, by its id. A member is down while
// no other reaches it. The meta group's leader keeps them for the length of its term.
type outages map[string]time.Time

// update returns the outages after another poll. An outage that is new to this leader is dated
// back by the members' probes, so that a change of leader does not start the wait again.
func (o outages) update(members []Member, answers statuses, now time.Time) outages {
	updated := outages{}
	for _, member := range members {
		missed := answers.missedProbes(member.ID)
		if missed == 0 {
			continue
		}
		since, known := o[member.ID]
		if !known {
			since = now.Add(-time.Duration(missed-1) * peer.ProbePeriod)
		}
		updated[member.ID] = since
	}
	return updated
}

// longerThan returns the members that have been down for at least limit, sorted. A limit of 0 is never.
func (o outages) longerThan(limit time.Duration, now time.Time) (ids []string) {
	for id, since := range o {
		if limit > 0 && now.Sub(since) >= limit {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// handover is a place in a group that healing has given to another member.
type handover struct {
	group    cluster.Group
	from, to string
}

// heal gives the places of the lost members to live members that lack them, as far as there are
// any. A lost member stays in the layout, and [Layout.plan] gives it shards again if it returns.
//
// It does nothing while half the members or more are down: that looks like a fault of the
// network or of a whole site, and the rest should not take on all the data. It also skips a
// group without a quorum, since only the return of its replicas can help that one.
func (l *Layout) heal(lost []string, alive func(id string) bool, hasQuorum func(cluster.Group) bool) (done []handover) {
	down := 0
	for _, member := range l.Members {
		if !alive(member.ID) {
			down++
		}
	}
	if 2*down >= len(l.Members) {
		return nil
	}
	for _, group := range cluster.Groups(len(l.Holders)) {
		for _, id := range lost {
			voters, _ := l.Wanted(group)
			spare := slices.DeleteFunc(l.staying(), func(other string) bool { return !alive(other) || slices.Contains(voters, other) })
			if !slices.Contains(voters, id) || len(spare) == 0 || !hasQuorum(group) {
				continue
			}
			held, _ := l.count()
			next := handover{group: group, from: id, to: slices.MinFunc(spare, byCount(held))}
			l.handOver(next)
			done = append(done, next)
		}
	}
	return done
}

func (l *Layout) handOver(h handover) {
	if h.group == cluster.Meta {
		from, to := l.byID(h.from), l.byID(h.to)
		*from, *to = *to, *from // the first members are those that vote
		return
	}
	holders := l.Holders[h.group]
	holders[slices.Index(holders, h.from)] = h.to
}

// liveVoters counts the voters of a group that answered the poll, and all its voters.
func (s statuses) liveVoters(group cluster.Group) (live, all int) {
	for _, r := range s.bestInformed(group).Replicas {
		if !r.Voter {
			continue
		}
		all++
		if s[peer.MemberOf(r.ID)].Groups[group].ID == r.ID {
			live++
		}
	}
	return live, all
}

func (s statuses) hasQuorum(group cluster.Group) bool {
	live, all := s.liveVoters(group)
	return live > all/2
}
