package sdk

import (
	"cmp"
	"context"
	"time"

	"connectrpc.com/connect"
	"github.com/google/uuid"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/agones"
)

// The calls of agones.dev.sdk.SDK, but for its streams.

const (
	// keyPrefix is put before the keys that a game sets, so that it cannot change the matchmaker's.
	keyPrefix = "agones.dev/sdk-"
	// longestReservation is within what portd takes. A longer one is for good.
	longestReservation = 365 * 24 * time.Hour
)

func (l *Listener) ready(ctx context.Context, _ *agones.Empty) (*agones.Empty, error) {
	l.setState(ctx, api.ServerChange{State: api.ServerReady})
	return &agones.Empty{}, nil
}

func (l *Listener) allocate(ctx context.Context, _ *agones.Empty) (*agones.Empty, error) {
	l.setState(ctx, api.ServerChange{State: api.ServerAllocated})
	return &agones.Empty{}, nil
}

func (l *Listener) reserve(ctx context.Context, request *agones.Duration) (*agones.Empty, error) {
	change := api.ServerChange{State: api.ServerReserved}
	if 0 < request.Seconds && request.Seconds <= int64(longestReservation/time.Second) {
		change.ReserveFor = api.Duration(time.Duration(request.Seconds) * time.Second)
	}
	l.setState(ctx, change)
	return &agones.Empty{}, nil
}

// shutdown does not wait for portd, whose answer races with the SIGTERM that ends the game and its listener.
func (l *Listener) shutdown(context.Context, *agones.Empty) (*agones.Empty, error) {
	if queued := l.enqueueState(api.ServerChange{State: api.ServerShutdown}); queued != nil {
		go func() { _, _ = l.awaitOutcome(context.Background(), queued) }() // it tells the watches if portd is away
	}
	return &agones.Empty{}, nil
}

func (l *Listener) setLabel(ctx context.Context, pair *agones.KeyValue) (*agones.Empty, error) {
	return l.setMetadata(ctx, pair, api.ServerChange{Labels: api.Labels{keyPrefix + pair.Key: pair.Value}})
}

func (l *Listener) setAnnotation(ctx context.Context, pair *agones.KeyValue) (*agones.Empty, error) {
	return l.setMetadata(ctx, pair, api.ServerChange{Annotations: map[string]string{keyPrefix + pair.Key: pair.Value}})
}

func (l *Listener) setMetadata(ctx context.Context, pair *agones.KeyValue, change api.ServerChange) (*agones.Empty, error) {
	if pair.Key == "" {
		return nil, agones.Errorf(connect.CodeInvalidArgument, "key is required")
	}
	_, err := l.submit(ctx, connect.CodeInvalidArgument, func(api.Server) (*Call, error) { return &Call{Change: change}, nil })
	return &agones.Empty{}, err
}

func (l *Listener) getGameServer(context.Context, *agones.Empty) (*agones.GameServer, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.gameServer(), nil
}

// gameServer returns the server in Agones's form, with every part that Unity's parser needs.
// Nothing that it shares is changed later. The caller holds the lock.
func (l *Listener) gameServer() *agones.GameServer {
	s := &l.shown
	meta := &agones.ObjectMeta{
		Name: s.Name, Namespace: cmp.Or(l.config.Namespace, "default"), ResourceVersion: s.Version, Generation: 1,
		// A server's name is never used again.
		Uid:               uuid.NewSHA1(uuid.NameSpaceURL, []byte(api.ServerLeaseID(s.Set, s.Name))).String(),
		CreationTimestamp: s.CreatedAt.Unix(),
		Labels:            agones.LabelsOf(s),
		Annotations:       agones.AnnotationsOf(s, l.lastAllocated),
	}
	if !l.stoppedAt.IsZero() {
		meta.DeletionTimestamp = l.stoppedAt.Unix()
	}
	status := &agones.Status{
		State: string(s.State), Address: s.Address, Addresses: agones.AddressesOf(s), Ports: agones.PortsOf(s),
		Players:  &agones.PlayerStatus{Count: playersOf(*s).Count, Capacity: playersOf(*s).Capacity, Ids: l.players},
		Counters: map[string]*agones.CounterStatus{},
		Lists:    map[string]*agones.ListStatus{},
	}
	if s.State == api.ServerStarting {
		status.State = "Scheduled"
	}
	for name, counter := range s.Counters {
		status.Counters[name] = &agones.CounterStatus{Count: counter.Count, Capacity: counter.Capacity}
	}
	for name, list := range s.Lists {
		status.Lists[name] = &agones.ListStatus{Capacity: list.Capacity, Values: list.Values}
	}
	health := l.config.Health.OrDefault()
	return &agones.GameServer{ObjectMeta: meta, Status: status, Spec: &agones.Spec{Health: &agones.Health{
		Disabled: !health.NeedsPings(), PeriodSeconds: int32(health.PeriodSeconds),
		FailureThreshold: int32(health.FailureThreshold), InitialDelaySeconds: int32(*health.InitialDelaySeconds),
	}}}
}
