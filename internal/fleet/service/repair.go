package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/shard"
)

// listing is one shard's services, and the numbers that it holds for each holder.
type listing struct {
	Services     []object.Stored[record] `json:"services"`
	Reservations map[string][]uint16     `json:"reservations"`
}

func listShard(ctx context.Context, replica *shard.Shard, _ struct{}) (listing, error) {
	view, err := replica.Read(ctx)
	if err != nil {
		return listing{}, err
	}
	return listing{slices.Collect(kind.All(view)), view.Reservations()}, nil
}

// mismatches returns, in order, the names of the services, present or not, for
// which some shard holds other numbers than they have.
func mismatches(services map[string]object.Stored[record], shards []listing) []string {
	differ := map[string]bool{}
	for _, part := range shards {
		for holder := range part.Reservations {
			if name := strings.TrimPrefix(holder, api.ServicePrefix); !services[name].Exists() {
				differ[name] = true
			}
		}
		for name, stored := range services {
			if !slices.Equal(part.Reservations[api.ServicePrefix+name], stored.Value.Spec.NodePorts()) {
				differ[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(differ))
}

// repair makes every shard hold exactly the numbers and the frontends of the services.
func (s *session) repair(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, scheduler.ListTimeout)
	defer cancel()
	shards, err := cluster.Gather(ctx, s.cluster.Shards(), s.listing.Run, struct{}{})
	if err != nil {
		return err
	}
	services := map[string]object.Stored[record]{}
	for _, part := range shards {
		for _, stored := range part.Services {
			services[stored.Name] = stored
		}
	}
	// Twice, as what one service should not hold may be in the way of another.
	names := mismatches(services, shards)
	for _, name := range names {
		if _, err := s.reserve(ctx, name, new(services[name].Value.Spec).NodePorts()); err != nil {
			return err
		}
	}
	for _, name := range names {
		if stored := services[name]; stored.Exists() {
			if err := s.replaceLostPorts(ctx, stored); err != nil {
				return err
			}
		}
	}
	return s.repairFrontends(ctx, services)
}

// replaceLostPorts gives a service other numbers for those that it cannot have. That happens
// only after a restore, as the shards of a backup are saved at different instants.
func (s *session) replaceLostPorts(ctx context.Context, stored object.Stored[record]) error {
	spec := stored.Value.Spec
	spec.Ports = slices.Clone(spec.Ports)
	var losses []api.Event
	for {
		lost, err := s.reserve(ctx, stored.Name, spec.NodePorts())
		if err != nil {
			return err
		}
		if lost == nil {
			break
		}
		losses = append(losses, api.Event{Type: api.Warning, Reason: "NodePortLost",
			Message: fmt.Sprintf("the backup had port %d held by %s too, which keeps it", lost.port, lost.refusal.Holder)})
		for _, slot := range slotsOf(&spec) {
			if *slot.number == int(lost.port) {
				*slot.number = 0
			}
		}
	}
	if len(losses) == 0 {
		return nil
	}

	// With no number to spare, the slots stay open until the service is written again.
	if filled, err := s.acquire(ctx, spec, &spec, true); err == nil {
		spec = filled
	} else if !errors.Is(err, api.ErrRangeExhausted) && !errors.Is(err, api.ErrInvalid) {
		return err
	}
	_, err := s.rewrite(ctx, stored, func(latest object.Stored[record]) (record, error) {
		r := latest.Value
		r.Spec, r.Generation = spec, r.Generation+1
		for _, loss := range losses {
			r.Events = object.AddEvent(r.Events, loss, time.Now())
		}
		return r, nil
	})
	return err
}
