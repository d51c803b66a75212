package cli

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/retry"
)

// After each read of a whole list, a watch pauses, so that a list which never stops changing is not read without rest.
const (
	listPause    = 200 * time.Millisecond
	pausePerItem = 100 * time.Microsecond
)

// Some changes are no events, such as those of virtual nodes. So a watch of events reads the list again after so many such pauses.
const pausesPerResync = 25

func pauseAfter(items int) time.Duration { return listPause + time.Duration(items)*pausePerItem }

func addWatchFlag(command *cobra.Command) {
	command.Flags().BoolP("watch", "w", false, "then print each change as it happens")
}

func (o output) watches() bool {
	watches, _ := o.command.Flags().GetBool("watch") // a command without the flag does not
	return watches
}

// watchable is a list that get --watch can follow.
type watchable[T any] struct {
	kind  api.Kind
	key   func(T) string
	print func(io.Writer, []T)
	// read returns the whole list. It passes the option on to the request that is to wait.
	read func(context.Context, client.ReadOption) (api.List[T], error)
	// events, unless it is nil, selects the events of at least the list's items. matches then says which are in the list.
	events  *api.EventFilter
	matches func(T) bool
}

// watchOne makes a list of one object. Its watch ends when the object has gone.
func watchOne[T any](w watchable[T], get func(context.Context, client.ReadOption) (T, error)) watchable[T] {
	w.events = nil
	w.read = func(ctx context.Context, watch client.ReadOption) (api.List[T], error) {
		object, err := get(ctx, watch)
		if err != nil {
			return api.List[T]{}, err
		}
		return api.List[T]{Items: []T{object}, Version: versionOf(object)}, nil
	}
	return w
}

// watch prints the list, and then its changes. It follows events if it can, as they cost only what changes.
func (w watchable[T]) watch(s session, stale staleFlag) error {
	return s.untilInterrupted(func(ctx context.Context) error {
		view := newListView(s.output, w)
		if w.events == nil || stale {
			return w.followList(ctx, s, view)
		}
		for {
			err := w.followEvents(ctx, s, view)
			if errors.Is(err, api.ErrConflict) { // the cluster keeps no history
				return w.followList(ctx, s, view)
			}
			if !errors.Is(err, api.ErrExpired) {
				return err
			}
			printNote(s.output, "Some changes were missed, so this reads the whole list again.")
		}
	})
}

// request is [persist] once the list has been printed.
func request[T, A any](ctx context.Context, s session, view *listView[T], send func(context.Context, time.Duration) (A, error)) (A, error) {
	if view.hasStarted {
		return persist(ctx, s, send)
	}
	return once(ctx, s, 0, func(ctx context.Context) (A, error) { return send(ctx, 0) })
}

func (w watchable[T]) readAfter(ctx context.Context, s session, view *listView[T], version string) (api.List[T], error) {
	return request(ctx, s, view, func(ctx context.Context, wait time.Duration) (api.List[T], error) {
		return w.read(ctx, client.Watch(version, wait))
	})
}

func (w watchable[T]) followList(ctx context.Context, s session, view *listView[T]) error {
	for version := ""; ; {
		list, err := w.readAfter(ctx, s, view, version)
		// The object has gone, or the set whose servers these are.
		if errors.Is(err, api.ErrNotFound) && view.hasStarted {
			return view.replace(nil)
		} else if err != nil {
			return err
		}
		if err := view.replace(list.Items); err != nil {
			return err
		}
		version = list.Version
		retry.Sleep(ctx, pauseAfter(len(list.Items)))
	}
}

// followEvents takes its cursor before it reads the list, so that no change falls between them.
func (w watchable[T]) followEvents(ctx context.Context, s session, view *listView[T]) error {
	filter := *w.events
	filter.Kind = w.kind
	page, err := request(ctx, s, view, func(ctx context.Context, _ time.Duration) (api.ChangeEvents, error) {
		return s.Events(ctx, api.EventQuery{EventFilter: filter, After: api.AfterNow})
	})
	if err != nil {
		return err
	}
	for cursor := page.Next; ; {
		list, err := w.readAfter(ctx, s, view, "")
		if errors.Is(err, api.ErrNotFound) && view.hasStarted { // the set whose servers these were
			return view.replace(nil)
		}
		if err == nil {
			err = view.replace(list.Items)
		}
		if err == nil {
			cursor, err = applyEvents(ctx, s, view, filter, cursor, pausesPerResync*pauseAfter(len(list.Items)))
		}
		if err != nil {
			return err
		}
	}
}

// applyEvents shows the events after a cursor for a while, and returns the cursor that it has reached.
func applyEvents[T any](ctx context.Context, s session, view *listView[T], filter api.EventFilter, cursor string, period time.Duration) (string, error) {
	following, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	for {
		page, err := nextEvents(following, s, filter, cursor)
		if err != nil && following.Err() != nil {
			return cursor, ctx.Err()
		}
		if err == nil {
			err = view.apply(page.Items)
		}
		if err != nil {
			return cursor, err
		}
		cursor = page.Next
	}
}

// watchCluster prints the cluster whenever it differs. That has no version to wait on.
func watchCluster(s session, read func(context.Context) (api.Cluster, error)) error {
	return s.untilInterrupted(func(ctx context.Context) error {
		cluster, err := once(ctx, s, 0, read)
		for shown := ""; err == nil; {
			if present, _ := compactJSON(cluster); present != shown {
				shown = present
				err := show(s.output, cluster, func(w io.Writer) {
					row(w, "At "+timeCell(time.Now())+":")
					printCluster(w, cluster)
					row(w)
				})
				if err != nil {
					return err
				}
			}
			retry.Sleep(ctx, time.Second)
			cluster, err = persist(ctx, s, func(ctx context.Context, _ time.Duration) (api.Cluster, error) { return read(ctx) })
		}
		return err
	})
}
