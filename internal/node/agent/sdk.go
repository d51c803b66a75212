package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/node/sdk"
	"github.com/portd/portd/internal/node/supervisor"
	"github.com/portd/portd/internal/retry"
)

func (r record) hasSDK() bool { return r.SDK != sdk.Ports{} }

// relaySDK connects a server's listener to portd, until ctx ends.
func (s *server) relaySDK(ctx context.Context, stored record, pings chan<- struct{}) {
	if !stored.hasSDK() {
		return
	}
	dir, relay := s.state.supervisorDir(s.name), s.newRelay(stored, pings)
	// The connection ends with the supervisor, and ctx soon after.
	for ctx.Err() == nil {
		if conn, err := sdk.Dial(dir); err == nil {
			_ = relay.Run(ctx, conn)
		} else if dir.Running() {
			s.warn("reach a server's SDK", err)
		}
		retry.Sleep(ctx, longestPause)
	}
}

// deliverLastCalls takes to portd what a game that has ended had queued.
func (s *server) deliverLastCalls(ctx context.Context, stored record) {
	if !stored.hasSDK() {
		return
	}
	calls, err := sdk.LastCalls(s.state.supervisorDir(s.name))
	if err != nil {
		s.log.Warn("its last calls of the SDK are lost", "error", err)
	}
	s.newRelay(stored, nil).DeliverLast(ctx, calls)
}

// askedToEnd reports whether a game that has ended left a Shutdown call undelivered. That came
// before its exit, and so is the first reason.
func askedToEnd(dir supervisor.Dir) bool {
	calls, _ := sdk.LastCalls(dir) // deliverLastCalls logs a failure
	return slices.ContainsFunc(calls, func(call sdk.Call) bool { return call.Change.State == api.ServerShutdown })
}

func (s *server) newRelay(stored record, pings chan<- struct{}) *sdk.Relay {
	return &sdk.Relay{
		Watch: s.view.Get, Pings: pings, Log: s.log,
		Read: func(ctx context.Context) (api.Server, error) {
			return s.ask(ctx, func() (api.Server, error) { return s.Client.Server(ctx, s.Set, s.name) })
		},
		Change: func(ctx context.Context, change api.ServerChange) (api.Server, error) {
			return s.ask(ctx, func() (api.Server, error) {
				if change.State != "" {
					change.Uptime = stored.uptime(time.Now())
				}
				return s.Client.ChangeServer(ctx, s.Set, s.name, change)
			})
		},
	}
}

// ask takes a lost server back before it accepts an answer, or the server would return without the game's call.
func (s *server) ask(ctx context.Context, request func() (api.Server, error)) (api.Server, error) {
	view, err := s.askUntilAnswered(ctx, request)
	mayBeLost := view.Reason == api.ReasonNodeLost || errors.Is(err, api.ErrNotFound) || errors.Is(err, api.ErrConflict)
	if mayBeLost && s.takeBack(ctx) {
		return s.askUntilAnswered(ctx, request)
	}
	return view, err
}

func (s *server) askUntilAnswered(ctx context.Context, request func() (api.Server, error)) (view api.Server, refusal error) {
	err := s.retry(ctx, "pass on a call of the SDK", func() (err error) {
		if view, err = request(); isRefusal(err) {
			refusal, err = err, nil
		}
		return err
	})
	return view, errors.Join(refusal, err)
}

// openSDK opens the ports of a server's listener, and returns its set's namespace. The ports lie
// outside the node's ranges. If those leave none, they are marked as busy, so that portd picks neither.
func (s *server) openSDK(ctx context.Context, own []api.Port) (opened sdk.Sockets, namespace string, _ error) {
	var node api.Node
	var pickable, spoken api.PortList
	err := s.retry(ctx, "read the node's ranges", func() error {
		set, err := s.Client.Set(ctx, s.Set)
		if namespace = set.Namespace; err == nil {
			node, err = s.Client.Node(ctx, s.Node.Name)
		}
		if err == nil {
			pickable, err = s.pickable(ctx, node)
		}
		return err
	})
	if err != nil {
		return opened, "", err
	}
	spoken, _ = api.ParsePortList(node.Reserved) // it may be empty
	spoken = append(spoken, spansOf(own)...)
	opened, err = sdk.ListenAvoiding(func(port int) bool { return isAmong(spoken, port) || isAmong(pickable, port) })
	if errors.Is(err, sdk.ErrNoPort) {
		opened, err = s.openWithinRanges(ctx, spoken)
	}
	return opened, namespace, err
}

func (s *server) openWithinRanges(ctx context.Context, spoken api.PortList) (opened sdk.Sockets, openErr error) {
	err := s.retry(ctx, "hold the ports of a server's SDK", func() error {
		avoided := slices.Clone(spoken)
		for lease, err := range s.Client.Leases(ctx, api.LeaseFilter{Node: s.Node.Name}) {
			if err != nil {
				return err
			}
			avoided = append(avoided, spansOf(lease.Ports)...)
		}
		if opened, openErr = sdk.ListenAvoiding(func(port int) bool { return isAmong(avoided, port) }); openErr != nil {
			return nil
		}
		err := s.markBusy(ctx, socketsOf(opened.Ports()))
		if err != nil {
			opened.Close()
		}
		return err
	})
	return opened, errors.Join(openErr, err)
}

func spansOf(ports []api.Port) (spans api.PortList) {
	for _, port := range ports {
		spans = append(spans, api.Span{First: uint16(port.HostPort), Last: uint16(port.HostPort + max(port.Count, 1) - 1)})
	}
	return spans
}

func socketsOf(ports sdk.Ports) sockets {
	return sockets{{Protocol: api.TCP, HostPort: ports.GRPC}, {Protocol: api.TCP, HostPort: ports.HTTP}}
}

// keepSDKPortsBusy marks the listeners' ports as busy while they lie in a range, which may also
// have grown over them.
func (a *agent) keepSDKPortsBusy(ctx context.Context) {
	for retry.Sleep(ctx, busyInterval) {
		running := map[string]record{}
		a.records.overlay(running)
		var bound sockets
		for _, stored := range running {
			if stored.hasSDK() {
				bound = append(bound, socketsOf(stored.SDK)...)
			}
		}
		if len(bound) > 0 {
			_ = a.retry(ctx, "hold the ports of the SDKs", func() error { return a.markBusyInRanges(ctx, bound) })
		}
	}
}

func (a *agent) markBusyInRanges(ctx context.Context, bound sockets) error {
	node, err := a.Client.Node(ctx, a.Node.Name)
	if err != nil {
		return err
	}
	pickable, err := a.pickable(ctx, node)
	bound = slices.DeleteFunc(slices.Clone(bound), func(socket api.Port) bool { return !isAmong(pickable, socket.HostPort) })
	if err != nil || len(bound) == 0 {
		return err
	}
	return a.markBusy(ctx, bound)
}
