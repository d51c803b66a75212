package api_test

import (
	"math"
	"testing"

	"github.com/portd/portd/api"
)

type ports = []api.Port

func normalize(entries ports) error {
	request := api.AllocateRequest{Node: "n1", ID: "a", Ports: entries}
	return request.Normalize()
}

func TestPortsBecomeCanonical(t *testing.T) {
	plain := api.Port{PortPolicy: api.Dynamic, Protocol: api.TCP, Range: "default"}
	at := func(hostIP string) api.Port {
		p := plain
		p.HostIP = hostIP
		return p
	}
	tests := map[string]struct{ given, want api.Port }{
		"defaults":             {api.Port{}, plain},
		"defaults spelled out": {api.Port{PortPolicy: "DYNAMIC", Protocol: "tcp", Range: "Default", Count: 1, Align: 1}, plain},
		"hostPort means Static": {
			api.Port{HostPort: 80, Range: "default"},
			api.Port{PortPolicy: api.Static, Protocol: api.TCP, HostPort: 80},
		},
		"case is folded, but not a name's": {
			api.Port{Name: "Rtp", PortPolicy: "passthrough", Protocol: "TcpUdp", Range: "Voice", Count: 2, Align: 2},
			api.Port{Name: "Rtp", PortPolicy: api.Passthrough, Protocol: api.TCPUDP, Range: "voice", Count: 2, Align: 2},
		},
		"None is echoed": {
			api.Port{PortPolicy: "none", Protocol: "sctp", HostPort: 1, ContainerPort: 2},
			api.Port{PortPolicy: api.None, Protocol: api.SCTP, HostPort: 1, ContainerPort: 2},
		},
		"every IPv4 address":   {api.Port{HostIP: "0.0.0.0"}, plain},
		"every IPv6 address":   {api.Port{HostIP: "::"}, plain},
		"every mapped address": {api.Port{HostIP: "::ffff:0.0.0.0"}, plain},
		"mapped address":       {api.Port{HostIP: "::ffff:10.0.0.1"}, at("10.0.0.1")},
		"long IPv6 address":    {api.Port{HostIP: "2001:DB8:0:0::01"}, at("2001:db8::1")},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			entries := ports{test.given}
			for pass := 1; pass <= 2; pass++ { // the second must change nothing
				if err := normalize(entries); err != nil || entries[0] != test.want {
					t.Fatalf("pass %d: got %+v, %v; want %+v", pass, entries[0], err, test.want)
				}
			}
		})
	}
}

func TestRulesOfOneEntry(t *testing.T) {
	// By the field at fault; those under "" are valid.
	tests := map[string]ports{
		"": {
			{HostPort: 1}, {HostPort: 65535}, {ContainerPort: 65535}, {HostPort: 65534, Count: 2},
			{Count: 65535}, {Align: 65535}, {Name: text(253)}, {PortPolicy: api.None},
		},
		"ports[0].name":       {{Name: text(254)}, {Name: "a\nb"}},
		"ports[0].portPolicy": {{PortPolicy: "Random"}, {PortPolicy: "ſtatic", HostPort: 80}},
		"ports[0].protocol":   {{Protocol: "ICMP"}, {Protocol: "TCP "}},
		"ports[0].range":      {{Range: "a b"}, {Range: "-", HostPort: 80}},
		"ports[0].hostIP": {
			{HostIP: "localhost"}, {HostIP: "10.0.0.1:80"}, {HostIP: "10.0.0.0/8"},
			{HostIP: "[::1]"}, {HostIP: "fe80::1%eth0"}, {HostIP: "010.0.0.1"},
		},
		"ports[0].hostPort": {
			{HostPort: -1}, {HostPort: 65536}, {PortPolicy: api.Static},
			{PortPolicy: api.Dynamic, HostPort: 80}, {PortPolicy: api.Passthrough, HostPort: 80},
		},
		"ports[0].containerPort": {{ContainerPort: -1}, {ContainerPort: 65536}, {PortPolicy: api.Passthrough, ContainerPort: 80}},
		"ports[0].count":         {{Count: -1}, {Count: 65536}, {HostPort: 2, Count: math.MaxInt}, {HostPort: 65535, Count: 2}},
		"ports[0].align":         {{Align: -1}, {Align: 65536}},
	}
	for fault, entries := range tests {
		for _, entry := range entries {
			t.Run(fault, func(t *testing.T) {
				t.Logf("%+v", entry)
				checkFault(t, normalize(ports{entry}), fault)
			})
		}
	}
}

func TestRulesAcrossEntries(t *testing.T) {
	const overlap, repeat = "ports[1].hostPort", "ports[1].name"
	tests := map[string]struct {
		a, b  api.Port
		fault string
	}{
		"two unnamed":          {api.Port{}, api.Port{}, ""},
		"one name":             {api.Port{Name: "a"}, api.Port{Name: "a", Protocol: api.UDP}, repeat},
		"a half's name":        {api.Port{Name: "a", Protocol: api.TCPUDP}, api.Port{Name: "a-udp"}, repeat},
		"an unnamed half's":    {api.Port{Protocol: api.TCPUDP}, api.Port{Name: "tcp"}, repeat},
		"one port":             {api.Port{HostPort: 80}, api.Port{HostPort: 80}, overlap},
		"TCP and UDP":          {api.Port{HostPort: 80}, api.Port{HostPort: 80, Protocol: api.UDP}, ""},
		"TCPUDP and UDP":       {api.Port{HostPort: 80, Protocol: api.TCPUDP}, api.Port{HostPort: 80, Protocol: api.UDP}, overlap},
		"TCPUDP and SCTP":      {api.Port{HostPort: 80, Protocol: api.TCPUDP}, api.Port{HostPort: 80, Protocol: api.SCTP}, ""},
		"the end of a block":   {api.Port{HostPort: 80, Count: 3}, api.Port{HostPort: 82}, overlap},
		"just past a block":    {api.Port{HostPort: 80, Count: 3}, api.Port{HostPort: 83}, ""},
		"two addresses":        {api.Port{HostPort: 80, HostIP: "10.0.0.1"}, api.Port{HostPort: 80, HostIP: "10.0.0.2"}, ""},
		"two spellings of one": {api.Port{HostPort: 80, HostIP: "10.0.0.1"}, api.Port{HostPort: 80, HostIP: "::ffff:10.0.0.1"}, overlap},
		"every address":        {api.Port{HostPort: 80, HostIP: "10.0.0.1"}, api.Port{HostPort: 80, HostIP: "::"}, overlap},
		"None holds nothing":   {api.Port{HostPort: 80}, api.Port{HostPort: 80, PortPolicy: api.None}, ""},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			checkFault(t, normalize(ports{test.a, test.b}), test.fault)
			checkFault(t, normalize(ports{test.b, test.a}), test.fault)
		})
	}
}

func TestNumberOfEntries(t *testing.T) {
	checkFault(t, normalize(nil), "ports")
	checkFault(t, normalize(ports{}), "")
	checkFault(t, normalize(make(ports, 64)), "")
	checkFault(t, normalize(make(ports, 65)), "ports")
}
