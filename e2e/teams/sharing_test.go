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

func TestNodesThatATeamMakesUpCostAnotherNothing(t *testing.T) {
	s := newShared(t, 1)
	s.admin.ok("PUT /v1/nodes/real", `{"capacity":1}`)
	s.admin.ok("PATCH /v1/teams/red", `{"portsPerNode":3,"maxPorts":9}`)
	s.red.ok("PUT /v1/services/red-a", `{"ports":[{"port":80,"nodePort":10900}]}`)
	s.blue.ok(allocate, lease("used", "b", fromBlue))
	s.blue.ok("PUT /v1/nodes/registered", `{}`)
	s.blue.ok("PUT /v1/placements/blue-a", `{"ports":[],"nodeSelector":{"zone":"none"},"overflow":true}`)
	portdtest.Equal(t, "the status", s.status("red"), api.TeamStatus{Ports: 1})

	s.red.ok("PUT /v1/sets/red-a", `{"replicas":30,"template":{"ports":[{"range":"red"}]}}`)
	await(t, "whether the set is at the quota", func() bool { return strings.Contains(s.red.ok("GET /v1/sets/red-a", ""), "maxPorts of 9") }, true)
	await(t, "the status", func() api.TeamStatus { return s.status("red") }, api.TeamStatus{Leases: 8, Ports: 9})
}

func TestATeamsAutoscalerAddsNoServerOutsideItsRanges(t *testing.T) {
	s := newShared(t, 1)
	buffer := func(size int) string {
		return fmt.Sprintf(`{"policy":{"type":"Buffer","buffer":{"bufferSize":%d,"maxReplicas":9}}}`, size)
	}
	replicas := func() int { return *answer[api.Set](s.red, "GET /v1/sets/red-a", "").Replicas }
	s.red.ok("PUT /v1/autoscalers/red-a", buffer(3))
	s.admin.ok("PUT /v1/sets/red-a", `{"replicas":1,"template":{"ports":[{"range":"blue"}]}}`)
	s.admin.ok("PUT /v1/autoscalers/red-a", buffer(3)) // which changes nothing, and has it run
	await(t, "whether the autoscaler says why it stands still", func() bool {
		return strings.Contains(s.red.ok("GET /v1/autoscalers/red-a", ""), "the team red")
	}, true)
	portdtest.Equal(t, "the replicas", replicas(), 1)

	s.admin.ok("PUT /v1/autoscalers/red-a", buffer(4))
	await(t, "the replicas under an admin's autoscaler", replicas, 4)
}
