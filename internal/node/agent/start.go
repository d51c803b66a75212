package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/node/launch"
	"github.com/portd/portd/internal/retry"
)

// begin starts the process of a server that has never had one, if it needs one. It returns the
// state to report, if any.
func (s *server) begin(ctx context.Context) api.ServerState {
	// The server is read again after the delay, because it may have timed out meanwhile.
	view, err := s.awaitNode(ctx)
	for err == nil && view.State == api.ServerStarting && s.crashBackoff.delay(time.Now()) > 0 {
		retry.Sleep(ctx, s.crashBackoff.delay(time.Now()))
		view, err = s.awaitNode(ctx)
	}
	switch {
	case err != nil:
		return ""
	case view.State.Serving():
		s.log.Warn("its process is missing")
		return api.ServerUnhealthy
	case view.State != api.ServerStarting:
		return ""
	}

	lease, startedAt := *s.lease.Load(), time.Now()
	if err := s.awaitUnbound(ctx, lease.Ports); ctx.Err() != nil {
		return ""
	} else if err != nil {
		s.busy = true
		s.log.Warn("cannot start the server", "error", err)
		return api.ServerError
	}
	if err := s.start(lease); err != nil {
		s.log.Warn("cannot start the server", "error", err)
		s.failed(startedAt)
		return api.ServerError
	}
	s.log.Info("started the server", "ports", strings.Join(launch.Environment(lease.Ports), " "))
	return ""
}

// awaitNode waits until the server's record shows this node and the ports of its lease. The
// lease is granted before the server is bound to it, and until then may be taken back.
func (s *server) awaitNode(ctx context.Context) (view api.Server, err error) {
	sameNumber := func(a, b api.Port) bool { return a.HostPort == b.HostPort }
	for {
		// The wait is short because the lease, too, may be what changes.
		view, err = s.next(ctx, view.Version, longestPause)
		if errors.Is(err, api.ErrNotFound) {
			retry.Sleep(ctx, longestPause)
			err = ctx.Err()
		}
		if err != nil || view.Node == s.Node.Name && slices.EqualFunc(view.Ports, s.lease.Load().Ports, sameNumber) {
			return view, err
		}
	}
}

// next returns the server once its version differs from after, or wait has passed.
// It fails only with api.ErrNotFound or the context's error.
func (s *server) next(ctx context.Context, after string, wait time.Duration) (view api.Server, refusal error) {
	err := s.retry(ctx, "read a server", func() (err error) {
		view, err = s.Client.Server(ctx, s.Set, s.name, client.Watch(after, wait))
		after = ""
		if errors.Is(err, api.ErrNotFound) {
			refusal, err = err, nil
		}
		return err
	})
	return view, errors.Join(refusal, err)
}

// awaitUnbound fails if another process keeps one of the ports bound, because that socket would
// make the server look ready. It waits long enough for a previous holder that lost its lease to
// be killed.
func (s *server) awaitUnbound(ctx context.Context, ports []api.Port) error {
	ctx, cancel := context.WithTimeout(ctx, lostGrace+killMargin)
	defer cancel()
	for {
		// With --ready=self there may be no table.
		sockets, _ := s.sockets.read()
		taken := slices.IndexFunc(ports, sockets.bind)
		if taken < 0 {
			return nil
		}
		if !retry.Sleep(ctx, longestPoll) {
			return fmt.Errorf("another process has port %d/%s", ports[taken].HostPort, ports[taken].Protocol)
		}
	}
}

func (s *server) start(lease api.Lease) error {
	if err := launch.CheckNames(api.Unresolve(lease.Ports)); err != nil {
		return err
	}
	if warning := launch.CheckPlaceholders(s.Command, lease.Ports); warning != nil && !s.warned.Swap(true) {
		s.Log.Warn(warning.Error())
	}
	s.ran = true
	log, err := s.state.create(s.name, record{Lease: lease, State: api.ServerStarting, StartedAt: time.Now()})
	if err != nil {
		return err
	}
	defer log.Close()
	own := []string{"PORTD_SET=" + s.Set, "PORTD_SERVER=" + s.name, "PORTD_ADDR=" + strings.Join(s.Addrs, ",")}
	return s.state.supervisorDir(s.name).Start(launch.Command{
		Args: launch.Expand(s.Command, lease.Ports),
		Env:  slices.Concat(os.Environ(), launch.Environment(lease.Ports), own),
	}, log)
}
