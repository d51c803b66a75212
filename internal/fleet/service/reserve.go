package service

import (
	"context"
	"errors"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// availabilityQuestion names a holder, and the numbers that its request gives.
type availabilityQuestion struct {
	Holder string   `json:"holder"`
	Ports  []uint16 `json:"ports"`
}

func readAvailability(ctx context.Context, replica *shard.Shard, q availabilityQuestion) (raftfsm.Availability, error) {
	if err := replica.ConfirmLead(ctx); err != nil {
		return raftfsm.Availability{}, err
	}
	return replica.Advisor().Availability(api.ServicesRange, q.Holder, q.Ports), nil
}

// acquire fills a service's open slots, and reserves its numbers beside those of
// the present one. If it is refused, only those are held.
func (s *session) acquire(ctx context.Context, request api.Service, present *api.Service, despiteRestore bool) (api.Service, error) {
	held := present.NodePorts()
	if !slices.ContainsFunc(slotsOf(&request), slot.isOpen) && slices.Equal(nodePortsOf(&request, present), held) {
		return request, nil
	}
	for {
		// This finds a shard that is down, or a given number that is held, before any
		// other shard reserves in vain and turns allocates away meanwhile.
		shards, err := cluster.Gather(ctx, s.cluster.Shards(), s.availability.Run, availabilityQuestion{api.ServicePrefix + request.Name, request.NodePorts()})
		if err != nil {
			return request, err
		}
		for _, availability := range shards {
			if availability.NeedsSync != nil && !despiteRestore {
				return request, availability.NeedsSync
			}
			if availability.Conflict != nil {
				availability.Conflict.Field = request.FieldOf(availability.Contested)
				return request, availability.Conflict
			}
		}
		filled, err := s.picker.fill(request, shards)
		if err != nil {
			return request, err
		}

		// After a restore, a service gets as many numbers as it had, whatever its team's quotas.
		var kept int
		if !despiteRestore {
			kept = len(filled.NodePorts())
		}
		if err := s.checkMaxPorts(request.Name, kept-len(held)); err != nil {
			return request, err
		}

		s.unsure = true
		lost, err := s.reserveKeeping(ctx, request.Name, nodePortsOf(&filled, present), kept)
		if err != nil || lost == nil {
			return filled, err
		}
		if _, err := s.reserve(ctx, request.Name, held); err != nil {
			return request, err
		}
		s.unsure = false
		if lost.refusal.Code == api.ErrQuotaExceeded {
			return request, lost.refusal
		}
		if lost.refusal.Field = request.FieldOf(lost.port); lost.refusal.Field != "" {
			return request, lost.refusal
		}
		// A lease took the number that was picked.
	}
}

// release frees the numbers that a service had before, and has not kept.
func (s *session) release(ctx context.Context, name string, before, kept *api.Service) error {
	numbers := kept.NodePorts()
	if slices.Equal(nodePortsOf(before, kept), numbers) {
		return nil
	}
	_, err := s.reserve(ctx, name, numbers)
	return err
}

// portConflict is a number that another holder has, or with the port 0 a quota that is in the way.
type portConflict struct {
	port    uint16
	refusal *api.Error
}

// reserve has every shard hold exactly these numbers for a service. If one
// refuses, the others may still have done so.
func (s *session) reserve(ctx context.Context, name string, numbers []uint16) (*portConflict, error) {
	return s.reserveKeeping(ctx, name, numbers, 0)
}

// reserveKeeping is reserve with a [raftfsm.Reserve.Kept].
func (s *session) reserveKeeping(ctx context.Context, name string, numbers []uint16, kept int) (*portConflict, error) {
	results, err := cluster.Gather(ctx, s.cluster.Shards(), func(ctx context.Context, group cluster.Group, holder string) ([]raftfsm.Result, error) {
		return s.fences[group].Commit(ctx, &raftfsm.Reserve{Holder: holder, Ports: numbers, Guard: s.fences[group].Record, Kept: kept})
	}, api.ServicePrefix+name)
	if err != nil {
		return nil, err
	}
	for _, result := range results {
		if refusal, refused := errors.AsType[*api.Error](result[0].Err()); refused {
			return &portConflict{result[0].Contested(), new(*refusal)}, nil
		}
	}
	return nil, nil
}
