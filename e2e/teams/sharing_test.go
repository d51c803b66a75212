package teams

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// manySets joins a format for each of some of red's sets.
func manySets(format string, count int) string {
	sets := make([]string, count)
	for i := range sets {
		sets[i] = fmt.Sprintf(format, fmt.Sprint("red-", i))
	}
	return strings.Join(sets, ",")
}

func TestATeamLeavesNodesToOthers(t *testing.T) {
	s := newShared(t, 1)
	s.blue.ok(allocate, lease("n1", "b", fromBlue))
	s.red.fails("PATCH /v1/nodes/n1", `{"address":"10.0.0.1"}`, api.ErrForbidden, "have an admin")
	portdtest.Contains(t, s.blue.ok("PATCH /v1/nodes/n1", `{"heartbeatTTL":"1s"}`), `"team":"blue"`)

	await(t, "whether blue's node is ready", func() bool { return answer[api.Node](s.red, "GET /v1/nodes/n1", "").Status.Ready }, false)
	for _, body := range []string{``, `{"sets":["red-a"]}`} {
		portdtest.Contains(t, s.red.ok("POST /v1/nodes/n1/heartbeat", body), `"ready":false`)
	}
	portdtest.Contains(t, s.blue.ok("POST /v1/nodes/n1/heartbeat", ""), `"ready":true`)

	s.admin.ok("PUT /v1/nodes/n2", `{"sets":{"blue-a":true},"heartbeatTTL":"1h","ranges":{"red":"21000-21010"}}`)
	s.red.ok("PATCH /v1/nodes/n2", `{"sets":{`+manySets("%q:true", 256)+`}}`)
	s.red.fails("PATCH /v1/nodes/n2", `{"sets":{"red-more":true}}`, api.ErrForbidden, "at most 256")
	s.blue.ok("PATCH /v1/nodes/n2", `{"sets":{"blue-b":true}}`)
	s.red.ok("POST /v1/nodes/n2/heartbeat", `{"sets":[`+manySets("%q", 256)+`]}`)
	s.red.fails("POST /v1/nodes/n2/heartbeat", `{"sets":["red-more"]}`, api.ErrForbidden, "at most 256")
	s.red.ok("POST /v1/nodes/n2/heartbeat", "")
	s.blue.ok("POST /v1/nodes/n2/heartbeat", "")

	s.red.fails("PUT /v1/placements/red-a", `{"ports":[{"hostPort":10005}]}`, api.ErrNoNodeFits, "1 with the ports outside the team's ranges")
	s.red.ok("PUT /v1/placements/red-b", `{"ports":[{"range":"red"}]}`)
	s.admin.ok("PUT /v1/placements/red-c", `{"ports":[{"hostPort":80}]}`)
}

func TestNewVirtualNodesStayWithinMaxPorts(t *testing.T) {
	s := newShared(t, 1)
	s.admin.ok("PATCH /v1/teams/red", `{"portsPerNode":3,"maxPorts":19}`)
	s.red.ok("PUT /v1/services/red-a", `{"ports":[{"port":80,"nodePort":10900}]}`)
	s.red.ok("PUT /v1/sets/red-a", `{"replicas":30,"template":{"ports":[{"range":"red"}]}}`)
	await(t, "whether the set is at the quota", func() bool {
		return s.status("red").Ports >= 18 && strings.Contains(s.red.ok("GET /v1/sets/red-a", ""), "maxPorts of 19")
	}, true)
	portdtest.Equal(t, "the status, with no room for a seventh node", s.status("red"), api.TeamStatus{Leases: 12, Ports: 18})
	s.admin.ok("PATCH /v1/teams/red", `{"maxPorts":20}`)
	await(t, "the status", func() api.TeamStatus { return s.status("red") }, api.TeamStatus{Leases: 13, Ports: 20})
}
