package cluster

import (
	"context"
	"time"

	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// Subject is something that can be watched: a topic, in the groups that have it.
type Subject struct {
	Groups []Group
	Topic  raftfsm.Topic
	// Also has further subjects that a [Watch] wakes for.
	Also []Subject
	// Await is for a subject that is no topic. It returns once the subject may have another version than the given one, or ctx has ended.
	Await func(ctx context.Context, version string)
}

// awaited is a topic in one group, with the version that was last seen.
type awaited struct {
	group Group
	topic raftfsm.Topic
	known uint64
}

func (c *Cluster) versionsOf(ctx context.Context, subject Subject) (all []awaited) {
	versions, _ := c.change.Gather(ctx, subject.Groups, changeQuestion{Topic: subject.Topic}) // the read shows any fault
	for i, group := range subject.Groups {
		all = append(all, awaited{group, subject.Topic, versions[i]})
	}
	for _, further := range subject.Also {
		all = append(all, c.versionsOf(ctx, further)...)
	}
	return all
}

type changeQuestion struct {
	Topic raftfsm.Topic `json:"topic"`
	// Known is the version to wait for a change from, or nil not to wait.
	Known *uint64 `json:"known,omitzero"`
}

// newChangeQuery returns the long poll behind every watch. An answer only tells the watcher to
// read again, so it needs no quorum.
func newChangeQuery(c *Cluster) Query[changeQuestion, uint64] {
	return Query[changeQuestion, uint64]{
		fresh: NewTask(c, "change", func(ctx context.Context, replica *shard.Shard, q changeQuestion) (uint64, error) {
			term, err := replica.Term()
			if err != nil {
				return 0, err
			}
			return awaitChange(ctx, replica, term.Done(), q)
		}),
		stale: NewTask(c, "change.stale", func(ctx context.Context, replica *shard.Shard, q changeQuestion) (uint64, error) {
			return awaitChange(ctx, replica, replica.Lifetime().Done(), q)
		}),
	}
}

func awaitChange(ctx context.Context, replica *shard.Shard, deposed <-chan struct{}, q changeQuestion) (uint64, error) {
	if q.Known == nil {
		return replica.Advisor().Version(q.Topic), nil
	}
	wake := make(chan struct{}, 1)
	defer replica.Advisor().Notify(q.Topic, wake)()
	for {
		if version := replica.Advisor().Version(q.Topic); version != *q.Known {
			return version, nil
		}
		select {
		case <-wake:
		case <-deposed:
			return 0, shard.ErrNotLeader
		case <-ctx.Done():
			return 0, shard.ErrNotLeader
		}
	}
}

// NextVersion returns the version of a topic in a group, once that differs from
// known, or at once if known is nil. It costs nothing while nothing changes, and
// follows the leader. It fails only when ctx ends.
func (c *Cluster) NextVersion(ctx context.Context, group Group, topic raftfsm.Topic, known *uint64) (uint64, error) {
	return c.change.Ask(ctx, group, changeQuestion{Topic: topic, Known: known})
}

// Watch calls read until it returns another version than after, or the context waiting ends, and returns
// the last answer. Between reads it sleeps until the subject changes. Each read gets readTimeout.
func Watch[A any](ctx, waiting context.Context, c *Cluster, subject Subject, after string, readTimeout time.Duration,
	read func(context.Context) (answer A, version string, err error),
) (A, error) {
	for {
		reading, cancel := context.WithTimeout(ctx, readTimeout)
		// Get the versions before the read, so that a change during the read ends the wait below.
		known := c.versionsOf(reading, subject)
		answer, version, err := read(reading)
		cancel()
		switch {
		case err != nil || version != after || waiting.Err() != nil:
			return answer, err
		case subject.Await != nil:
			subject.Await(waiting, after)
		default:
			c.awaitAny(ctx, waiting, known)
		}
	}
}

func (c *Cluster) awaitAny(ctx, waiting context.Context, all []awaited) {
	ctx, wake := context.WithCancel(ctx)
	defer wake()
	for _, a := range all {
		go func() {
			defer wake()
			_, _ = c.NextVersion(ctx, a.group, a.topic, &a.known) // the next read shows any fault
		}()
	}
	select {
	case <-ctx.Done():
	case <-waiting.Done():
	}
}

// AwaitTerm waits until this member leads a group. It returns a context that ends when the
// leadership or ctx does. It fails only when ctx ends.
func (c *Cluster) AwaitTerm(ctx context.Context, group Group) (context.Context, context.CancelFunc, error) {
	for ctx.Err() == nil {
		if replica := c.Replica(group); replica != nil {
			if term, err := replica.AwaitTerm(ctx); err == nil {
				ctx, cancel := context.WithCancel(ctx)
				stop := context.AfterFunc(term, cancel)
				return ctx, func() { stop(); cancel() }, nil
			}
		}
		pauseBeforeRetry(ctx, readyTimeout) // until it has a replica again
	}
	return nil, nil, ctx.Err()
}
