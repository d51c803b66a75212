package service

import (
	"fmt"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/bitmap"
	"github.com/portd/portd/raftfsm"
)

// slot is a field of a service that holds a node port, or 0.
type slot struct {
	field  string
	number *int
	// wanted says that the service, as it is, has a use for one.
	wanted bool
	// port is that of its entry. Entries with the same share a picked number.
	port int
}

func slotsOf(s *api.Service) (slots []slot) {
	for i := range s.Ports {
		slots = append(slots, slot{fmt.Sprintf("ports[%d].nodePort", i), &s.Ports[i].NodePort, s.HoldsNodePorts(), s.Ports[i].Port})
	}
	return append(slots, slot{"healthCheckNodePort", &s.HealthCheckNodePort, s.HasHealthCheck(), 0})
}

func (s slot) isOpen() bool { return s.wanted && *s.number == 0 }

// nodePortsOf returns the numbers that services hold between them, in order.
func nodePortsOf(services ...*api.Service) (numbers []uint16) {
	for _, s := range services {
		numbers = append(numbers, s.NodePorts()...)
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// picker hands out numbers that are free on every node. It goes round the range,
// so that a freed number is not the next one out.
type picker struct{ cursor uint16 }

// fill returns the service with a number in each open slot.
func (p *picker) fill(s api.Service, shards []raftfsm.Availability) (api.Service, error) {
	s.Ports = slices.Clone(s.Ports)
	taken := takenAnywhere(shards)
	for _, number := range s.NodePorts() {
		taken.Add(bitmap.Span{First: number, Last: number})
	}
	for _, number := range s.AvoidNodePorts {
		taken.Add(bitmap.Span{First: uint16(number), Last: uint16(number)})
	}
	picked, preferred := map[int]int{}, preferredOf(shards[0].Range)
	for _, slot := range slotsOf(&s) {
		if !slot.isOpen() {
			continue
		}
		if picked[slot.port] == 0 {
			block, found := taken.ClaimNext(bitmap.Search{Spans: []bitmap.Span{preferred}, From: p.cursor})
			if !found {
				block, found = taken.ClaimNext(bitmap.Search{Spans: []bitmap.Span{allPorts}, From: p.cursor})
			}
			if !found {
				return s, exhausted(slot.field, shards[0])
			}
			picked[slot.port], p.cursor = int(block.First), block.First+1
		}
		*slot.number = picked[slot.port]
	}
	return s, nil
}

var allPorts = bitmap.Span{First: 1, Last: api.MaxPort}

// Of a range of at least largeRange numbers, the lowest pickedLast are left for as long as
// possible to the people who give a number, as they tend to choose those.
const largeRange, pickedLast = 1000, 128

// preferredOf returns the span in which numbers of a range are picked while it has any.
func preferredOf(numbers api.PortList) bitmap.Span {
	count, first := 0, 0
	for _, span := range numbers {
		if count <= pickedLast {
			first = int(span.First) + pickedLast - count
		}
		count += int(span.Last) - int(span.First) + 1
	}
	if count < largeRange {
		return allPorts
	}
	return bitmap.Span{First: uint16(first), Last: api.MaxPort}
}

func takenAnywhere(shards []raftfsm.Availability) *bitmap.Set {
	taken := new(bitmap.Set)
	for _, availability := range shards {
		free := new(bitmap.Set)
		for _, span := range availability.Free {
			free.Add(bitmap.Span(span))
		}
		for gap := range bitmap.Gaps(allPorts, free) {
			taken.Add(gap)
		}
	}
	return taken
}

func exhausted(field string, availability raftfsm.Availability) error {
	if availability.Invalid != nil {
		return api.Invalidf(field, "cannot be picked, as there is no range %q; give it, or create the range with PUT /v1/ranges/%[1]s", api.ServicesRange)
	}
	return &api.Error{Code: api.ErrRangeExhausted, Field: field, Reason: api.ReasonFull,
		Message: fmt.Sprintf("range %q has no number left that is free on every node; delete a service, widen the range, or give a number", api.ServicesRange)}
}
