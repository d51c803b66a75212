package teams

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestWhatATeamMayDoWithNodes(t *testing.T) {
	s := newShared(t, 1)
	agent := s.as("red.agent")
	for _, body := range []string{`{"capacity":1}`, `{"ready":false}`, `{"cordoned":true}`, `{"reserved":"1"}`, `{"ranges":{"red":"1-9"}}`, `{"sets":{"blue-a":true}}`} {
		agent.fails("PUT /v1/nodes/own", body, api.ErrForbidden)
	}
	portdtest.Contains(t, agent.ok("PUT /v1/nodes/own", `{"address":"10.0.0.1","labels":{"a":"b"},"heartbeatTTL":"1h"}`), `"team":"red"`)
	agent.ok("PUT /v1/nodes/own", agent.ok("GET /v1/nodes/own", ""))
	for _, body := range []string{`{"address":"10.0.0.2"}`, `{"labels":null}`, `{"draining":true}`, `{"sets":{"red-a":true}}`} {
		agent.fails("PATCH /v1/nodes/own", body, api.ErrForbidden)
	}
	portdtest.Contains(t, s.blue.ok("PATCH /v1/nodes/own", `{"address":"10.0.0.1"}`), `"team":"red"`)
	agent.fails("DELETE /v1/nodes/own", "", api.ErrForbidden)

	// It takes only red's placements, servers and traffic, until the admin writes it.
	backends := func(service string) int {
		return len(answer[api.Service](s.blue, "GET /v1/services/"+service, "").Status.Backends)
	}
	s.red.ok("PUT /v1/placements/red-a", `{"ports":[]}`)
	s.blue.fails("PUT /v1/placements/blue-a", `{"ports":[]}`, api.ErrNoNodeFits, "1 kept for another team")
	s.admin.fails("PUT /v1/placements/plain", `{"ports":[]}`, api.ErrNoNodeFits)
	s.blue.ok("PUT /v1/sets/blue-a", `{"replicas":1,"template":{}}`)
	s.red.ok("PUT /v1/services/red-a", `{"ports":[{"port":80,"nodePort":10900}]}`)
	s.blue.ok("PUT /v1/services/blue-a", `{"ports":[{"port":80,"nodePort":11900}]}`)
	await(t, "why blue's server is Pending", func() bool {
		return strings.Contains(s.blue.ok("GET /v1/sets/blue-a/servers", ""), "kept for another team")
	}, true)
	portdtest.Equal(t, "the backends of red and blue", []int{backends("red-a"), backends("blue-a")}, []int{1, 0})
	portdtest.Equal(t, "the node's team", answer[api.Node](s.admin, "PATCH /v1/nodes/own", `{}`).Team, "")
	s.awaitServers("blue-a", 1, api.ServerStarting)
	portdtest.Equal(t, "the backends of blue", backends("blue-a"), 1)

	s.admin.ok("PUT /v1/nodes/kept", `{"sets":{"blue-a":true},"heartbeatTTL":"1s"}`)
	agent.ok("PATCH /v1/nodes/kept", `{"sets":{"red-a":true,"red-b":true}}`)
	agent.ok("PATCH /v1/nodes/kept", `{"sets":{"red-b":null,"blue-a":true}}`)
	for _, body := range []string{`{"sets":{"blue-a":null}}`, `{"sets":{"blue-a":false}}`, `{"sets":null}`} {
		agent.fails("PATCH /v1/nodes/kept", body, api.ErrForbidden)
	}
	agent.fails("POST /v1/nodes/kept/heartbeat", `{"sets":["blue-a"]}`, api.ErrForbidden)
	s.admin.ok("PUT /v1/nodes/open", `{"heartbeatTTL":"1s"}`)
	await(t, "the sets that the nodes are ready for", func() string {
		agent.ok("POST /v1/nodes/kept/heartbeat", "")
		agent.ok("POST /v1/nodes/open/heartbeat", "")
		nodes := answer[api.List[api.Standing]](agent, "GET /v1/standings", "").Items
		return nodes[0].OnlySets + " " + nodes[1].OnlySets
	}, "red-a red-*")
}

func TestPlacementsAndSetsStayWithinTheirTeam(t *testing.T) {
	s := newShared(t, 1)
	for i := range 4 {
		s.admin.ok(fmt.Sprint("PUT /v1/nodes/n", i), `{}`)
	}
	s.red.fails("PUT /v1/placements/red-a", `{"ports":[{}]}`, api.ErrForbidden, "default")
	s.red.fails("PUT /v1/sets/red-a", `{"template":{"ports":[{"hostPort":80}]}}`, api.ErrForbidden, "80")

	// A set that is older than its team becomes the team's, with its leases.
	s.admin.ok("PUT /v1/sets/old", `{"replicas":2,"strategy":{},"template":{"ports":[{}]}}`)
	s.awaitServers("old", 2, api.ServerStarting)
	s.admin.ok("PATCH /v1/teams/blue", `{"names":["blue-*","old"]}`)
	portdtest.Equal(t, "blue's status", s.status("blue"), api.TeamStatus{Leases: 2, Ports: 2})
	s.blue.fails("PATCH /v1/sets/old", `{"replicas":3}`, api.ErrForbidden)
	const autoscaler = `{"policy":{"type":"Buffer","buffer":{"bufferSize":1,"maxReplicas":1}}}`
	s.blue.fails("PUT /v1/autoscalers/old", autoscaler, api.ErrForbidden, "may not scale the set old")
	s.blue.ok("PUT /v1/autoscalers/blue-none", autoscaler)
	s.blue.ok("PATCH /v1/sets/old", `{"replicas":1}`)
	s.blue.ok("PATCH /v1/sets/old", `{"template":{"ports":[{"range":"blue"}]}}`)
	s.blue.ok("PUT /v1/autoscalers/old", autoscaler)
	s.blue.fails("POST /v1/sets/old/rollback", `{"toRevision":1}`, api.ErrForbidden)

	s.admin.ok("PATCH /v1/teams/red", `{"portsPerNode":2,"maxPorts":9}`)
	s.admin.ok("PUT /v1/placements/red-a", `{"ports":[{"range":"red"}]}`)
	portdtest.Contains(t, s.blue.ok("GET /v1/leases?id=placement/red-a", ""), `"team":"red"`)
	s.red.fails("PUT /v1/placements/red-b", `{"ports":[{"range":"red","count":3}],"overflow":true}`, api.ErrNoNodeFits, "4 at the team's portsPerNode")
	s.red.ok("PUT /v1/sets/red-a", `{"replicas":12,"scheduling":"Distributed","template":{"ports":[{"range":"red"}]}}`)
	s.awaitServers("red-a", 7, api.ServerStarting)
	await(t, "whether the set says why", func() bool { return strings.Contains(s.red.ok("GET /v1/sets/red-a", ""), "maxPorts of 9") }, true)
	portdtest.Equal(t, "red's status, with one lease on a virtual node", s.status("red"), api.TeamStatus{Leases: 9, Ports: 9})
	s.red.fails("PUT /v1/placements/red-b", `{"ports":[],"overflow":true}`, api.ErrNoNodeFits, "maxPorts")

	// A move needs no quota. A freed port, or a higher quota, wakes the set.
	s.admin.ok("PUT /v1/nodes/n4", `{}`)
	s.admin.ok("PUT /v1/nodes/n5", `{}`)
	s.awaitServers("red-a", 8, api.ServerStarting)
	s.red.ok("DELETE /v1/placements/red-a", "")
	s.awaitServers("red-a", 9, api.ServerStarting)
	s.admin.ok("PATCH /v1/teams/red", `{"maxPorts":10}`)
	s.awaitServers("red-a", 10, api.ServerStarting)
	s.admin.ok("PATCH /v1/sets/red-a", `{"replicas":11}`)
	s.admin.ok("PATCH /v1/teams/red", `{"names":["red-other"]}`)
	s.awaitServers("red-a", 11, api.ServerStarting)
	portdtest.Equal(t, "red's status without the set", s.status("red"), api.TeamStatus{})
}

func TestServicesStayWithinTheirTeam(t *testing.T) {
	s := newShared(t, 1)
	s.admin.ok("PATCH /v1/teams/red", `{"portsPerNode":3}`)
	s.red.fails("PUT /v1/services/red-a", `{"ports":[{"port":80}]}`, api.ErrForbidden, "services")
	s.red.fails("PUT /v1/services/red-a", `{"ports":[{"port":80,"nodePort":11000}]}`, api.ErrForbidden, "11000")
	s.red.fails("PUT /v1/services/red-a", `{"set":"blue-a","ports":[{"port":80}]}`, api.ErrForbidden, "blue-a")
	foreign := answer[api.Service](s.admin, "PUT /v1/services/red-b", `{"set":"blue-a","ports":[{"port":80}]}`)
	s.red.fails("DELETE /v1/services/red-b", "", api.ErrForbidden)
	s.red.fails("POST /v1/services/red-b/report", `{"uid":"`+foreign.UID+`","finalizer":true}`, api.ErrForbidden)

	s.red.ok(allocate, lease("n1", "a", fromRed))
	twoPorts := func(second int) string {
		return fmt.Sprintf(`{"ports":[{"port":80,"nodePort":10900},{"port":81,"nodePort":%d}]}`, second)
	}
	own := answer[api.Service](s.red, "PUT /v1/services/red-a", twoPorts(10901))
	s.as("red.app").ok("POST /v1/services/red-a/report", `{"uid":"`+own.UID+`","ingress":[]}`)
	s.red.ok("PUT /v1/services/red-a", twoPorts(10902))
	s.red.fails("PUT /v1/services/red-c", `{"ports":[{"port":80,"nodePort":10903}]}`, api.ErrQuotaExceeded, "node n1")
	portdtest.Contains(t, s.red.ok("GET /v1/nodes/n2/ports/10903", ""), "free")
	s.red.fails(allocate, lease("n1", "b", fromRed), api.ErrQuotaExceeded)
	s.red.fails(allocate, lease("n2", "b", fromRed+`,"count":2`), api.ErrQuotaExceeded)
	s.red.ok(allocate, lease("n2", "b", fromRed))
	portdtest.Equal(t, "the status", s.status("red"), api.TeamStatus{Leases: 2, Ports: 6})

	s.admin.ok("PUT /v1/teams/red", `{"ranges":["services"],"names":["red-*"],"maxPorts":8}`)
	s.red.ok("PUT /v1/services/red-c", `{"ports":[{"port":80}]}`)
	s.red.fails("PUT /v1/services/red-d", `{"ports":[{"port":80}]}`, api.ErrQuotaExceeded, "maxPorts")
}

func TestClaimsStayWithinTheirTeam(t *testing.T) {
	allocator := portdtest.Loopback(portdtest.ReservePort(t))
	s := newShared(t, 1, "--allocator-listen", allocator)
	s.admin.ok("PUT /v1/nodes/n1", `{}`)
	s.red.addSet("red-a", "red", 4)
	s.blue.addSet("blue-a", "blue", 1)
	app := s.as("red.app")
	app.fails(claim, `{"sets":["red-a","blue-a"],"id":"m"}`, api.ErrForbidden, "blue-a")
	s.awaitServers("red-a", 4, api.ServerReady)

	ofRed, ofNone := answer[api.Server](app, claim, `{"sets":["red-a"],"id":"m"}`), answer[api.Server](s.admin, claim, `{"sets":["red-a"],"id":"m"}`)
	portdtest.Equal(t, "the ids that the servers show", []string{ofRed.Claim.ID, ofNone.Claim.ID}, []string{"m", "m"})
	portdtest.Equal(t, "whether one id got one server in both", ofRed.Name == ofNone.Name, false)
	s.members[0].Stop()
	s.members[0].Restart()
	portdtest.Equal(t, "red's repeat", answer[api.Server](s.red, claim, `{"sets":["red-b","red-a"],"id":"m"}`).Name, ofRed.Name)
	portdtest.Equal(t, "the other repeat", answer[api.Server](s.admin, claim, `{"sets":["red-a"],"id":"m"}`).Name, ofNone.Name)

	allocateAs := func(token, body string) string {
		request := must(http.NewRequest(http.MethodPost, "http://"+allocator+"/gameserverallocation", strings.NewReader(body)))(t)
		request.Header.Set("Authorization", "Bearer "+token)
		return must(portdtest.NewClient(t, allocator).Do(request))(t).Body
	}
	portdtest.Contains(t, allocateAs("red.app", `{"gameServerSelectors":[{"matchLabels":{"agones.dev/fleet":"blue-a"}}]}`), `"code":8`)
	portdtest.Contains(t, allocateAs("gone.admin", `{}`), `"code":7`)
	for _, want := range []string{`"red-a-`, `"red-a-`, `"code":8`} {
		portdtest.Contains(t, allocateAs("red.app", `{}`), want)
	}
	s.awaitServers("blue-a", 1, api.ServerReady)
}
