package agones

import (
	"bufio"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// Unity's parser throws at a missing field or a null, and reads every int64 from a string.
func TestGameServerAsUnityReadsIt(t *testing.T) {
	set := api.Set{Name: arena, Replicas: new(1), Template: &api.Template{Health: &api.Health{InitialDelaySeconds: new(600)}, Ports: []api.Port{}}}
	g, _ := newFleet(t).idleGame(set)
	server := g.server()
	g.awaitShown(`"resource_version":"` + server.Version)
	got := regexp.MustCompile(`"uid":"[-0-9a-f]{36}"`).ReplaceAllString(g.ok("GET /gameserver", "{}"), `"uid":"UID"`)
	portdtest.Equal(t, "the answer", got, fmt.Sprintf(`{"object_meta":{"name":%q,"namespace":"default","uid":"UID","resource_version":%q,`+
		`"generation":"1","creation_timestamp":"%d","deletion_timestamp":"0","annotations":{},`+
		`"labels":{"agones.dev/fleet":"arena","agones.dev/gameserverset":"arena"}},`+
		`"spec":{"health":{"disabled":false,"period_seconds":5,"failure_threshold":3,"initial_delay_seconds":600}},`+
		`"status":{"state":"Scheduled","address":"127.0.0.1","ports":[],"players":{"count":"0","capacity":"0","ids":[]},`+
		`"counters":{},"lists":{},"addresses":[{"type":"ExternalIP","address":"127.0.0.1"}]}}`, server.Name, server.Version, server.CreatedAt.Unix()))
}

func TestCountersListsAndPlayersOverREST(t *testing.T) {
	g, _ := newFleet(t).idleGame(arenaSet(1))
	const rooms, players = " /v1beta1/counters/rooms", " /v1beta1/lists/players"
	for _, step := range []struct {
		route, body string
		// code is 0 for a success. want is then the whole answer, and else a part of the message.
		code int
		want string
	}{
		{"GET" + rooms, "{}", 0, `{"name":"rooms","count":"1","capacity":"5"}`},
		{"PATCH" + rooms, `{"capacity":"20","count":10,"countDiff":"-3","other":1}`, 0, `{"name":"rooms","count":"7","capacity":"20"}`},
		{"PATCH" + rooms, `{"capacity":4}`, 0, `{"name":"rooms","count":"4","capacity":"4"}`},
		{"PATCH" + rooms, `{"countDiff":1}`, 2, "room for 0"},
		{"PATCH" + rooms, `{"capacity":9,"countDiff":-5}`, 2, "below 0"},
		{"PATCH" + rooms, `{"countDiff":"-9223372036854775808"}`, 2, "below 0"},
		{"PATCH" + rooms, `{"count":5}`, 2, "capacity"},
		{"PATCH" + rooms, `{"count":-1}`, 2, "0 or more"},
		{"PATCH /v1beta1/counters/none", `{"count":1}`, 2, "no counter"},
		{"GET" + rooms, "", 0, `{"name":"rooms","count":"4","capacity":"4"}`},

		{"POST" + players + ":addValue", `{"value":"bob"}`, 0, `{"name":"players","capacity":"3","values":["ann","bob"]}`},
		{"POST" + players + ":addValue", `{"value":"bob"}`, 2, "already has"},
		{"POST" + players + ":removeValue", `{"value":"cy"}`, 2, "does not have"},
		{"PATCH" + players, `{"values":["x","bob","z"]}`, 0, `{"name":"players","capacity":"3","values":["x","bob","z"]}`},
		{"POST" + players + ":addValue", `{"value":"cy"}`, 2, "room for 0"},
		{"PATCH" + players, `{"values":["a","b","c","d"]}`, 2, "room for 3"},
		{"PATCH" + players, `{}`, 0, `{"name":"players","capacity":"3","values":["x","bob","z"]}`},
		{"PATCH" + players, `{"capacity":"2"}`, 0, `{"name":"players","capacity":"2","values":["x","bob"]}`},
		{"PATCH" + players, `{"capacity":1,"values":["a","b"]}`, 0, `{"name":"players","capacity":"1","values":["a"]}`},
		{"POST" + players + ":removeValue", `{"value":"a"}`, 0, `{"name":"players","capacity":"1","values":[]}`},
		{"PATCH" + players, `{"capacity":-1}`, 2, "capacity"},
		{"POST" + players + ":sort", `{}`, 5, "no call"},
		{"GET /v1beta1/lists/none", "", 2, "no list"},

		{"POST /alpha/player/connect", `{"playerID":"a/b"}`, 0, `{"bool":true}`},
		{"GET /alpha/player/connected/a%2Fb", "", 0, `{"bool":true}`},
		{"PUT /alpha/player/capacity", `{"count":"1"}`, 0, `{}`},
		{"POST /alpha/player/connect", `{"playerID":"c"}`, 2, "full"},
		{"GET /alpha/player/connected", "", 0, `{"list":["a/b"]}`},
		{"GET /alpha/player/capacity", "", 0, `{"count":"1"}`},
		{"POST /alpha/player/disconnect", `{"playerID":"c"}`, 0, `{"bool":false}`},
		{"GET /alpha/player/count", "", 0, `{"count":"1"}`},

		{"PUT /metadata/label", `{"key":"","value":"v"}`, 3, "key"},
		{"PUT /metadata/label", `{"key":"k","value":"` + strings.Repeat("v", api.MaxLabelBytes) + `"}`, 3, "limit"},
		{"PUT /metadata/annotation", `{"key":"k","value":"` + strings.Repeat("v", 65<<10) + `"}`, 3, "limit"},
		{"POST /reserve", `{"seconds":"9223372036854775807"}`, 0, `{}`},
	} {
		if got := g.call(step.route, step.body); step.code == 0 {
			portdtest.Equal(t, step.route+" "+step.body, fmt.Sprint(got), fmt.Sprint(answer{http.StatusOK, step.want}))
		} else {
			wantRefusal(t, got, step.code, step.want)
		}
	}
	server := g.awaitState(api.ServerReserved)
	portdtest.Equal(t, "the counter", server.Counters["rooms"], api.Counter{Count: 4, Capacity: 4})
	portdtest.Equal(t, "the list", server.Lists["players"], api.ValueList{Capacity: 1, Values: []string{}})
	portdtest.Equal(t, "players", *server.Players, api.Counter{Count: 1, Capacity: 1})
}

// watch returns a function that reads the lines of a watch until one has each of the texts.
func (g game) watch() func(texts ...string) string {
	g.t.Helper()
	request := must(http.NewRequestWithContext(g.t.Context(), "GET", g.url("/watch/gameserver"), strings.NewReader("{}")))(g.t)
	response, err := (&http.Client{Timeout: 3 * portdtest.Patience}).Do(request)
	portdtest.NoError(g.t, err)
	g.t.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewReader(response.Body)
	return func(texts ...string) string {
		g.t.Helper()
		for {
			line := must(lines.ReadString('\n'))(g.t)
			if hasAll(line, append(texts, `{"result":{"object_meta":`)) == nil {
				return line
			}
		}
	}
}

func TestWatchShowsEachClaimAndTheStop(t *testing.T) {
	f := newFleet(t)
	f.put(arenaSet(1))
	f.agentOf(portdtest.Program(t, "sh"), "-c", `trap "" TERM; `+notePorts+idle)
	g := f.games(1)[0]
	next, lastAllocated := g.watch(), regexp.MustCompile(`"agones.dev/last-allocated":"[-0-9T:]{19}\.\d{9}Z"`)
	next(`"state":"Scheduled"`)
	g.ok("POST /ready", "")

	seen := map[string]bool{}
	for _, match := range []string{"1", "2"} {
		g.claim(api.ClaimRequest{Labels: api.Labels{"match": match}, Selectors: []api.Selector{{GameServerState: api.ServerAllocated}, {}}})
		seen[lastAllocated.FindString(next(`"match":"`+match))] = true
	}
	g.ok("POST /allocate", "{}")
	seen[lastAllocated.FindString(next())] = true
	if len(seen) != 3 || seen[""] {
		t.Errorf("two claims and an Allocate gave the annotations %v", seen)
	}

	must(f.ForceDeleteSet(t.Context(), arena))(t)
	if line := next(`"state":"Shutdown"`); strings.Contains(line, `"deletion_timestamp":"0"`) {
		t.Errorf("a stopped server shows no deletion_timestamp: %s", line)
	}
	g.ok("POST /ready", "")
	g.awaitShown(`"state":"Shutdown"`)
}

func TestAllocateConfirmsAClaim(t *testing.T) {
	f := newFleet(t)
	f.put(arenaSet(2))
	f.agent(idle)
	games := f.games(2)
	// The server that does not confirm is claimed second, so its timer ends last.
	for i, g := range games {
		g.ok("POST /ready", "")
		g.claim(api.ClaimRequest{ConfirmWithin: api.Duration(10 * time.Second)})
		if i == 0 {
			g.ok("POST /allocate", "")
		}
	}
	games[1].awaitServer("ClaimExpired", func(s api.Server) bool { return s.Reason == api.ReasonClaimExpired })
	portdtest.Equal(t, "the confirmed server", games[0].server().State, api.ServerAllocated)
}
