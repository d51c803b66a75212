package service

import (
	"context"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/team"
	"github.com/portd/portd/raftfsm"
)

// mayUseSets returns why the actor of ctx may not write a service that has, or is to have, some sets. "" stands for none.
func mayUseSets(ctx context.Context, teams *team.Teams, sets ...string) error {
	if sets = slices.DeleteFunc(sets, func(set string) bool { return set == "" }); len(sets) == 0 {
		return nil
	}
	return teams.MayWrite(ctx, "set", sets...)
}

// mayTake returns why the actor of ctx may not give a service the node ports that it does not have yet.
func (s *session) mayTake(ctx context.Context, request *api.Service, held []uint16) error {
	var entries []api.Port
	var fields []string
	for _, slot := range slotsOf(request) {
		switch {
		case slot.isOpen():
			entries = append(entries, api.Port{PortPolicy: api.Dynamic, Range: api.ServicesRange})
		case slot.wanted && !slices.Contains(held, uint16(*slot.number)):
			entries = append(entries, api.Port{PortPolicy: api.Static, HostPort: *slot.number})
		default:
			continue
		}
		fields = append(fields, slot.field)
	}
	index, err := s.teams.MayTake(ctx, request.Name, entries)
	if index >= 0 {
		api.AsError(err).Field = fields[index]
	}
	return err
}

// checkMaxPorts returns why the team of a service, whoever writes it, may not have more numbers on every node.
func (s *session) checkMaxPorts(name string, added int) error {
	owner := s.teams.Local().OwnerOf(api.ServicePrefix + name)
	if owner == nil || added <= 0 {
		return nil
	}
	holdings, nodes := s.teams.Holdings(owner.Name), 0
	for _, holding := range holdings {
		nodes += holding.Nodes
	}
	held := holdings.Ports()
	if nodes == 0 { // they will count on the first
		nodes, held = 1, held+holdings[0].NodePorts
	}
	if held+added*nodes > *owner.MaxPorts {
		return raftfsm.OverMaxPorts(owner, held, added*nodes)
	}
	return nil
}

func (s *session) countRefusal(name string, err error) {
	if owner := s.teams.Local().OwnerOf(api.ServicePrefix + name); owner != nil {
		s.teams.CountRefusal(owner.Name, err)
	}
}
