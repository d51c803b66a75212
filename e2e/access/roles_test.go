package access

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/internal/server/httpapi"
)

// whoMay is the contract's table of roles, by operation. A route that is missing here fails the test.
var whoMay = map[string]string{
	"none read agent app admin": "livez readyz page page_file",
	"read agent app admin": "metrics discover openapi fit verify get_cluster get_port get_usage list_leases list_standings list_ranges get_range list_nodes get_node " +
		"list_placements get_placement list_sets get_set list_revisions list_servers get_server list_autoscalers get_autoscaler list_services get_service list_teams get_team list_events get_history",
	"agent admin": "allocate free renew batch sync heartbeat put_node patch_node delete_node change_server recover_server",
	"app admin":   "put_placement patch_placement delete_placement claim report",
	"admin": "snapshot profile resume remove_member put_range patch_range delete_range put_set patch_set delete_set rollback " +
		"put_autoscaler patch_autoscaler delete_autoscaler put_service patch_service delete_service put_team patch_team delete_team",
}

// Within its role, a team's token may use no operation of noTeamMay, and those of onlyOwnNames only with one of its names.
// It may read everything. Any other write is in teamsMay, or fails the test.
const (
	noTeamMay    = "delete_node put_range patch_range delete_range put_team patch_team delete_team remove_member resume snapshot profile"
	onlyOwnNames = "put_placement patch_placement delete_placement put_set patch_set delete_set rollback change_server recover_server " +
		"put_autoscaler patch_autoscaler delete_autoscaler put_service patch_service delete_service report"
	teamsMay = "allocate free renew batch sync heartbeat put_node patch_node claim"
)

var pathParameter = regexp.MustCompile(`\{.*?\}`)

func TestEveryRouteAgainstEveryRole(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t, "--token-file", newFile(t, tokenFile))
	portdtest.NoError(t, sendAs(t, m, "t-admin", "PUT", "/v1/teams/red", `{"names":["1"]}`).Err())
	portdtest.NoError(t, sendAs(t, m, "t-admin", "PUT", "/v1/teams/blue", `{"names":["2"]}`).Err())
	among := func(ops, op string) bool { return slices.Contains(strings.Fields(ops), op) }
	allowed := map[string][]string{}
	for roles, ops := range whoMay {
		for op := range strings.FieldsSeq(ops) {
			allowed[op] = strings.Fields(roles)
		}
	}
	for _, route := range httpapi.Routes() {
		roles, listed := allowed[route.Op]
		if delete(allowed, route.Op); !listed {
			t.Errorf("say who may use %s %s (%s)", route.Method, route.Path, route.Op)
		}
		if !slices.Contains(roles, "read") && !among(noTeamMay+" "+onlyOwnNames+" "+teamsMay, route.Op) {
			t.Errorf("say what a team's token may do with %s %s (%s)", route.Method, route.Path, route.Op)
		}
		for token := range strings.FieldsSeq("none read agent app admin read.red agent.red app.red admin.red admin.blue") {
			role, team, _ := strings.Cut(token, ".")
			want := 0
			switch {
			case team != "" && among(noTeamMay, route.Op), team == "blue" && among(onlyOwnNames, route.Op):
				want = http.StatusForbidden
			case slices.Contains(roles, role):
			case role == "none":
				want = http.StatusUnauthorized
			default:
				want = http.StatusForbidden
			}
			got := sendAs(t, m, "t-"+token, route.Method, pathParameter.ReplaceAllString(route.Path, "1"), "").Status
			if refused := got == http.StatusUnauthorized || got == http.StatusForbidden; refused && got != want || !refused && want != 0 {
				t.Errorf("%s %s as %s: status %d, and the refusal wanted is %d", route.Method, route.Path, token, got, want)
			}
		}
	}
	portdtest.Equal(t, "operations without a route", allowed, nil)
}

func TestARequestWithoutAGoodTokenLearnsNothing(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t, "--token-file", newFile(t, tokenFile))
	for _, header := range []string{"", "t-admin", "Basic t-admin", "Bearer", "Bearer T-ADMIN", "Bearer t-admin x"} {
		for _, path := range []string{"/v1/leases?bogus=1", "/v1/nowhere", "/v1/allocate"} {
			response := send(t, m, "GET", path, "", "Authorization", header)
			portdtest.Fails(t, response.Err(), api.ErrUnauthenticated)
			portdtest.Contains(t, response.Header.Get("WWW-Authenticate"), "Bearer")
		}
	}
	portdtest.Fails(t, send(t, m, "POST", "/v1/batch", strings.Repeat(" ", 1<<20)).Err(), api.ErrUnauthenticated)
	portdtest.NoError(t, send(t, m, "GET", "/v1/leases", "", "Authorization", "bearer  t-read").Err())
}

func TestAnAgentChangesOnlyItsOwnNodes(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t, "--token-file", newFile(t, tokenFile))
	for _, request := range [][3]string{
		{"PUT", "/v1/nodes/NODE", `{}`},
		{"PATCH", "/v1/nodes/NODE", `{}`},
		{"POST", "/v1/nodes/NODE/heartbeat", ``},
		{"POST", "/v1/allocate", `{"node":"NODE","id":"a","ports":[{}]}`},
		{"POST", "/v1/allocate", `{"node":"NODE","id":"a","ports":[{}],"wait":"1s"}`},
		{"POST", "/v1/renew", `{"node":"NODE","ids":["a"]}`},
		{"POST", "/v1/sync", `{"node":"NODE","leases":[]}`},
		{"POST", "/v1/free", `{"node":"NODE","id":"a"}`},
		{"DELETE", "/v1/nodes/NODE", ``},
	} {
		on := func(node string) error {
			return sendAs(t, m, "t-eu", request[0], strings.ReplaceAll(request[1], "NODE", node), strings.ReplaceAll(request[2], "NODE", node)).Err()
		}
		portdtest.NoError(t, on("EU-1"))
		portdtest.Fails(t, on("us-1"), api.ErrForbidden, "eu-*", "us-1")
	}

	var batch api.BatchResponse
	answer := sendAs(t, m, "t-eu", "POST", "/v1/batch",
		`{"ops":[{"allocate":{"node":"us-1","id":"b","ports":[]}},{"allocate":{"node":"eu-2","id":"b","ports":[]}},{"free":{"node":"us-1","id":"b"}}]}`)
	portdtest.NoError(t, errors.Join(answer.Err(), json.Unmarshal([]byte(answer.Body), &batch)))
	portdtest.Fails(t, batch.Results[0].Error, api.ErrForbidden)
	portdtest.Equal(t, "the op on its own node", batch.Results[1].Error, nil)
	portdtest.Fails(t, batch.Results[2].Error, api.ErrForbidden)
	portdtest.Fails(t, sendAs(t, m, "t-eu", "GET", "/v1/nodes/us-1", "").Err(), api.ErrNotFound)
}

func TestAnAgentChangesOnlyTheServersOfItsOwnNodes(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t, "--token-file", newFile(t, tokenFile))
	for _, put := range [][2]string{{"nodes/eu-1", `{"capacity":1}`}, {"nodes/us-1", `{"capacity":1}`}, {"sets/s", `{"replicas":3,"template":{"ports":[{}]}}`}} {
		portdtest.NoError(t, sendAs(t, m, "t-admin", "PUT", "/v1/"+put[0], put[1]).Err())
	}
	var servers api.List[api.Server]
	portdtest.Eventually(t, func() error {
		body := sendAs(t, m, "t-eu", "GET", "/v1/sets/s/servers", "").Body
		if strings.Count(body, `"Starting"`) != 2 {
			return errors.New(body)
		}
		return json.Unmarshal([]byte(body), &servers)
	})
	for _, server := range servers.Items {
		if err := sendAs(t, m, "t-eu", "POST", "/v1/sets/s/servers/"+server.Name, `{"labels":{"a":"b"}}`).Err(); server.Node == "eu-1" {
			portdtest.NoError(t, err)
		} else {
			portdtest.Fails(t, err, api.ErrForbidden)
		}
	}
}
