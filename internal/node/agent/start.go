package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/launch"
	"github.com/portd/portd/internal/node/probe"
	"github.com/portd/portd/internal/node/proctree"
	"github.com/portd/portd/internal/node/sdk"
	"github.com/portd/portd/internal/node/supervisor"
	"github.com/portd/portd/internal/retry"
)

// begin starts the process of a server that has never had one, if it needs one. It returns the
// end to report, if any.
func (s *server) begin(ctx context.Context) (end api.ServerChange) {
	view, lease, err := s.awaitNode(ctx)
	if err == nil && view.State.Serving() {
		s.log.Warn("its process is missing")
		s.failed.Store(true)
		return missingProcess()
	}
	if err != nil || view.State != api.ServerStarting {
		return end
	}
	template, err := s.template(ctx, view.Revision)
	program := programID{view.Revision, template.Build, template.Image}
	for err == nil && view.State == api.ServerStarting {
		delay := s.crashBackoff.delay(program, time.Now())
		if delay == 0 {
			break
		}
		retry.Sleep(ctx, delay)
		// The server may have timed out meanwhile.
		view, lease, err = s.awaitNode(ctx)
	}
	if err != nil || view.State != api.ServerStarting {
		return end
	}

	startedAt := time.Now()
	if err := s.awaitUnbound(ctx, lease.Ports); ctx.Err() != nil {
		return end
	} else if err != nil {
		s.busy = true
		return s.startFailed(err)
	}
	if err := s.start(ctx, view, record{Lease: lease, State: api.ServerStarting, Program: program, Health: template.Health}, template); err != nil {
		if ctx.Err() != nil && !s.ran {
			return end
		}
		defer s.delayStarts(program, startedAt, time.Now())
		return s.startFailed(err)
	}
	s.log.Info("started the server", "ports", strings.Join(launch.Environment(lease.Ports), " "))
	return end
}

func (s *server) startFailed(err error) api.ServerChange {
	s.log.Warn("cannot start the server", "error", err)
	s.failed.Store(true)
	return api.ServerChange{State: api.ServerError, Reason: api.ReasonStartFailed, Message: message(err.Error())}
}

// awaitNode waits until portd lists the server on this node, with the ports of its lease. The
// lease is granted before the server is bound to it, and until then may be withdrawn.
func (s *server) awaitNode(ctx context.Context) (api.Server, api.Lease, error) {
	sameNumber := func(a, b api.Port) bool { return a.HostPort == b.HostPort }
	for ctx.Err() == nil {
		view, viewChanged := s.view.Get()
		lease, leaseChanged := s.lease.Get()
		if lease.live() && view.Node == s.Node.Name && slices.EqualFunc(view.Ports, lease.Ports, sameNumber) {
			return view, lease.Lease, nil
		}
		select {
		case <-viewChanged:
		case <-leaseChanged:
		case <-ctx.Done():
		}
	}
	return api.Server{}, api.Lease{}, ctx.Err()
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

func (s *server) start(ctx context.Context, view api.Server, r record, template api.Template) error {
	ports, startTask := r.Lease.Ports, s.state.supervisorDir(s.name).Start
	if s.AgonesSDK {
		sockets, namespace, err := s.openSDK(ctx, ports)
		if err != nil {
			return err
		}
		defer sockets.Close()
		r.SDK = sockets.Ports()
		startTask = func(task supervisor.Task) (supervisor.Started, error) {
			return sdk.Start(s.state.supervisorDir(s.name), task, sdk.Config{Server: view, Namespace: namespace, Health: template.Health}, sockets)
		}
	}
	args, commandErr := fillCommand(s.Command, ports, template, r.SDK.Blanks()...)
	env, envErr := passedEnv(template.Env, s.PassEnv)
	_, probeErr := probe.New(template.Health, ports)
	if err := cmp.Or(launch.CheckNames(api.Unresolve(ports)), commandErr, envErr, probeErr); err != nil {
		return err
	}
	if warning := launch.CheckPlaceholders(args, ports); warning != nil && !s.warned.Swap(true) {
		s.Log.Warn(warning.Error())
	}

	s.ran = true
	r.Cgroup, r.LimitsNotEnforced = s.createCgroup(template.Resources.Limits)
	r.Env, r.StartedAt = env, time.Now()
	if err := cmp.Or(s.state.create(s.name, r), s.state.storeServerFile(view)); err != nil {
		return err
	}
	started, err := startTask(supervisor.Task{
		Command: proctree.Command{Args: args, Env: s.environment(r)},
		Log:     s.state.logPath(s.name),
		Cgroup:  r.Cgroup,
	})
	if started.Unconfined != "" {
		r.LimitsNotEnforced = started.Unconfined
		if err := s.state.store(s.name, r); err != nil {
			s.log.Warn("cannot record that its limits are not enforced", "why", started.Unconfined, "error", err)
		}
	}
	return err
}
