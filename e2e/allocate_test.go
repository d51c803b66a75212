package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestAllocateAnswersTheDocumentedJSON(t *testing.T) {
	m := serve(t)
	const request = `{"node":"n1","id":"match-42","ports":[{"name":"game","protocol":"UDP","containerPort":7777}]}`
	before := time.Now().Truncate(time.Second)
	lease := must(portdtest.Call[api.Lease](m.Client, "POST", "/v1/allocate", request))(t)
	if lease.CreatedAt.Before(before) || lease.CreatedAt.After(time.Now()) {
		t.Errorf("createdAt is %v, for a request sent at %v", lease.CreatedAt, before)
	}
	answers(t, m, "POST", "/v1/allocate", request,
		`{"node":"n1","id":"match-42","serial":1,"createdAt":"`+lease.CreatedAt.UTC().Format(time.RFC3339)+`","ports":[`+
			`{"name":"game","portPolicy":"Dynamic","range":"default","protocol":"UDP","hostPort":7000,"containerPort":7777}]}`)
}

func TestAnyContentTypeIsJSON(t *testing.T) {
	m := serve(t)
	for _, contentType := range []string{"application/x-www-form-urlencoded", "multipart/form-data; boundary=x", "text/plain"} {
		request := must(http.NewRequest("POST", "http://"+m.Addr+"/v1/allocate", strings.NewReader(`{"node":"n1","id":"a","ports":[]}`)))(t)
		request.Header.Set("Content-Type", contentType)
		response := must(m.Do(request))(t)
		contains(t, response.Body, `"ports":[]`)
		equal(t, "Content-Type", response.Header.Get("Content-Type"), "application/json")
	}
}

func TestEntriesAreAnsweredWithTheirDefaults(t *testing.T) {
	m := serve(t)
	for i, test := range []struct{ ask, want string }{
		{`{}`, `{"portPolicy":"Dynamic","range":"default","protocol":"TCP","hostPort":7000}`},
		{`{"hostPort":0,"containerPort":0,"count":1,"align":1}`, `{"portPolicy":"Dynamic","range":"default","protocol":"TCP","hostPort":7000}`},
		{`{"hostPort":22}`, `{"portPolicy":"Static","protocol":"TCP","hostPort":22}`},
		{`{"hostPort":65535,"hostIP":"::"}`, `{"portPolicy":"Static","protocol":"TCP","hostPort":65535}`},
		{`{"hostPort":1,"hostIP":"::ffff:10.0.0.1"}`, `{"portPolicy":"Static","protocol":"TCP","hostIP":"10.0.0.1","hostPort":1}`},
		{`{"portPolicy":"none","containerPort":80}`, `{"portPolicy":"None","protocol":"TCP","containerPort":80}`},
		{
			`{"portPolicy":"PASSTHROUGH","protocol":"sctp","range":"Services"}`,
			`{"portPolicy":"Passthrough","range":"services","protocol":"SCTP","hostPort":30000,"containerPort":30000}`,
		},
		{`{"count":2,"align":16}`, `{"portPolicy":"Dynamic","range":"default","protocol":"TCP","hostPort":7008,"count":2,"align":16}`},
		{
			`{"protocol":"TcpUdp","hostPort":53}`,
			`{"name":"tcp","portPolicy":"Static","protocol":"TCP","hostPort":53},{"name":"udp","portPolicy":"Static","protocol":"UDP","hostPort":53}`,
		},
	} {
		response := must(m.Send("POST", "/v1/allocate", fmt.Sprintf(`{"node":"n%d","id":"a","ports":[%s]}`, i, test.ask)))(t)
		contains(t, response.Body, `"ports":[`+test.want+`]`)
	}
}

func TestNodeNamesAreFoldedAndIDsAreNot(t *testing.T) {
	m := serve(t)
	longest := strings.Repeat("x", api.MaxNameBytes)
	for _, id := range []string{"Pod/é 1", "pod/é 1", longest} {
		must(m.Allocate("Node-1", id, dynamic))(t)
	}
	must(m.Allocate(longest, "a", dynamic))(t)
	equal(t, "free under another spelling", must(m.Free("NODE-1", longest))(t), true)
	equal(t, "leases", keysOf(must(m.Leases(""))(t)), []string{"node-1 Pod/é 1", "node-1 pod/é 1", longest + " a"})
}

func TestRepeatReturnsTheSameLease(t *testing.T) {
	m := serve(t)
	first := must(m.AllocateWith(api.AllocateRequest{Node: "n1", ID: "a", Ports: []api.Port{dynamic}, Labels: api.Labels{"try": "1"}}))(t)
	equal(t, "labels", first.Labels, api.Labels{"try": "1"})

	spelledOut := api.Port{PortPolicy: "dynamic", Range: "default", Protocol: "tcp", HostIP: "0.0.0.0", Count: 1}
	again := must(m.AllocateWith(api.AllocateRequest{Node: "N1", ID: "a", Ports: []api.Port{spelledOut}, Labels: api.Labels{"try": "2"}}))(t)
	equal(t, "the repeat", again, first)

	refused(t, errorOf(m.Allocate("n1", "a", api.Port{Protocol: api.UDP})), api.Error{Code: api.ErrIDConflict, Field: "id"})
	equal(t, "leases", must(m.Leases(""))(t), []api.Lease{first})
}

func TestRangeGivesEachPortOnce(t *testing.T) {
	m := serve(t, "--range", "default=10-20")
	for port := 10; port <= 20; port++ {
		equal(t, "the pick", hostPorts(t, m, "n1", fmt.Sprint("first-", port), dynamic), []int{port})
	}
	full := exhausted("ports[0].range", api.ReasonFull)
	full.Message = `"default"`
	for _, port := range []int{15, 10, 20} {
		refused(t, errorOf(m.Allocate("n1", "extra", dynamic)), full)
		must(m.Free("n1", fmt.Sprint("first-", port)))(t)
		equal(t, "the pick after a free", hostPorts(t, m, "n1", fmt.Sprint("second-", port), dynamic), []int{port})
	}
	equal(t, "the pick on another node", hostPorts(t, m, "n2", "a", dynamic), []int{10})
}

func TestPickRule(t *testing.T) {
	m := serve(t, "--range", "default=10-14")

	equal(t, "static entries go first", hostPorts(t, m, "order", "a", dynamic, api.Port{HostPort: 10}), []int{11, 10})

	must(m.Allocate("protocols", "a", api.Port{HostPort: 10, Protocol: api.SCTP}))(t)
	equal(t, "a number held in another protocol", hostPorts(t, m, "protocols", "b", dynamic), []int{11})

	must(m.Allocate("addresses", "a", api.Port{HostPort: 10, HostIP: "10.0.0.1", Count: 2}))(t)
	equal(t, "a number held on another address, then on one of all",
		hostPorts(t, m, "addresses", "b", api.Port{HostIP: "10.0.0.2"}, dynamic), []int{10, 12})

	for _, want := range []int{10, 11, 12, 13, 14, 10} {
		equal(t, "picks go round", hostPorts(t, m, "round", "a", dynamic), []int{want})
		must(m.Free("round", "a"))(t)
	}

	must(m.Allocate("blocks", "a", api.Port{HostPort: 12}))(t)
	refused(t, errorOf(m.Allocate("blocks", "b", api.Port{Count: 3})), exhausted("ports[0].range", api.ReasonFragmented))
	refused(t, errorOf(m.Allocate("blocks", "b", api.Port{Count: 5})), exhausted("ports[0].range", api.ReasonFull))
}

func TestConflictRule(t *testing.T) {
	m := serve(t)
	on := func(protocol api.Protocol, hostIP string) api.Port {
		return api.Port{HostPort: 8080, Protocol: protocol, HostIP: hostIP}
	}
	for name, test := range map[string]struct {
		a, b     api.Port
		conflict bool
	}{
		"same":            {on(api.TCP, ""), on(api.TCP, ""), true},
		"two-protocols":   {on(api.TCP, ""), on(api.UDP, ""), false},
		"tcpudp-and-udp":  {on(api.TCPUDP, ""), on(api.UDP, ""), true},
		"tcpudp-and-sctp": {on(api.TCPUDP, ""), on(api.SCTP, ""), false},
		"two-addresses":   {on(api.TCP, "10.0.0.1"), on(api.TCP, "10.0.0.2"), false},
		"two-spellings":   {on(api.TCP, "10.0.0.1"), on(api.TCP, "::ffff:10.0.0.1"), true},
		"every-address":   {on(api.TCP, "0.0.0.0"), on(api.TCP, "10.0.0.1"), true},
		"every-ipv6":      {on(api.TCP, "::"), on(api.TCP, "10.0.0.1"), true},
		"end-of-a-block":  {on(api.TCP, ""), api.Port{HostPort: 8078, Count: 3}, true},
		"past-a-block":    {on(api.TCP, ""), api.Port{HostPort: 8078, Count: 2}, false},
		"policy-none":     {on(api.TCP, ""), api.Port{HostPort: 8080, PortPolicy: api.None}, false},
	} {
		t.Run(name, func(t *testing.T) {
			for node, pair := range map[string][2]api.Port{name + ".ab": {test.a, test.b}, name + ".ba": {test.b, test.a}} {
				must(m.Allocate(node, "first", pair[0]))(t)
				if _, err := m.Allocate(node, "second", pair[1]); test.conflict {
					refused(t, err, heldBy("first"))
				} else if err != nil {
					t.Errorf("on %s: %v", node, err)
				}
			}
		})
	}
}

func TestMixedLeaseHoldsAllOrNothing(t *testing.T) {
	m := serve(t, "--range", "default=10-14", "--range", "voice=20-21")
	mixed := []api.Port{
		{Name: "game", Protocol: api.TCPUDP, ContainerPort: 7777},
		{Name: "rtp", PortPolicy: api.Passthrough, Range: "voice", Protocol: api.UDP},
		{Name: "admin", HostPort: 17},
		{Name: "inner", PortPolicy: api.None, HostPort: 18},
		{Name: "http"},
	}
	tooMany := append([]api.Port{{Range: "voice", Count: 2}}, mixed...)
	refused(t, errorOf(m.Allocate("n1", "a", tooMany...)), exhausted("ports[2].range", api.ReasonFull))
	equal(t, "held after the refusal", heldPorts(t, m), nil)

	equal(t, "entries", must(m.Allocate("n1", "a", mixed...))(t).Ports, []api.Port{
		{Name: "game-tcp", PortPolicy: api.Dynamic, Range: "default", Protocol: api.TCP, HostPort: 10, ContainerPort: 7777},
		{Name: "game-udp", PortPolicy: api.Dynamic, Range: "default", Protocol: api.UDP, HostPort: 10, ContainerPort: 7777},
		{Name: "rtp", PortPolicy: api.Passthrough, Range: "voice", Protocol: api.UDP, HostPort: 20, ContainerPort: 20},
		{Name: "admin", PortPolicy: api.Static, Protocol: api.TCP, HostPort: 17},
		{Name: "inner", PortPolicy: api.None, Protocol: api.TCP, HostPort: 18},
		{Name: "http", PortPolicy: api.Dynamic, Range: "default", Protocol: api.TCP, HostPort: 11},
	})
	equal(t, "held", heldPorts(t, m), []int{10, 11, 17, 20})

	must(m.Free("n1", "a"))(t)
	equal(t, "a block over all that was held", hostPorts(t, m, "n1", "b", api.Port{HostPort: 9, Count: 14, Protocol: api.TCPUDP}), []int{9, 9})
}

// JavaScript writes a serial that is undefined as null. Its lease must not be called missing.
func TestRenewRefusesANullSerial(t *testing.T) {
	m := serve(t)
	response := must(m.Send("POST", "/v1/renew", `{"node":"n1","ids":["a","b"],"serials":[1,null]}`))(t)
	portdtest.Equal(t, "the status", response.Status, 400)
	portdtest.Contains(t, response.Body, `"field":"serials[1]"`)
}

func TestFreeIsFencedBySerial(t *testing.T) {
	m := serve(t)
	const free = `{"node":"n1","id":"a"}`
	answers(t, m, "POST", "/v1/free", free, `{"freed":false}`)
	old := must(m.Allocate("n1", "a", dynamic))(t)
	answers(t, m, "POST", "/v1/free", free, `{"freed":true}`)
	answers(t, m, "POST", "/v1/free", free, `{"freed":false}`)

	current := must(m.Allocate("n1", "a", dynamic))(t)
	if current.Serial <= old.Serial {
		t.Errorf("serial %d follows %d", current.Serial, old.Serial)
	}
	for _, serial := range []uint64{0, old.Serial, current.Serial + 1, current.Serial} {
		freed := must(m.FreeWith(api.FreeRequest{Node: "n1", ID: "a", Serial: &serial}))(t)
		equal(t, fmt.Sprint("free with serial ", serial), freed, serial == current.Serial)
	}
}
