package httpapi

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/semaphore"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
)

// maxWaiting bounds the allocates, claims and watches that wait through one member.
// Each holds a connection, and its buffers.
const maxWaiting = 40000

// waits counts the long requests of one kind, within a limit for all kinds.
type waits struct {
	count atomic.Int64
	room  *semaphore.Weighted
}

// newWaits leaves a quarter of the process's descriptors to its files, its
// peers and the requests that would end the waits.
func newWaits() (waiters, watches *waits) {
	room := semaphore.NewWeighted(min(maxWaiting, descriptors()/4*3))
	return &waits{room: room}, &waits{room: room}
}

// enter admits a long request, and returns a context that ends after limit, or
// as soon as the client hangs up or the server stops. The caller must call leave.
func (w *waits) enter(ctx context.Context, c *fasthttp.RequestCtx, limit time.Duration) (_ context.Context, leave func(), _ error) {
	if !w.room.TryAcquire(1) {
		return nil, nil, api.Errorf(api.ErrOverloaded, "this member has all the waits and watches that it can hold; try again later, or use another member")
	}
	w.count.Add(1)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	stopWatching := connOf(c).socket.onHangUp(cancel)
	go func(stopping <-chan struct{}) {
		select {
		case <-stopping:
			cancel()
		case <-ctx.Done():
		}
	}(c.Done())
	return ctx, func() {
		cancel()
		stopWatching()
		w.count.Add(-1)
		w.room.Release(1)
	}, nil
}

func watchOf(query *fasthttp.Args) (api.Watch, error) {
	watch := api.Watch{After: string(query.Peek("after")), Wait: api.DefaultWatch}
	if query.Has("wait") && (watch.Wait.UnmarshalText(query.Peek("wait")) != nil || watch.Wait < 0 || watch.Wait > api.MaxWait) {
		return watch, api.Invalidf("wait", `must be a duration such as "30s", of at most %v`, api.MaxWait)
	}
	return watch, nil
}

// watched returns the result of read. If the request has the parameter after, it first waits
// until the version differs from that, or the wait ends.
func watched[A any](ctx context.Context, h handlers, c *fasthttp.RequestCtx, subject cluster.Subject,
	read func(context.Context) (A, error), version func(A) string,
) (answer A, _ error) {
	watch, err := watchOf(c.QueryArgs())
	if err != nil {
		return answer, err
	}
	if watch.After == "" || watch.Wait == 0 {
		return read(ctx)
	}
	waiting, leave, err := h.watches.enter(ctx, c, time.Duration(watch.Wait))
	if err != nil {
		return answer, err
	}
	defer leave()
	return cluster.Watch(context.WithoutCancel(ctx), waiting, h.Cluster, subject, watch.After, workTimeout, func(ctx context.Context) (A, string, error) {
		answer, err := read(ctx)
		return answer, version(answer), err
	})
}

func listVersion[T any](list api.List[T]) string { return list.Version }
