package formats

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// The sample has one object of each kind.
func TestTheSampleOpensWhole(t *testing.T) {
	t.Parallel()
	writeArchive(t, "sample", func(m *portdtest.Member, _ string) { putSampleState(t, m) })
	forEachArchive(t, "sample", func(t *testing.T, a archive) {
		a.member.Restart()
		wantSampleState(t, a.member)
		portdtest.Contains(t, string(must(os.ReadFile(filepath.Join(a.member.DataDir, "state", "member.json")))(t)), `"format": 2`)
	})
}

func putSampleState(t *testing.T, m *portdtest.Member) {
	send(t, m, [][3]string{
		{"PUT", "/v1/ranges/voice", `{"ports":"20000-20099","cooldown":"1h"}`},
		{"PUT", "/v1/nodes/n1", `{"address":"10.0.0.1","labels":{"zone":"eu"},"reserved":"7000","capacity":9}`},
		{"POST", "/v1/allocate", `{"node":"n1","id":"gone","ports":[{"range":"voice"}]}`},
		{"POST", "/v1/free", `{"node":"n1","id":"gone"}`},
		{"POST", "/v1/allocate", `{"node":"n1","id":"call","ports":[{"range":"voice","protocol":"TCPUDP","count":2}],"labels":{"a":"b"},"ttl":"1h"}`},
		{"POST", "/v1/allocate", `{"node":"n2","id":"web","ports":[{"hostPort":80,"hostIP":"10.0.0.2"}]}`},
		{"PUT", "/v1/placements/bound", `{"ports":[{}]}`},
		{"PUT", "/v1/placements/pending", `{"ports":[{}],"nodeSelector":{"zone":"us"},"overflow":true}`},
		{"PUT", "/v1/services/door", `{"type":"LoadBalancer","ports":[{"port":443,"nodePort":30000}],"externalTrafficPolicy":"Local","healthCheckNodePort":30001}`},
		{"PUT", "/v1/sets/lobby", `{"replicas":1,"template":{"ports":[{}],"counters":{"rooms":{"capacity":4}}}}`},
	}...)
	report(t, m, awaitServers(t, m, "lobby", api.ServerStarting, 1)[0], `{"state":"Ready"}`)
	send(t, m, [][3]string{
		{"POST", "/v1/claim", sampleClaim},
		{"PUT", "/v1/autoscalers/lobby", `{"policy":{"type":"Buffer","buffer":{"bufferSize":1,"maxReplicas":1}}}`},
	}...)
}

const sampleClaim = `{"sets":["lobby"],"id":"match","counters":{"rooms":{"action":"Increment"}}}`

func wantSampleState(t *testing.T, m *portdtest.Member) {
	t.Helper()
	for path, parts := range map[string][]string{
		"/v1/ranges/voice":         {`"ports":"20000-20099"`, `"cooldown":"1h0m0s"`},
		"/v1/nodes/n1":             {`"address":"10.0.0.1"`, `"zone":"eu"`, `"reserved":"7000"`, `"capacity":9`, `"leases":3`},
		"/v1/nodes/n1/ports/20000": {`"cooling"`},
		"/v1/leases?id=call":       {`"protocol":"UDP","hostPort":20001,"count":2`, `"labels":{"a":"b"}`, `"ttl":"1h0m0s"`},
		"/v1/leases?node=n2":       {`"hostIP":"10.0.0.2","hostPort":80`},
		"/v1/placements/bound":     {`"state":"Bound","node":"n1"`, `"hostPort":7001`},
		"/v1/placements/pending":   {`"state":"Pending"`, `"hostPort":7000`},
		"/v1/services/door":        {`"nodePort":30000`, `"healthCheckNodePort":30001`},
		"/v1/nodes/n2/ports/30001": {`"service/door"`},
		"/v1/sets/lobby/servers":   {`"state":"Allocated","node":"n1"`, `"hostPort":7002`},
		"/v1/autoscalers/lobby":    {`"maxReplicas":1`},
		"/v1/cluster/verify":       {`"ok":true`},
	} {
		portdtest.Contains(t, must(m.Send("GET", path, ""))(t).Body, parts...)
	}
	portdtest.Equal(t, "the leases", len(must(portdtest.Call[api.List[api.Lease]](m.Client, "GET", "/v1/leases", ""))(t).Items), 5)
	portdtest.Contains(t, must(m.Send("POST", "/v1/claim", sampleClaim))(t).Body, `"rooms":{"count":1,"capacity":4}`)
}
