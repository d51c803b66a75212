package agents

import (
	"net/http"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func (m member) standings() api.List[api.Standing] {
	m.t.Helper()
	return must(get[api.List[api.Standing]](m, "/v1/standings"))(m.t)
}

func (m member) servers(set string) []api.Server {
	m.t.Helper()
	return must(get[api.List[api.Server]](m, "/v1/sets/"+set+"/servers"))(m.t).Items
}

func TestANodeIsReadyForASetOnlyWhileItsAgentIsHeardFrom(t *testing.T) {
	m := serve(t)
	beat := func(body string) { m.do(http.MethodPost, "/v1/nodes/n1/heartbeat", body) }
	m.patchNode("n1", `{"heartbeatTTL":"500ms"}`)
	awaitEqual(t, "the standing of a silent node", api.Standing{Node: "n1", Lapsed: true}, func() api.Standing { return m.standings().Items[0] })

	// Registering again revives no set, so from here on only heartbeats count.
	m.patchNode("n1", `{"heartbeatTTL":"1h"}`)
	beat(`{"sets":["Lobby"]}`)
	steady := m.standings()
	equal(t, "the standing", steady.Items, []api.Standing{{Node: "n1", Ready: true, OnlySets: "lobby"}})
	beat(`{"sets":["lobby"]}`)
	m.patchNode("n1", `{"labels":{"zone":"a"}}`)
	equal(t, "the standings after a heartbeat and a label", m.standings(), steady)
	equal(t, "a placement", m.place("p", onePort).Node, "n1")

	for _, set := range []string{"arena", "lobby"} {
		m.do(http.MethodPut, "/v1/sets/"+set, `{"replicas":1,"template":{"ports":[{}]}}`)
	}
	nodeOf := func(set string) func() string {
		return func() (node string) {
			for _, server := range m.servers(set) {
				node = server.Node
			}
			return node
		}
	}
	awaitEqual(t, "the node of lobby's server", "n1", nodeOf("lobby"))
	awaitEqual(t, "the nodes, with a virtual one", 2, func() int { return len(m.nodes()) })
	equal(t, "the node of arena's server", nodeOf("arena")(), "")
	beat(`{"sets":["arena"]}`)
	awaitEqual(t, "the node of arena's server", "n1", nodeOf("arena"))

	beat(`{}`)
	equal(t, "the standing after a heartbeat for all", m.standings().Items, []api.Standing{{Node: "n1", Ready: true}})
}

func TestRenewalsAndHeartbeatsTellOfADrain(t *testing.T) {
	m := serve(t)
	m.patchNode("n1", `{"draining":true}`)
	m.grant(ask("a"))
	equal(t, "a renewal", m.text(http.MethodPost, "/v1/renew", `{"node":"n1","ids":["a"]}`), `{"renewed":1,"missing":[],"draining":true}`)
	equal(t, "a heartbeat", m.heartbeat("n1"), api.HeartbeatResponse{Ready: true, Draining: true})
	m.patchNode("n1", `{"draining":false}`)
	equal(t, "a heartbeat after the drain", m.text(http.MethodPost, "/v1/nodes/n1/heartbeat", ""), `{"ready":true}`)
}

func TestRequestsThatASyncAdoptsCountUntilTheLeaseEnds(t *testing.T) {
	m := serve(t)
	m.patchNode("n1", `{"resources":{"cpu":"2"}}`)
	const requests = `"requests":{"cpu":"1500m","memory":"512Mi"}`
	portdtest.Contains(t, m.text(http.MethodPost, "/v1/sync", `{"node":"n1","leases":[{"id":"a","ports":[{"hostPort":80}],`+requests+`}]}`), requests)
	for _, m := range []member{m.restoredCopy("2"), m} {
		equal(t, "requested", m.node("n1").Status.Requested, api.Resources{CPU: "1500m", Memory: "512Mi"})
		m.free("n1", "a")
		equal(t, "requested after a free", m.node("n1").Status.Requested, api.Resources{CPU: "0", Memory: "0"})
	}
}
