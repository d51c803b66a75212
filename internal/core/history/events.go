package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/retry"
)

const (
	// pageBytes bounds the stored events that all groups together return for a page. Each may return leastGroupBytes.
	pageBytes, leastGroupBytes = 4 << 20, 64 << 10
	// readTimeout bounds each read of a request that waits.
	readTimeout = 4500 * time.Millisecond
	// optionalTimeout is how long after=now tries for the present of a group that its filter does not need.
	optionalTimeout = 500 * time.Millisecond

	// An answer costs far more than an event in it. So once a member's followers ask more often than pollsPerSecond,
	// it holds each request back, for at most maxPollDelay, and their answers grow instead of their number.
	pollsPerSecond = 500
	maxPollDelay   = 2 * time.Second
	// pollBurst is how many may ask at once without delay, as when one change wakes them all.
	pollBurst = 1000
)

// Events returns a page of events. If the query has a wait, ctx must outlast that, and may end it early.
func (h *History) Events(ctx context.Context, query api.EventQuery) (api.ChangeEvents, error) {
	if err := cmp.Or(query.Normalize(), h.checkKept(ctx)); err != nil {
		return api.ChangeEvents{}, err
	}
	r := &request{History: h, query: query, groups: groupsFor(h.Cluster, &query.EventFilter), cursor: cursor{places: make([]place, len(h.Cluster.Groups()))}}
	items, err := r.serve(ctx)
	return api.ChangeEvents{Items: items, Next: r.cursor.text(h.Cluster.ID())}, err
}

// request is one query, and how far it has come.
type request struct {
	*History
	query     api.EventQuery
	groups    []cluster.Group
	cursor    cursor
	hasWaited bool
}

func (r *request) serve(ctx context.Context) (_ []api.ChangeEvent, err error) {
	waiting, cancel := context.WithTimeout(ctx, time.Duration(r.query.Wait))
	defer cancel()
	switch after := r.query.After; {
	case r.query.Last > 0:
		return r.newest(ctx)
	case strings.EqualFold(after, api.AfterNow):
		if err := r.moveToPresent(ctx); err != nil || r.query.Wait == 0 {
			return []api.ChangeEvent{}, err
		}
	case after != "":
		if r.cursor, err = parseCursor(after, r.Cluster.ID(), len(r.cursor.places)); err != nil {
			return nil, err
		}
	}
	if r.query.Wait == 0 {
		return r.next(ctx)
	}

	if !r.cursor.behind {
		r.pace(waiting)
	}
	for {
		// The end of the wait, or of the member, does not cut off the read that answers it.
		reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		items, err := r.next(reading)
		cancel()
		switch {
		case waiting.Err() != nil:
			return items, err
		case errors.Is(err, errSearchTooLong): // it goes on from where it has come
		case err != nil || len(items) > 0:
			return items, err
		default:
			r.awaitMatch(waiting)
			r.hasWaited = true
		}
	}
}

func (r *request) pace(ctx context.Context) {
	turn := r.polls.Reserve()
	delay := turn.Delay()
	if delay > maxPollDelay {
		turn.Cancel()
	}
	if delay > 0 {
		retry.Sleep(ctx, min(delay, maxPollDelay))
	}
}

func (r *request) question(ctx context.Context, group cluster.Group) readQuestion {
	return readQuestion{
		source: sourceOf(ctx, group), Filter: r.query.EventFilter, From: *r.cursor.of(group), Follows: r.query.Wait > 0, HasWaited: r.hasWaited,
		Limit: api.Page{Limit: cmp.Or(r.query.Last, r.query.Limit)}.Size(), Bytes: max(pageBytes/max(len(r.groups), 1), leastGroupBytes),
	}
}

func (r *request) gather(ctx context.Context, mode readMode) ([]groupEvents, error) {
	return cluster.Gather(ctx, r.groups, r.readGroup, mode)
}

func (r *request) readGroup(ctx context.Context, group cluster.Group, mode readMode) (groupEvents, error) {
	q := r.question(ctx, group)
	q.Mode = mode
	return r.read.Ask(ctx, group, q)
}

// next returns the events that follow the cursor, and moves it past them.
func (r *request) next(ctx context.Context) ([]api.ChangeEvent, error) {
	parts, err := r.gather(ctx, readForward)
	if err != nil {
		return nil, err
	}
	taken, places, behind := merge(parts, api.Page{Limit: r.query.Limit}.Size())
	for i, group := range r.groups {
		*r.cursor.of(group) = places[i]
	}
	r.cursor.behind = behind
	if behind && len(taken) == 0 { // an empty page would say that the reader has caught up
		return nil, errSearchTooLong
	}
	return r.show(taken)
}

// newest returns the last events, and moves the cursor to the present.
func (r *request) newest(ctx context.Context) ([]api.ChangeEvent, error) {
	parts, err := r.gatherPresent(ctx, readBackward)
	if err != nil {
		return nil, err
	}
	return r.show(mergeNewest(parts, r.query.Last))
}

func (r *request) moveToPresent(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	_, err := r.gatherPresent(ctx, readNothing)
	return err
}

// gatherPresent moves the cursor to the present in every group, so that it serves other filters too.
// But it does not fail for a group that this filter has no need of: that group's present is then as far as this member knows.
func (r *request) gatherPresent(ctx context.Context, mode readMode) ([]groupEvents, error) {
	optional, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	var others sync.WaitGroup
	defer others.Wait()
	for _, group := range r.Cluster.Groups() {
		if !slices.Contains(r.groups, group) {
			others.Go(func() {
				if part, err := r.readGroup(optional, group, readNothing); err == nil {
					*r.cursor.of(group) = placeAfter(part.Reached)
				} else if log := r.Cluster.EventLog(group); log != nil {
					*r.cursor.of(group) = placeAfter(log.Head().Count)
				}
			})
		}
	}
	parts, err := r.gather(ctx, mode)
	for i, group := range r.groups {
		*r.cursor.of(group) = placeAfter(parts[i].Reached)
	}
	return parts, err
}

// awaitMatch returns when a group may have a match after the cursor, or ctx ends.
func (r *request) awaitMatch(ctx context.Context) {
	ctx, wake := context.WithCancel(ctx)
	defer wake()
	for _, group := range r.groups {
		q := r.question(ctx, group)
		go func() {
			defer wake()
			_, _ = r.await.Ask(ctx, group, q) // the next read shows any fault
		}()
	}
	<-ctx.Done()
}
