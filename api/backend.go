package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// Standing is what decides whether a registered node's workloads can be reached.
// Unlike a node's status it seldom changes, so it is cheap to watch.
type Standing struct {
	Node    string `json:"node"`
	Address string `json:"address,omitzero"`
	// Ready is the readiness in effect, heartbeats included.
	Ready                bool `json:"ready"`
	Draining             bool `json:"draining"`
	ExcludeFromBalancers bool `json:"excludeFromBalancers"`
	// MarkedNotReady says that the node was written with "ready":false.
	MarkedNotReady bool `json:"markedNotReady,omitzero"`
	// Lapsed says that its heartbeat has lapsed.
	Lapsed bool `json:"lapsed,omitzero"`
	// OnlySets, if not empty, names the only sets whose agents are heard from. They are in order, with commas between them.
	// One that ends in "*" stands for all that start so.
	OnlySets string `json:"onlySets,omitzero"`
	// Team is the node's, if it has one. TeamNames are then that team's names, with commas between them.
	Team      string `json:"team,omitzero"`
	TeamNames string `json:"teamNames,omitzero"`
}

// ReadyFor reports whether the node is ready, and the agent of a set is heard from.
func (n Standing) ReadyFor(set string) bool { return n.Ready && !n.LapsedFor(set) }

// LapsedFor reports whether the heartbeat of the node, or of a set's agent there, has lapsed.
func (n Standing) LapsedFor(set string) bool {
	return n.Lapsed || n.OnlySets != "" && !matchesAny(n.OnlySets, set)
}

// Eligible reports whether the node takes the traffic of services with a policy.
func (n Standing) Eligible(policy TrafficPolicy) bool {
	return n.Address != "" && !n.Draining && !n.ExcludeFromBalancers && (n.Ready || policy == TrafficLocal)
}

// mayUse reports whether a node could take the service's traffic, ready or not.
// That of a team's node must be for one of its services, or one of its sets.
func (s *Service) mayUse(n *Standing) bool {
	return n.Eligible(TrafficLocal) && (n.Team == "" || matchesAny(n.TeamNames, s.Name) || s.Set != "" && matchesAny(n.TeamNames, s.Set))
}

// Backend is a node, or a server, that takes a service's traffic.
type Backend struct {
	Node    string `json:"node"`
	Server  string `json:"server,omitzero"`
	Address string `json:"address"`
	// Ports has one entry for each of the service's ports that the backend has.
	Ports []BackendPort `json:"ports"`
}

// BackendPort is where a backend listens for one of its service's ports.
type BackendPort struct {
	Name     string   `json:"name,omitzero"`
	Protocol Protocol `json:"protocol"`
	// Port is the node port, or the server's host port.
	Port int `json:"port"`
	// ServicePort is the Port of the service's entry.
	ServicePort int `json:"servicePort"`
}

// BackendsAmong derives a service's backends from the nodes, which must be in
// name order, and from the servers of its set. They come by node, then server.
func (s *Service) BackendsAmong(nodes []Standing, servers []Server) []Backend {
	silent := s.BackendsSilent(nodes, servers)
	eligible := func(n *Standing) bool {
		ready, lapsed := s.readinessOf(n)
		return s.mayUse(n) && (ready || lapsed && silent || s.ExternalTrafficPolicy == TrafficLocal)
	}
	return s.backendsWhere(nodes, servers, eligible)
}

// BackendsSilent reports whether the heartbeats of more than half of the service's otherwise
// eligible nodes have lapsed. Those have more likely lost portd than died, so they stay backends.
// With a set, only the nodes of its serving servers count.
func (s *Service) BackendsSilent(nodes []Standing, servers []Server) bool {
	anyLapsed := slices.ContainsFunc(nodes, func(n Standing) bool { return n.Lapsed || n.OnlySets != "" })
	if !anyLapsed || s.ExternalTrafficPolicy == TrafficLocal {
		return false
	}
	hasServer := map[string]bool{}
	for i := range servers {
		if server := &servers[i]; server.Set == s.Set && server.State.Serving() {
			hasServer[server.Node] = true
		}
	}
	var heard, unheard int
	for i := range nodes {
		n := &nodes[i]
		ready, lapsed := s.readinessOf(n)
		switch {
		case !s.mayUse(n) || !s.HoldsNodePorts() && !hasServer[n.Node]:
		case ready:
			heard++
		case lapsed:
			unheard++
		}
	}
	return unheard > heard
}

// BackendsSilentEvent returns the warning that a service has while [Service.BackendsSilent] holds.
func BackendsSilentEvent() Event {
	return Event{Type: Warning, Reason: "BackendsSilent",
		Message: "the heartbeats of more than half of the nodes have lapsed, so those stay backends; check that they can reach portd"}
}

// readinessOf reports whether a node is ready for the service, and whether it only lacks a heartbeat.
func (s *Service) readinessOf(n *Standing) (ready, lapsed bool) {
	if s.Set != "" {
		return n.ReadyFor(s.Set), n.LapsedFor(s.Set) && !n.MarkedNotReady
	}
	return n.Ready, n.Lapsed && !n.MarkedNotReady
}

func (s *Service) backendsWhere(nodes []Standing, servers []Server, takesNode func(*Standing) bool) []Backend {
	backends := []Backend{}
	if s.HoldsNodePorts() {
		ports := s.backendPorts(func(p *ServicePort) int { return p.NodePort })
		for i := range nodes {
			if n := &nodes[i]; len(ports) > 0 && takesNode(n) {
				backends = append(backends, Backend{Node: n.Node, Address: n.Address, Ports: ports})
			}
		}
		return backends
	}
	// A set may have 100,000 servers, so this sorts indexes rather than backends.
	type placed struct{ node, server int }
	var serving []placed
	for i := range servers {
		server := &servers[i]
		node, known := slices.BinarySearchFunc(nodes, server.Node, func(n Standing, name string) int { return strings.Compare(n.Node, name) })
		if server.Set == s.Set && server.State.Serving() && known && takesNode(&nodes[node]) {
			serving = append(serving, placed{node, i})
		}
	}
	slices.SortFunc(serving, func(a, b placed) int {
		if a.node != b.node {
			return a.node - b.node
		}
		return strings.Compare(servers[a.server].Name, servers[b.server].Name)
	})
	backends = slices.Grow(backends, len(serving))
	for _, at := range serving {
		node, server := &nodes[at.node], &servers[at.server]
		if ports := s.backendPorts(func(p *ServicePort) int { return p.hostPortAmong(server.Ports) }); len(ports) > 0 {
			backends = append(backends, Backend{Node: node.Node, Server: server.Name, Address: node.Address, Ports: ports})
		}
	}
	return backends
}

func (s *Service) backendPorts(numberOf func(*ServicePort) int) (ports []BackendPort) {
	for i := range s.Ports {
		if p, number := &s.Ports[i], numberOf(&s.Ports[i]); number != 0 {
			ports = append(ports, BackendPort{Name: p.Name, Protocol: p.Protocol, Port: number, ServicePort: p.Port})
		}
	}
	return ports
}

// hostPortAmong returns the number of the server's port that p targets, or 0.
// Among several it prefers p's protocol.
func (p *ServicePort) hostPortAmong(ports []Port) (number int) {
	name := cmp.Or(p.TargetPort.Name, p.Name)
	for _, held := range ports {
		var targeted bool
		switch {
		case p.TargetPort.Number != 0:
			targeted = cmp.Or(held.ContainerPort, held.HostPort) == p.TargetPort.Number
		case name == "":
			targeted = held.Protocol == p.Protocol
		default:
			targeted = held.Name == name || held.Name == name+"-"+strings.ToLower(string(p.Protocol))
		}
		if targeted && held.HostPort != 0 {
			if held.Protocol == p.Protocol {
				return held.HostPort
			}
			number = cmp.Or(number, held.HostPort)
		}
	}
	return number
}

// TargetPort is the name of a server's port, or its containerPort. In JSON it is
// "game" or 7777. Without one, a service's port targets the port of its own
// name, or if it has none the first of its protocol.
type TargetPort struct {
	Name   string
	Number int
}

// MarshalJSON implements [json.Marshaler].
func (t TargetPort) MarshalJSON() ([]byte, error) {
	if t.Name != "" {
		return json.Marshal(t.Name)
	}
	return json.Marshal(t.Number)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (t *TargetPort) UnmarshalJSON(data []byte) error {
	if *t = (TargetPort{}); json.Unmarshal(data, &t.Number) != nil && json.Unmarshal(data, &t.Name) != nil {
		return errors.New("a target port is a name or a whole number")
	}
	return nil
}
