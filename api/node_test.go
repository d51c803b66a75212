package api_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/portd/portd/api"
)

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// checkNormalized wants request to become want, and then to stay so.
func checkNormalized[R interface{ Normalize() error }](t *testing.T, request, want R) {
	t.Helper()
	for range 2 {
		checkFault(t, request.Normalize(), "")
		same(t, request, want)
	}
}

// faults are requests, each with the field that it is refused for.
type faults []struct {
	field   string
	request interface{ Normalize() error }
}

func (f faults) check(t *testing.T) {
	t.Helper()
	for _, test := range f {
		t.Run(test.field, func(t *testing.T) { checkFault(t, test.request.Normalize(), test.field) })
	}
}

var (
	anyPort   = api.Port{PortPolicy: api.Dynamic, Protocol: api.TCP, Range: api.DefaultRange}
	badLabels = api.Labels{"a=b": ""}
)

func TestNodeBecomesCanonical(t *testing.T) {
	checkNormalized(t, &api.Node{
		Name: "N1", Reserved: "81, 22,80", Ranges: map[string]string{"Voice": "9, 1-8"}, Sets: map[string]bool{"Lobby": true},
		Status: api.NodeStatus{Leases: 3}, Version: "7",
	}, &api.Node{Name: "n1", Ready: new(true), Reserved: "22,80-81", Ranges: map[string]string{"voice": "1-9"}, Sets: map[string]bool{"lobby": true}})

	closed := func() *api.Node {
		return &api.Node{Name: "n1", Ready: new(false), Sets: map[string]bool{}, Capacity: new(0)}
	}
	checkNormalized(t, closed(), closed())
}

func TestNodeRules(t *testing.T) {
	faults{
		{"name", &api.Node{}},
		{"", &api.Node{Name: "n1", Address: "2001:db8::1"}},
		{"", &api.Node{Name: "n1", Address: "Host.example."}},
		{"address", &api.Node{Name: "n1", Address: "10.0.0.1:80"}},
		{"address", &api.Node{Name: "n1", Address: "fe80::1%eth0"}},
		{"address", &api.Node{Name: "n1", Address: "a\nb"}},
		{"labels", &api.Node{Name: "n1", Labels: badLabels}},
		{"capacity", &api.Node{Name: "n1", Capacity: new(-1)}},
		{"reserved", &api.Node{Name: "n1", Reserved: "9-1"}},
		{"ranges", &api.Node{Name: "n1", Ranges: map[string]string{"a b": "1"}}},
		{"ranges.voice", &api.Node{Name: "n1", Ranges: map[string]string{"voice": "0"}}},
		{"sets.a", &api.Node{Name: "n1", Sets: map[string]bool{"a": true, "A": true}}},
	}.check(t)
}

func TestFitRequest(t *testing.T) {
	checkNormalized(t, &api.FitRequest{Ports: ports{{}}, Nodes: []string{"b", "A", "a"}}, &api.FitRequest{Ports: ports{anyPort}, Nodes: []string{"a", "b"}})
	// No nodes and all nodes stay apart.
	checkNormalized(t, &api.FitRequest{Ports: ports{}, Nodes: []string{}}, &api.FitRequest{Ports: ports{}, Nodes: []string{}})
	checkNormalized(t, &api.FitRequest{Ports: ports{}}, &api.FitRequest{Ports: ports{}})
	faults{{"ports", &api.FitRequest{}}, {"nodes[1]", &api.FitRequest{Ports: ports{}, Nodes: []string{"a", "-"}}}}.check(t)
}

func TestRenewRequest(t *testing.T) {
	checkNormalized(t, &api.RenewRequest{Node: "N1", IDs: []string{"b", "B", "b", "placement/a"}}, &api.RenewRequest{Node: "n1", IDs: []string{"b", "B", "placement/a"}})
	faults{
		{"", &api.RenewRequest{Node: "n1", IDs: []string{}}},
		{"node", &api.RenewRequest{IDs: []string{}}},
		{"ids", &api.RenewRequest{Node: "n1"}},
		{"ids", &api.RenewRequest{Node: "n1", IDs: make([]string, api.MaxSyncLeases+1)}},
		{"ids[2]", &api.RenewRequest{Node: "n1", IDs: []string{"a", "a", ""}}},
	}.check(t)
}

func TestBoundsOfDurations(t *testing.T) {
	const century = api.Duration(100 * 365 * 24 * time.Hour)
	for d, allowed := range map[api.Duration]struct{ ttl, heartbeat, wait, cooldown bool }{
		-1: {}, 0: {true, true, true, true}, api.MinTTL/10 - 1: {false, false, true, true}, api.MinTTL / 10: {false, true, true, true},
		api.MinTTL - 1: {false, true, true, true}, api.MinTTL: {true, true, true, true},
		api.MaxWait: {true, true, true, true}, api.MaxWait + 1: {true, true, false, true}, century: {},
	} {
		unless := func(allowed bool, field string) string { return map[bool]string{false: field}[allowed] }
		t.Run(d.String(), faults{
			{unless(allowed.ttl, "ttl"), &api.AllocateRequest{Node: "n1", ID: "a", Ports: ports{}, TTL: d}},
			{unless(allowed.ttl, "ttl"), &api.Placement{Name: "a", Ports: ports{}, TTL: d}},
			{unless(allowed.ttl, "leases[0].ttl"), reporting(api.Lease{ID: "a", Ports: ports{}, TTL: d})},
			{unless(allowed.heartbeat, "heartbeatTTL"), &api.Node{Name: "n1", HeartbeatTTL: d}},
			{unless(allowed.wait, "wait"), &api.AllocateRequest{Node: "n1", ID: "a", Ports: ports{}, Wait: d}},
			{unless(allowed.cooldown, "cooldown"), &api.Range{Name: "a", Ports: "1", Cooldown: d}},
		}.check)
	}
}

func TestDurationIsSpeltAsInGo(t *testing.T) {
	var d api.Duration
	checkFault(t, d.UnmarshalText([]byte("90s")), "")
	spelt, err := d.MarshalText()
	checkFault(t, err, "")
	same(t, string(spelt), "1m30s")
	if d.UnmarshalText([]byte("90")) == nil {
		t.Error("a number without a unit was accepted")
	}
}
