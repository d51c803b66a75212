package agents

import (
	"testing"

	"github.com/portd/portd/api"
)

func TestOneSyncPutsAnAgentRight(t *testing.T) {
	m := serve(t)
	kept := m.grant(ask("kept", api.Port{Name: "dns", Protocol: api.TCPUDP}, api.Port{PortPolicy: api.Passthrough}))
	request := lasting(forever, ask("lost", api.Port{Protocol: api.TCPUDP, Count: 2}, static(80), api.Port{PortPolicy: api.None, ContainerPort: 9}))
	request.Labels = api.Labels{"app": "game"}
	lost := m.grant(request)
	forgotten := m.grant(ask("forgotten"))
	m.free("n1", "lost")
	report := api.SyncRequest{Node: "n1", Leases: []api.Lease{kept, lost}, UpToSerial: forgotten.Serial}
	meanwhile := m.grant(ask("meanwhile"))

	answer := m.sync(report)
	if len(answer.Adopted) != 1 || answer.Adopted[0].Serial <= meanwhile.Serial {
		t.Fatalf("adopted %+v, want one lease with a serial above %d", answer.Adopted, meanwhile.Serial)
	}
	lost.Serial, lost.CreatedAt = answer.Adopted[0].Serial, answer.Adopted[0].CreatedAt
	equal(t, "the answer", answer, api.SyncResponse{
		Kept: []string{"kept"}, Adopted: []api.Lease{lost}, Freed: []string{"forgotten"}, Unreported: []string{"meanwhile"},
	})
	equal(t, "the leases", idsOf(m.leases("")), []string{"kept", "lost", "meanwhile"})
	equal(t, "the repeat of the adopted lease's request", m.grant(request), lost)
	equal(t, "the same report again", m.sync(report), api.SyncResponse{Kept: []string{"kept", "lost"}, Unreported: []string{"meanwhile"}})
}

func TestSyncFreesOnlyWhatItIsToldTo(t *testing.T) {
	m := serve(t)
	m.addNodes("n1")
	m.place("p", `{"ports":[{}],"labels":{"agent":"x"}}`)
	for _, agent := range []string{"x", "y"} {
		request := ask(agent)
		request.Labels = api.Labels{"agent": agent}
		m.grant(request)
	}
	m.grant(on("n2", ask("elsewhere")))

	equal(t, "without upToSerial", m.text("POST", "/v1/sync", `{"node":"n1","leases":[]}`),
		`{"kept":[],"adopted":[],"freed":[],"unreported":["x","y"],"conflicts":[]}`)
	equal(t, "with matchLabels", m.sync(api.SyncRequest{Node: "n1", UpToSerial: 1000, MatchLabels: api.Labels{"agent": "x"}}), api.SyncResponse{Freed: []string{"x"}})
	equal(t, "the leases", idsOf(m.leases("")), []string{"placement/p", "y", "elsewhere"})
}

func TestSyncAdoptsWhateverPolicyRangeOrReservedSay(t *testing.T) {
	m := serve(t)
	m.patchNode("n1", `{"reserved":"22"}`)
	unreported := m.grant(ask("unreported", static(80)))
	answer := m.sync(api.SyncRequest{Node: "n1", UpToSerial: unreported.Serial, Leases: []api.Lease{
		{ID: "reserved", Ports: []api.Port{static(22)}},
		{ID: "no-such-range", Ports: []api.Port{{PortPolicy: api.Dynamic, Range: "gone", HostPort: 5}}},
		{ID: "on-a-port-just-freed", Ports: []api.Port{static(80)}},
	}})
	equal(t, "the adopted", idsOf(answer.Adopted), []string{"reserved", "no-such-range", "on-a-port-just-freed"})
	for _, port := range []int{22, 5, 80} {
		equal(t, numbered("port ", port), m.portState("n1", port), api.PortHeld)
	}
}

func TestSyncConflictsTurnFreePortsBusy(t *testing.T) {
	m := serve(t)
	before := []api.Lease{m.grant(ask("holder", static(10))), m.grant(ask("moved", static(20)))}
	conflicts := m.sync(api.SyncRequest{Node: "n1", Leases: []api.Lease{
		{ID: "blocked", Ports: []api.Port{static(11), static(10)}},
		{ID: "moved", Ports: []api.Port{static(21)}},
	}}).Conflicts
	if len(conflicts) != 2 {
		t.Fatalf("got the conflicts %+v, want two", conflicts)
	}
	equal(t, "the ids", []string{conflicts[0].ID, conflicts[1].ID}, []string{"blocked", "moved"})
	equal(t, "who is in the way", refusal(t, conflicts[0].Error, api.ErrPortConflict).Holder, "holder")
	refusal(t, conflicts[1].Error, api.ErrIDConflict)

	equal(t, "the leases", m.leases(""), before)
	for port, want := range map[int]api.PortState{10: api.PortHeld, 11: api.PortBusy, 20: api.PortHeld, 21: api.PortBusy} {
		equal(t, numbered("port ", port), m.portState("n1", port), want)
	}
}

func TestSyncTakesLeasesAsGETSpelledThem(t *testing.T) {
	m := serve(t)
	m.do("POST", "/v1/allocate", `{"node":"n1","id":"a","ttl":"1h","labels":{"k":"v"},"ports":[
		{"protocol":"TCPUDP","portPolicy":"Passthrough"},{"count":2,"align":2,"hostIP":"::ffff:10.0.0.1"}]}`)
	listed := must(get[struct{ Items rawJSON }](m, "/v1/leases"))(t).Items
	report, ports := `{"node":"n1","leases":`+string(listed)+`}`, m.leases("")[0].Ports

	equal(t, "while portd has it", must(call[api.SyncResponse](m, "POST", "/v1/sync", report))(t), api.SyncResponse{Kept: []string{"a"}})
	m.free("n1", "a")
	m.do("POST", "/v1/sync", report)
	equal(t, "the adopted ports", m.leases("")[0].Ports, ports)
}

func TestEntriesNamedLikeTheHalvesOfTCPUDPCanBeRepeated(t *testing.T) {
	m := serve(t)
	request := ask("dns", api.Port{Name: "dns-tcp", HostPort: 53}, api.Port{Name: "dns-udp", HostPort: 53, Protocol: api.UDP})
	lease := m.grant(request)
	m.free("n1", "dns")
	adopted := m.sync(api.SyncRequest{Node: "n1", Leases: []api.Lease{lease}}).Adopted
	equal(t, "the repeat after an adoption", []api.Lease{m.grant(request)}, adopted)

	m.addNodes("n2")
	placement := m.place("dns", `{"ports":[{"name":"dns-tcp","hostPort":53},{"name":"dns-udp","hostPort":53,"protocol":"UDP"}]}`)
	equal(t, "the placement, put back", m.place("dns", m.text("GET", "/v1/placements/dns", "")), placement)

	// Two picks ask for two numbers, which is another request.
	m.grant(ask("picked", api.Port{Name: "dns", Protocol: api.TCPUDP}))
	refusal(t, errorOf(m.allocate(ask("picked", api.Port{Name: "dns-tcp"}, api.Port{Name: "dns-udp", Protocol: api.UDP}))), api.ErrIDConflict)
	m.place("picked", `{"ports":[{"name":"dns","protocol":"TCPUDP"}]}`)
	refusal(t, errorOf(m.tryPlace("picked", `{"ports":[{"name":"dns-tcp"},{"name":"dns-udp","protocol":"UDP"}]}`)), api.ErrIDConflict)
}
