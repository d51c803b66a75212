package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/launch"
	"github.com/portd/portd/internal/node/probe"
	"github.com/portd/portd/internal/retry"
)

// contactTimeout is how long portd has to answer after a failed check, before it counts as away.
const contactTimeout = 2 * time.Second

// checkHealth closes up once the server may be reported Ready, unless that is left to the server.
// If the server has a probe or sends pings, it goes on checking until ctx ends or the server is being stopped.
func (s *server) checkHealth(ctx context.Context, stored record, up chan<- struct{}, pings <-chan struct{}) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.wanted, cancel)()
	selfReady := s.SelfReady || stored.hasSDK()
	passed := func() {
		if !selfReady {
			close(up)
		}
	}

	check, err := probe.New(stored.Health, stored.Lease.Ports)
	if err != nil {
		s.log.Warn("its health is not checked", "error", err) // the machine has changed since the start
	}
	byPings := s.AgonesSDK && stored.hasSDK() && stored.Health.NeedsPings()
	if (err != nil || check == nil) && !byPings {
		if !selfReady && s.awaitBound(ctx) {
			passed()
		}
		return
	}
	health := stored.Health.OrDefault()
	delay := time.Duration(*health.InitialDelaySeconds) * time.Second
	retry.Sleep(ctx, min(delay, delay-time.Since(stored.StartedAt)))
	monitor := probe.Monitor{
		Check:     check,
		Period:    time.Duration(health.PeriodSeconds) * time.Second,
		Threshold: health.FailureThreshold,
		Serving:   func() bool { return s.view.Now().State.Serving() },
		InContact: s.inContact,
		Passed:    passed,
		Failed:    func(err error) { s.reportUnhealthy(ctx, stored, err) },
	}
	if byPings {
		monitor.AwaitPings(ctx, pings)
	} else {
		monitor.Run(ctx)
	}
}

// inContact reports whether portd answers. It sends a heartbeat, which needs a quorum, and which
// the client also sends to another member if the first one hangs.
func (a *agent) inContact(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	_, err := a.heartbeat(ctx, contactTimeout)
	return err == nil || errors.Is(err, api.ErrNotFound)
}

// reportUnhealthy leaves the process running until its lease is stopping.
func (s *server) reportUnhealthy(ctx context.Context, stored record, why error) {
	if view := s.view.Now(); view.Name == "" || view.State.Ended() {
		return
	}
	s.log.Warn("the server is unhealthy", "why", why, "output", s.state.logPath(s.name))
	s.failed.Store(true)
	_ = s.report(ctx, api.ServerChange{
		State: api.ServerUnhealthy, Reason: api.ReasonHealthCheckFailed, Message: message(why.Error()),
		Output: s.output(), Uptime: stored.uptime(time.Now()),
	})
}

// awaitBound reports whether the first port got bound before ctx ended, in either protocol if it
// has two. It looks only while the server is Starting.
func (s *server) awaitBound(ctx context.Context) bool {
	for pause := shortestPoll; ctx.Err() == nil; pause = min(pause+pause/4, longestPoll) {
		view, changed := s.view.Get()
		if view.State != api.ServerStarting {
			select {
			case <-changed:
			case <-ctx.Done():
			}
			continue
		}
		first := firstPort(view.Ports)
		if len(first) == 0 {
			return true
		}
		retry.Sleep(ctx, pause)
		if sockets, err := s.sockets.read(); err != nil {
			s.warn("read the socket table", err)
		} else if slices.ContainsFunc(first, sockets.bind) {
			return true
		}
	}
	return false
}

// firstPort returns the entries of the first port that holds a number: two if it is TCPUDP.
func firstPort(ports []api.Port) []api.Port {
	ports = launch.Held(ports)
	if len(ports) > 1 && len(api.Unresolve(ports[:2])) == 1 {
		return ports[:2]
	}
	return ports[:min(len(ports), 1)]
}
