package balancer

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/internal/wakeup"
)

// A feed pauses between reads, and longer after a longer list, so that a list which changes
// constantly is not read constantly.
const (
	leastPause   = 25 * time.Millisecond
	pausePerItem = 200 * time.Microsecond
	longestPause = time.Second
)

// listing is all pages of a list. It is immutable.
type listing[T any] struct {
	items []T
	// readAt is when the read began. The listing shows every write that was answered by then.
	readAt time.Time
	// version is that of the first page, so that a watch from it ends at once if the list changed
	// while the other pages were read. aheadOfVersion says that the items may show such a change.
	version        string
	aheadOfVersion bool
	// unchangedSince is when a read first returned these items, with a version that covers them.
	unchangedSince time.Time
}

type pageReader[T any] func(context.Context, api.Page, ...client.ReadOption) (api.List[T], error)

// feed watches one list, and keeps its latest listing.
type feed[T any] struct {
	what string
	page pageReader[T]
	// same, if set, reports whether two listings are equivalent.
	same func(a, b []T) bool
	// trim returns what to keep of an item, if anything.
	trim    func(T) (_ T, keep bool)
	current atomic.Pointer[listing[T]]
	refresh chan struct{}
}

func newFeed[T any](what string, page pageReader[T], same func(a, b []T) bool) *feed[T] {
	f := &feed[T]{what: what, page: page, same: same, refresh: make(chan struct{}, 1)}
	f.trim = func(item T) (T, bool) { return item, true }
	f.current.Store(&listing[T]{})
	return f
}

func newServerFeed(c *client.Client, set string) *feed[api.Server] {
	f := newFeed("the servers of "+set, func(ctx context.Context, page api.Page, options ...client.ReadOption) (api.List[api.Server], error) {
		list, err := c.ServerPage(ctx, set, api.ServerFilter{}, page, options...)
		if errors.Is(err, api.ErrNotFound) {
			return api.List[api.Server]{}, nil
		}
		return list, err
	}, func(a, b []api.Server) bool {
		return slices.EqualFunc(a, b, func(a, b api.Server) bool {
			return a.Name == b.Name && a.State == b.State && a.Node == b.Node && slices.Equal(a.Ports, b.Ports)
		})
	})
	f.trim = trimServer
	return f
}

// trimServer keeps only the servers that may have clients, and only the fields that backends
// are derived from, so that a claim does not count as a change.
func trimServer(s api.Server) (_ api.Server, keep bool) {
	trimmed := api.Server{Name: s.Name, Set: s.Set, State: api.ServerShutdown, Node: s.Node, Ports: s.Ports}
	if s.State.Serving() {
		trimmed.State = api.ServerReady
	}
	return trimmed, s.State.Serving() || s.State.Ended() && s.ExitCode == nil
}

func (f *feed[T]) latest() *listing[T] { return f.current.Load() }

// since returns the latest listing if its read began at that time or later. Otherwise it
// returns nil, and makes the feed read the list again.
func (f *feed[T]) since(at time.Time) *listing[T] {
	if latest := f.latest(); !latest.readAt.Before(at) {
		return latest
	}
	wakeup.Send(f.refresh)
	return nil
}

// watch calls arrived after each new listing, until the context ends.
func (f *feed[T]) watch(ctx context.Context, warn func(what string, err error), arrived func()) {
	for version := ""; ctx.Err() == nil; {
		next, length, err := f.read(ctx, version)
		version = next.version
		pause := longestPause
		switch {
		case errors.Is(err, errRefresh) || ctx.Err() != nil:
			continue
		case err != nil:
			warn("read "+f.what, err)
		default:
			f.store(&next)
			arrived()
			// The list of a missing set has no version to watch.
			if version != "" {
				pause = min(leastPause+time.Duration(length)*pausePerItem, longestPause)
			}
		}
		retry.Sleep(ctx, pause)
	}
}

func (f *feed[T]) store(next *listing[T]) {
	next.unchangedSince = next.readAt
	if last := f.latest(); f.same != nil && !last.readAt.IsZero() && f.same(last.items, next.items) {
		// An earlier read had these items already, so none is newer than this version.
		next.items, next.aheadOfVersion = last.items, false
		if !last.aheadOfVersion {
			next.unchangedSince = last.unchangedSince
		}
	}
	f.current.Store(next)
}

// read returns the list, and how many items it had before they were trimmed.
func (f *feed[T]) read(ctx context.Context, after string) (all listing[T], length int, _ error) {
	all.readAt = time.Now()
	list, err := f.firstPage(ctx, after)
	for all.version = list.Version; err == nil; list, err = f.page(ctx, api.Page{Limit: api.MaxLimit, Cursor: list.Next}) {
		length += len(list.Items)
		all.aheadOfVersion = list.Version != all.version
		for _, item := range list.Items {
			if trimmed, keep := f.trim(item); keep {
				all.items = append(all.items, trimmed)
			}
		}
		if list.Next == "" {
			return all, length, nil
		}
	}
	return listing[T]{}, 0, err
}

var errRefresh = errors.New("the list is wanted now")

func (f *feed[T]) firstPage(ctx context.Context, after string) (api.List[T], error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	select {
	case <-f.refresh:
		after = ""
	default:
	}
	if after != "" {
		go func() {
			select {
			case <-f.refresh:
				cancel(errRefresh)
				// The watch may have ended by itself, so the next read must know too.
				wakeup.Send(f.refresh)
			case <-ctx.Done():
			}
		}()
	}
	list, err := f.page(ctx, api.Page{Limit: api.MaxLimit}, client.Watch(after, 0))
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return list, err
}
