package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/launch"
	"github.com/portd/portd/internal/retry"
)

// idleWatch is the wait of a running server's watch. Those watches are nearly all that an idle
// agent sends, so it is long, but below the 50 or 60 s after which proxies commonly give up.
const idleWatch = 45 * time.Second

// track keeps a running server's state in its record, from where a restored
// cluster learns that it was claimed, or is being stopped.
func (s *server) track(ctx context.Context, stored record) {
	watching, stopWatching := context.WithCancel(s.wanted)
	defer stopWatching()
	defer context.AfterFunc(ctx, stopWatching)()
	s.watch(watching, stored)
	select {
	case <-s.wanted.Done():
		if cause := context.Cause(s.wanted); errors.Is(cause, errStopping) || errors.Is(cause, errLost) {
			stored.State = api.ServerShutdown
			s.remember(stored)
		}
	case <-ctx.Done():
	}
}

// watch reports a running server Ready, and remembers each state in which it serves.
func (s *server) watch(ctx context.Context, stored record) {
	var version string
	for {
		joins := s.joins.Load()
		view, err := s.next(ctx, version, idleWatch)
		if err != nil {
			return
		}
		// The server was Allocated, and no longer is. Either it was handed back, or this is a
		// cluster restored from a backup that predates the claim.
		if stored.State == api.ServerAllocated && (view.State == api.ServerReady || view.State == api.ServerReserved) {
			if s.retry(ctx, "identify the cluster", func() error { return s.join(ctx) }) != nil {
				return
			}
			version = ""
			if joins != s.joins.Load() {
				continue
			}
		}
		version = view.Version

		// A refused report means a newer version, which is read next.
		starting := view.State == api.ServerStarting
		switch {
		case starting && stored.State == api.ServerAllocated:
			_ = s.report(ctx, api.ServerChange{State: api.ServerAllocated})
		case starting && (stored.State.Serving() || !s.SelfReady && s.awaitBound(ctx, view.Ports) == nil):
			_ = s.report(ctx, api.ServerChange{State: api.ServerReady, IfVersion: view.Version})
		case view.State.Serving() && view.State != stored.State:
			stored.State = view.State
			s.remember(stored)
		}
	}
}

// awaitBound waits until the first port is bound, in either protocol if it has two.
func (s *server) awaitBound(ctx context.Context, ports []api.Port) error {
	ports = launch.Held(ports)
	if len(ports) == 0 {
		return nil
	}
	first := ports[:1]
	if len(ports) > 1 && len(api.Unresolve(ports[:2])) == 1 {
		first = ports[:2]
	}
	for pause := shortestPoll; ; pause = min(pause+pause/4, longestPoll) {
		if !retry.Sleep(ctx, pause) {
			return ctx.Err()
		}
		if sockets, err := s.sockets.read(); err != nil {
			s.warn("read the socket table", err)
		} else if slices.ContainsFunc(first, sockets.bind) {
			return nil
		}
	}
}
