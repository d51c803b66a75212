package lease

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// tryTimeout bounds one commit on behalf of a waiter.
const tryTimeout = 4 * time.Second

// waitQuestion is an allocate that waits at the leader of its node's shard.
type waitQuestion struct {
	// Request has as its Wait the time that is left.
	Request api.AllocateRequest `json:"request"`
	// Since is when the wait began. It keeps the waiter's place when the leader changes.
	Since time.Time `json:"since"`
}

func (l *Leases) allocateWaiting(ctx context.Context, request api.AllocateRequest) (api.Lease, error) {
	since := time.Now()
	return l.wait.RunOnce(ctx, l.cluster.ShardOf(request.Node), func() waitQuestion {
		q := waitQuestion{Request: request, Since: since}
		q.Request.Wait = max(request.Wait-api.Duration(time.Since(since)), 0)
		return q
	})
}

// waiter is one allocate in a wait list.
type waiter struct {
	request *raftfsm.Allocate
	actor   raftfsm.Actor
	since   time.Time
	// arrival orders the waiters that have the same since.
	arrival uint64
	// group is the waiter's group in the queue, or nil. Only the queue uses it.
	group *group
	// cancelled gets an element when the waiter's id is freed. It is never received from, so
	// its length can be checked.
	cancelled chan struct{}

	// mu is held while a commit is in flight for the waiter, so that it cannot
	// leave with "nothing was changed" and be granted after all.
	mu      sync.Mutex
	left    bool
	outcome outcome       // the latest
	settled chan struct{} // closed once outcome is final
}

func (w *waiter) isOlderThan(other *waiter) bool {
	return cmp.Or(w.since.Compare(other.since), cmp.Compare(w.arrival, other.arrival)) < 0
}

type outcome struct {
	lease api.Lease
	err   error
}

func outcomeOf(node string, result *raftfsm.Result) outcome {
	if err := result.Err(); err != nil {
		return outcome{err: err}
	}
	return outcome{lease: result.Lease(node)}
}

func (o outcome) isWorthWaiting() bool {
	return errors.Is(o.err, api.ErrPortConflict) || errors.Is(o.err, api.ErrRangeExhausted)
}

// record stores the outcome of a try. The caller must hold w.mu.
func (w *waiter) record(o outcome) {
	w.outcome = o
	if !o.isWorthWaiting() {
		w.left = true
		close(w.settled)
	}
}

// leave returns the waiter's last outcome, once no commit can change it.
func (w *waiter) leave() outcome {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.left = true
	return w.outcome
}

func (l *Leases) answerWait(ctx context.Context, replica *shard.Shard, q waitQuestion) (api.Lease, error) {
	term, err := replica.Term()
	if err != nil {
		return api.Lease{}, err
	}
	// The member that forwarded the wait may have learned of the level first. Without it, the team would be dropped.
	if cluster.ActorOf(ctx).Team != "" {
		if err := l.cluster.RequireLevel(ctx, cluster.Level2, "a wait by a team's token"); err != nil {
			return api.Lease{}, err
		}
	}
	timeout := time.After(time.Duration(q.Request.Wait))
	// Round drops the monotonic reading, which forwarded waiters lack: all must be ordered by one clock.
	w := &waiter{request: (*raftfsm.Allocate)(&q.Request), actor: l.cluster.Acting(ctx), since: q.Since.Round(0), cancelled: make(chan struct{}, 1), settled: make(chan struct{})}
	freed := make(chan struct{}, 1)
	defer w.notifyOfFrees(replica.Advisor(), "", freed)()
	if w.actor.Team != "" {
		defer w.notifyOfFrees(replica.Advisor(), w.actor.Team, freed)()
	}

	group := l.cluster.ShardOf(q.Request.Node)
	w.outcome = tryFirst(ctx, replica, w, l.teams.Holdings(w.actor.Team).Outside(group))
	if !w.outcome.isWorthWaiting() {
		return w.outcome.lease, w.outcome.err
	}
	defer l.waitLists.join(term, replica, group, w)()

	var cause error
	select {
	case <-w.settled:
	case <-timeout:
	case <-freed:
		cause = api.Errorf(api.ErrConflict, "the wait was called off by a free of %q", q.Request.ID)
	case <-term.Done():
		cause = shard.ErrNotLeader
	case <-ctx.Done():
		cause = api.Errorf(api.ErrUnavailable, "the wait was cut short, as the member is stopping; nothing was changed, so try again")
	}
	last := w.leave()
	if last.isWorthWaiting() && cause != nil {
		return api.Lease{}, cause
	}
	return last.lease, last.err
}

// notifyOfFrees cancels the waiter, and sends on freed, at a free of its id by a team, or with "" by a token without one.
func (w *waiter) notifyOfFrees(advisor raftfsm.Advisor, team string, freed chan<- struct{}) (stop func()) {
	topic := raftfsm.TeamMissTopic(w.request.Node, w.request.ID, team)
	stopFreed, stopCancelled := advisor.Notify(topic, freed), advisor.Notify(topic, w.cancelled)
	return func() {
		stopCancelled()
		stopFreed()
	}
}

func tryFirst(ctx context.Context, replica *shard.Shard, w *waiter, elsewhere int) outcome {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	results, err := replica.Propose(ctx, raftfsm.As(w.actor, raftfsm.Beside(elsewhere, w.request)))
	if err != nil {
		return outcome{err: err}
	}
	return outcomeOf(w.request.Node, &results[0])
}
