package history

import (
	"context"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/eventlog"
	"github.com/portd/portd/raftfsm/event"
	"github.com/portd/portd/shard"
)

// This is one group's part in a read of events. It runs at the group's leader.

type readMode int

const (
	readForward  readMode = iota // the oldest matches after From
	readBackward                 // the newest matches
	readNothing                  // only the present
)

type readQuestion struct {
	source
	Mode   readMode        `json:"mode,omitzero"`
	Filter api.EventFilter `json:"filter"`
	From   place           `json:"from,omitzero"`
	// The answer ends with the event that brings it to Limit, or to Bytes.
	Limit int `json:"limit"`
	Bytes int `json:"bytes"`
	// Follows says that the reader will soon ask again.
	Follows bool `json:"follows,omitzero"`
	// HasWaited says that it has read up to From in the same request. It then misses nothing if only events that do not match are dropped.
	HasWaited bool `json:"hasWaited,omitzero"`
}

// groupEvents has the matches after the event After and up to the event Reached.
type groupEvents struct {
	After   uint64 `json:"after"`
	Reached uint64 `json:"reached"`
	// Events is an [event.Run], and Numbers has the number of each.
	Events  []byte   `json:"events,omitempty"`
	Numbers []uint64 `json:"numbers,omitempty"`
	// More says that Reached is not the group's last event or, of the newest, that older ones were left out for their size.
	More bool `json:"more,omitzero"`
}

func (g *groupEvents) add(number uint64, raw event.Raw) {
	g.Numbers, g.Events = append(g.Numbers, number), raw.AppendTo(g.Events)
}

func (h *History) answerRead(ctx context.Context, replica *shard.Shard, q readQuestion) (groupEvents, error) {
	log, err := h.logToRead(ctx, replica, q.source)
	if err != nil {
		return groupEvents{}, err
	}
	if q.Mode == readNothing {
		return groupEvents{Reached: log.Head().Count}, nil
	}
	if q.From != oldest && !q.Stale && q.From.number() > log.Head().Count {
		// The cursor may be from a replica that has applied sooner. If it stays ahead, the answer says so.
		_, _ = h.logThatHas(ctx, q.Group, q.From.number())
	}
	return search[groupEvents]{
		source:   q.source,
		isEnough: func(start event.Position) bool { return q.isEnough(log, start) },
		here:     func(ctx context.Context, start event.Position) (groupEvents, error) { return q.answer(ctx, log, start) },
		at: func(ctx context.Context, member string, from source) (groupEvents, error) {
			passed := q
			passed.source, passed.Follows, passed.HasWaited = from, false, false
			return h.read.RunAt(ctx, member, q.Group, passed)
		},
	}.run(ctx, replica, log)
}

func (q *readQuestion) isEnough(log *eventlog.Log, start event.Position) bool {
	if q.From == oldest {
		return q.Filter.Since.UnixMilli() > start.Time
	}
	return q.From.number() >= start.Count || q.HasWaited && log.HasMatchesAfter(q.Filter, q.From.number())
}

func (q *readQuestion) answer(ctx context.Context, log *eventlog.Log, start event.Position) (groupEvents, error) {
	switch {
	case q.Mode == readBackward:
		return readNewest(ctx, log, q, start.Count)
	case q.From == oldest:
		return readOldest(ctx, log, q, start.Count)
	case !q.isEnough(log, start):
		return groupEvents{}, expired("events after it have been dropped")
	case q.From.number() > log.Head().Count && !q.Stale:
		return groupEvents{}, expired("it is ahead of the cluster, which has been set back to older data")
	default:
		return readOldest(ctx, log, q, q.From.number())
	}
}

func readOldest(ctx context.Context, log *eventlog.Log, q *readQuestion, after uint64) (answer groupEvents, err error) {
	take := func(number uint64, raw event.Raw) bool {
		answer.add(number, raw)
		return len(answer.Numbers) < q.Limit && len(answer.Events) < q.Bytes
	}
	var head uint64
	if q.Follows {
		answer.Reached, head, err = log.Follow(ctx, q.Filter, after, take)
	} else {
		head = log.Head().Count
		search := eventlog.Search{Filter: q.Filter, After: after, Through: head}
		answer.Reached, err = log.Scan(ctx, search, func(number uint64, raw event.Raw, _ *event.Event) bool { return take(number, raw) })
	}
	answer.After, answer.More = after, answer.Reached < head
	return answer, err
}

func readNewest(ctx context.Context, log *eventlog.Log, q *readQuestion, after uint64) (groupEvents, error) {
	answer := groupEvents{Reached: log.Head().Count}
	var newestFirst groupEvents
	finished, err := log.ScanBack(ctx, eventlog.Search{Filter: q.Filter, After: after, Through: answer.Reached}, func(number uint64, raw event.Raw) bool {
		newestFirst.add(number, raw)
		return len(newestFirst.Numbers) < q.Limit && len(newestFirst.Events) < q.Bytes
	})
	if err == nil && !finished {
		err = errSearchTooLong
	}
	answer.More = len(newestFirst.Events) >= q.Bytes
	for i, raw := range slices.Backward(slices.Collect(event.Run(newestFirst.Events).All())) {
		answer.add(newestFirst.Numbers[i], raw)
	}
	return answer, err
}

// answerAwait is the long poll of a follower. An answer only tells it to read again, so it needs no quorum.
func (h *History) answerAwait(ctx context.Context, replica *shard.Shard, q readQuestion) (none struct{}, _ error) {
	log, err := h.logOf(ctx, q.Group)
	if err != nil {
		return none, err
	}
	serving := replica.Lifetime()
	if !q.Stale {
		if serving, err = replica.Term(); err != nil {
			return none, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(serving, cancel)()
	if !log.Await(ctx, q.Filter, q.From.number()) {
		return none, shard.ErrNotLeader
	}
	return none, nil
}
