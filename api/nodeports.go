package api

import (
	"fmt"
	"slices"
)

// HoldsNodePorts reports whether a normalized service has node ports.
func (s *Service) HoldsNodePorts() bool { return s.Type != ClusterIP && s.Set == "" }

// HasHealthCheck reports whether a normalized service has a HealthCheckNodePort.
func (s *Service) HasHealthCheck() bool {
	return s.HoldsNodePorts() && s.ExternalTrafficPolicy == TrafficLocal
}

// NodePorts returns, in order, the numbers that a normalized service names, the health check's included.
func (s *Service) NodePorts() []uint16 {
	numbers := []uint16{uint16(s.HealthCheckNodePort)}
	for _, entry := range s.Ports {
		numbers = append(numbers, uint16(entry.NodePort))
	}
	slices.Sort(numbers)
	return slices.DeleteFunc(slices.Compact(numbers), func(number uint16) bool { return number == 0 })
}

// FieldOf returns the path of the first field that names a node port, or "".
func (s *Service) FieldOf(nodePort uint16) string {
	if i := slices.IndexFunc(s.Ports, func(p ServicePort) bool { return p.NodePort == int(nodePort) }); i >= 0 {
		return fmt.Sprintf("ports[%d].nodePort", i)
	} else if s.HealthCheckNodePort == int(nodePort) {
		return "healthCheckNodePort"
	}
	return ""
}

// CarryOver gives a normalized request the node ports that it keeps from the
// present service, which is zero if there is none. Those still 0 are to be picked.
func (s *Service) CarryOver(present *Service) error {
	s.Ports = slices.Clone(s.Ports)
	if err := s.dropUseless(present); err != nil || !s.HoldsNodePorts() {
		return orNil(err)
	}

	type holding struct {
		protocol Protocol
		number   int
	}
	taken := map[holding]bool{}
	for _, entry := range s.Ports {
		taken[holding{entry.Protocol, entry.NodePort}], taken[holding{entry.Protocol, s.HealthCheckNodePort}] = true, true
	}
	// An entry is known by its name, else by its port, else by having no name. A
	// new one shares the number of its port in another protocol.
	for _, keyOf := range []func(ServicePort) (key ServicePort, known bool){
		func(p ServicePort) (ServicePort, bool) { return ServicePort{Name: p.Name}, p.Name != "" },
		func(p ServicePort) (ServicePort, bool) { return ServicePort{Port: p.Port, Protocol: p.Protocol}, true },
		func(p ServicePort) (ServicePort, bool) { return ServicePort{Port: p.Port}, true },
		func(p ServicePort) (ServicePort, bool) {
			return ServicePort{Protocol: p.Protocol}, p.Name == "" && len(s.Ports) > 1
		},
		func(p ServicePort) (ServicePort, bool) { return ServicePort{}, p.Name == "" && len(s.Ports) == 1 },
	} {
		numbers := map[ServicePort][]int{}
		for _, before := range present.Ports {
			if key, known := keyOf(before); known && before.NodePort != 0 {
				numbers[key] = append(numbers[key], before.NodePort)
			}
		}
		for i := range s.Ports {
			entry := &s.Ports[i]
			key, known := keyOf(*entry)
			for left := numbers[key]; known && entry.NodePort == 0 && len(left) > 0; left = left[1:] {
				if wanted := (holding{entry.Protocol, left[0]}); !taken[wanted] {
					entry.NodePort, taken[wanted] = wanted.number, true
				}
				if key.Protocol != "" { // no later entry with that key could have it either
					numbers[key] = left[1:]
				}
			}
		}
	}
	if s.HasHealthCheck() && s.HealthCheckNodePort == 0 && !slices.Contains(s.NodePorts(), uint16(present.HealthCheckNodePort)) {
		s.HealthCheckNodePort = present.HealthCheckNodePort
	}
	return nil
}

// dropUseless clears the numbers that a request only repeats and has no more use
// for, so that a change of type needs no other. It notes them in the status, so
// that the request can be repeated. It refuses numbers that are new.
func (s *Service) dropUseless(present *Service) *Error {
	held := present.NodePorts()
	var dropped []int
	drop := func(field string, number *int) *Error {
		if *number == 0 {
			return nil
		}
		if !slices.Contains(held, uint16(*number)) && !slices.Contains(present.Status.FormerNodePorts, *number) {
			return Invalidf(field, "has no use here: a ClusterIP service and one with a set hold no node port, and only a Local one has a health check")
		}
		dropped = append(dropped, *number)
		*number = 0
		return nil
	}
	for i := 0; i < len(s.Ports) && !s.HoldsNodePorts(); i++ {
		if err := drop(fmt.Sprintf("ports[%d].nodePort", i), &s.Ports[i].NodePort); err != nil {
			return err
		}
	}
	if !s.HasHealthCheck() {
		if err := drop("healthCheckNodePort", &s.HealthCheckNodePort); err != nil {
			return err
		}
	}
	slices.Sort(dropped)
	s.Status.FormerNodePorts = slices.Compact(dropped)
	sameNeeds := s.HoldsNodePorts() == present.HoldsNodePorts() && s.HasHealthCheck() == present.HasHealthCheck()
	if len(dropped) == 0 && sameNeeds {
		s.Status.FormerNodePorts = present.Status.FormerNodePorts
	}
	return nil
}
