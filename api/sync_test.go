package api_test

import (
	"testing"

	"github.com/portd/portd/api"
)

func reporting(leases ...api.Lease) *api.SyncRequest {
	return &api.SyncRequest{Node: "n1", Leases: append([]api.Lease{}, leases...)}
}

func picked(name string, protocol api.Protocol, number int) api.Port {
	return api.Port{Name: name, PortPolicy: api.Dynamic, Range: api.DefaultRange, Protocol: protocol, HostPort: number}
}

func TestUnresolve(t *testing.T) {
	static := api.Port{PortPolicy: api.Static, HostPort: 80, ContainerPort: 80}
	for name, test := range map[string]struct{ lease, want ports }{
		"absent":          {nil, nil},
		"empty":           {ports{}, ports{}},
		"a pick":          {ports{picked("a", api.TCP, 7)}, ports{picked("a", api.TCP, 0)}},
		"static":          {ports{static}, ports{static}},
		"passthrough":     {ports{{PortPolicy: api.Passthrough, HostPort: 7, ContainerPort: 7}}, ports{{PortPolicy: api.Passthrough}}},
		"halves":          {ports{picked("a-tcp", api.TCP, 7), picked("a-udp", api.UDP, 7)}, ports{picked("a", api.TCPUDP, 0)}},
		"unnamed halves":  {ports{picked("tcp", api.TCP, 7), picked("udp", api.UDP, 7)}, ports{picked("", api.TCPUDP, 0)}},
		"a trailing dash": {ports{picked("a--tcp", api.TCP, 7), picked("a--udp", api.UDP, 7)}, ports{picked("a-", api.TCPUDP, 0)}},
		"picks without numbers": {
			ports{picked("a-tcp", api.TCP, 0), picked("a-udp", api.UDP, 0)}, ports{picked("a-tcp", api.TCP, 0), picked("a-udp", api.UDP, 0)},
		},
		"named like halves": {
			ports{picked("a-tcp", api.TCP, 7), picked("a-udp", api.UDP, 8)}, ports{picked("a-tcp", api.TCP, 0), picked("a-udp", api.UDP, 0)},
		},
	} {
		t.Run(name, func(t *testing.T) { same(t, api.Unresolve(test.lease), test.want) })
	}
}

func TestSyncJoinsHalvesAndKeepsNumbers(t *testing.T) {
	checkNormalized(t,
		reporting(api.Lease{ID: "placement/a", Ports: ports{picked("a-tcp", api.TCP, 7), picked("a-udp", api.UDP, 7), {PortPolicy: "dynamic", HostPort: 8}}}),
		reporting(api.Lease{ID: "placement/a", Ports: ports{picked("a", api.TCPUDP, 7), picked("", api.TCP, 8)}}))
}

func TestSyncRules(t *testing.T) {
	holding := func(entries ...api.Port) api.Lease { return api.Lease{ID: "a", Ports: append(ports{}, entries...)} }
	tcp, udp := picked("tcp", api.TCP, 7), picked("udp", api.UDP, 7)
	faults{
		{"", reporting()},
		{"node", &api.SyncRequest{Leases: []api.Lease{}}},
		{"leases", &api.SyncRequest{Node: "n1"}},
		{"leases", reporting(make([]api.Lease, api.MaxSyncLeases+1)...)},
		{"matchLabels", &api.SyncRequest{Node: "n1", Leases: []api.Lease{}, MatchLabels: badLabels}},
		{"complete", &api.SyncRequest{Node: "n1", Leases: []api.Lease{}, MatchLabels: api.Labels{"app": "relay"}, Complete: true}},
		{"", &api.SyncRequest{Node: "n1", Leases: []api.Lease{}, MatchLabels: api.Labels{}, Complete: true}},
		{"", reporting(api.Lease{Node: "N1", ID: "a", Ports: ports{}})},
		{"leases[0].node", reporting(api.Lease{Node: "n2", ID: "a", Ports: ports{}})},
		{"leases[1].id", reporting(holding(), holding())},
		{"leases[0].ports", reporting(api.Lease{ID: "a"})},
		{"leases[0].ports[0].hostPort", reporting(holding(anyPort))},
		{"leases[0].ports[0].hostPort", reporting(holding(api.Port{PortPolicy: api.Dynamic, HostPort: 65535, Count: 2}))},
		{"leases[0].ports[0].containerPort", reporting(holding(api.Port{PortPolicy: api.Passthrough, HostPort: 7, ContainerPort: 8}))},
		// A field is named by its place in the report, not after the halves are joined.
		{"leases[0].ports[2].hostPort", reporting(holding(tcp, udp, api.Port{HostPort: 7}))},
		{"leases[0].ports[2].protocol", reporting(holding(tcp, udp, api.Port{HostPort: 8, Protocol: "QUIC"}))},
	}.check(t)
}

func TestPlacementAnswerReturnsToItsRequest(t *testing.T) {
	checkNormalized(t, &api.Placement{
		Name: "A", State: api.Bound, Node: "n1", Address: "10.0.0.1", Serial: 3, ExpiresIn: 1, Version: "2", Scheduling: "distributed",
		Ports: ports{picked("tcp", api.TCP, 7), picked("udp", api.UDP, 7)},
	}, &api.Placement{Name: "a", Scheduling: api.Distributed, Ports: ports{picked("", api.TCPUDP, 0)}})
	checkNormalized(t, &api.Placement{Name: "a", Ports: ports{{}}}, &api.Placement{Name: "a", Scheduling: api.Packed, Ports: ports{anyPort}})
}

func TestPlacementRules(t *testing.T) {
	faults{
		{"name", &api.Placement{Ports: ports{}}},
		{"ports", &api.Placement{Name: "a"}},
		{"ports[0].hostPort", &api.Placement{Name: "a", Ports: ports{picked("", api.TCP, 7)}}},
		{"labels", &api.Placement{Name: "a", Ports: ports{}, Labels: badLabels}},
		{"nodeSelector", &api.Placement{Name: "a", Ports: ports{}, NodeSelector: badLabels}},
		{"scheduling", &api.Placement{Name: "a", Ports: ports{}, Scheduling: "Random"}},
	}.check(t)
}
