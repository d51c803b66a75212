package agents

import (
	"strings"
	"testing"

	"github.com/portd/portd/api"
)

func TestBadInputNamesItsFieldAndChangesNothing(t *testing.T) {
	m := serve(t)
	m.addNodes("n1")
	m.grant(ask("held"))
	before := m.contents()

	badNodes := map[string]string{
		`{"name":"other"}`:              "name",
		`{"cordon":true}`:               "cordon",
		`{"cordon":null}`:               "cordon",
		`{"ready":"yes"}`:               "ready",
		`{"ready":true,"ready":false}`:  "ready",
		`{"address":"10.0.0.1:80"}`:     "address",
		`{"labels":{"a":1}}`:            "labels.a",
		`{"sets":["lobby"]}`:            "sets",
		`{"capacity":-1}`:               "capacity",
		`{"capacity":1.5}`:              "capacity",
		`{"reserved":"9-1"}`:            "reserved",
		`{"ranges":{"default":"1-"}}`:   "ranges.default",
		`{"resources":{"cpu":"two"}}`:   "resources.cpu",
		`{"resources":{"memory":-1}}`:   "resources.memory",
		`{"resources":{"gpu":"1"}}`:     "resources.gpu",
		`{"heartbeatTTL":30}`:           "heartbeatTTL",
		`{"heartbeatTTL":"0s"}`:         "heartbeatTTL",
		`{"heartbeatTTL":"30 seconds"}`: "heartbeatTTL",
	}
	// Each would free the lease, were it not refused.
	report := func(leases string) string { return `{"node":"n1","upToSerial":99,"leases":[` + leases + `]}` }
	for route, bodies := range map[string]map[string]string{
		"PUT /v1/nodes/n1":            badNodes,
		"PATCH /v1/nodes/n1":          badNodes,
		"DELETE /v1/nodes/n1?force=y": {"": "force"},
		"POST /v1/nodes/n1/heartbeat": {`{"ttl":"1s"}`: "ttl", `{"sets":["a","a,b"]}`: "sets[1]", `{"sets":"a"}`: "sets"},
		"POST /v1/renew":              {`{"node":"n1"}`: "ids", `{"ids":[]}`: "node", `{"node":"n1","ids":["a",""]}`: "ids[1]"},
		"POST /v1/fit":                {`{}`: "ports", `{"ports":[{"range":"unknown"}]}`: "ports[0].range", `{"ports":[],"nodes":["-"]}`: "nodes[0]"},
		"POST /v1/sync": {
			`{"node":"n1","upToSerial":99}`: "leases",
			report(`null`):                  "leases[0]",
			report(`{"id":"a","ports":[],"requests":{"cpu":"x"}}`): "leases[0].requests.cpu",
			report(`{"id":"a"}`):                                    "leases[0].ports",
			report(`{"id":"a","ports":[],"node":"n2"}`):             "leases[0].node",
			report(`{"id":"a","ports":[{"portPolicy":"Dynamic"}]}`): "leases[0].ports[0].hostPort",
			report(`{"id":"a","ports":[{}]}`):                       "leases[0].ports[0].hostPort",
			report(`{"id":"a","ports":[]},{"id":"a","ports":[]}`):   "leases[1].id",
		},
		"PUT /v1/placements/p": {
			`{}`:                                 "ports",
			`{"ports":[{"range":"unknown"}]}`:    "ports[0].range",
			`{"ports":[],"scheduling":"Random"}`: "scheduling",
			`{"ports":[],"ttl":"999ms"}`:         "ttl",
			`{"ports":[],"wait":"1s"}`:           "wait",
			`{"ports":[],"nodeSelector":"a=b"}`:  "nodeSelector",
		},
	} {
		method, path, _ := strings.Cut(route, " ")
		for body, field := range bodies {
			t.Run(route+" "+body, func(t *testing.T) {
				equal(t, "the field", refusal(t, m.try(method, path, body), api.ErrInvalid).Field, field)
			})
		}
	}
	equal(t, "the contents", m.contents(), before)
}
