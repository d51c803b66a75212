package agones

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/portdtest"
)

// pool is a cluster with an allocator, whose servers are Ready without a process.
type pool struct {
	*client.Client
	t    *testing.T
	addr string
}

func newPool(t *testing.T) pool {
	t.Parallel()
	addr := portdtest.Loopback(portdtest.ReservePort(t))
	return poolOf(t, addr, client.Config{Addrs: []string{portdtest.Serve(t, "--allocator-listen", addr).Addr}})
}

func poolOf(t *testing.T, addr string, config client.Config) pool {
	config.RetryFor = portdtest.Patience
	p := pool{must(client.New(config))(t), t, addr}
	must(p.PutNode(t.Context(), api.Node{Name: "n1", Address: "10.0.0.1"}))(t)
	return p
}

// add creates a set like arenaSet, and makes its servers Ready.
func (p pool) add(name string, replicas int, labels api.Labels) {
	p.t.Helper()
	set := arenaSet(replicas)
	set.Name, set.Template.Labels = name, labels
	must(p.PutSet(p.t.Context(), set))(p.t)
	ready := 0
	portdtest.Eventually(p.t, func() error {
		for s, err := range p.Servers(p.t.Context(), name, api.ServerFilter{State: api.ServerStarting}) {
			portdtest.NoError(p.t, err)
			must(p.ChangeServer(p.t.Context(), name, s.Name, api.ServerChange{State: api.ServerReady}))(p.t)
			ready++
		}
		if ready < replicas {
			return fmt.Errorf("%d of %d servers are Ready", ready, replicas)
		}
		return nil
	})
}

func (p pool) allocate(body string, headers ...string) answer {
	p.t.Helper()
	return send(p.t, "POST", "http://"+p.addr+"/gameserverallocation", body, headers...)
}

// allocated returns the server that a request gets, as portd has it.
func (p pool) allocated(body string) api.Server {
	p.t.Helper()
	got := p.allocate(body)
	var parsed struct {
		GameServerName string
		Metadata       api.Metadata
	}
	if got.status != http.StatusOK || json.Unmarshal([]byte(got.body), &parsed) != nil {
		p.t.Fatalf("%s got %+v", body, got)
	}
	return must(p.Server(p.t.Context(), parsed.Metadata.Labels[api.FleetLabel], parsed.GameServerName))(p.t)
}

func TestTheAllocatorsAnswer(t *testing.T) {
	p := newPool(t)
	p.add(arena, 1, nil)
	got := p.allocate("\ufeff" + `{"namespace":"other","multiClusterSetting":{"enabled":true},"unknown":[{"type":"x"}],
		"metaPatch":{"labels":{"ignored":"yes"}},"metadata":{"labels":{"type":"duel"},"annotations":{"map":"dust"}},
		"counters":{"rooms":{"action":"Increment","amount":"9","capacity":7},"none":{"action":"Increment","amount":1}},
		"lists":{"players":{"addValues":["ann","bob","cy","di"]},"none":{"addValues":["x"]}}}`)
	server := must(p.ServerPage(t.Context(), arena, api.ServerFilter{State: api.ServerAllocated}, api.Page{}))(t).Items[0]
	portdtest.Equal(t, "the answer", regexp.MustCompile(`[-0-9T:]{19}\.\d{9}Z`).ReplaceAllString(got.body, "TIME"), fmt.Sprintf(
		`{"gameServerName":%q,"ports":[{"name":"game","port":%d}],"address":"10.0.0.1","nodeName":"n1","source":"local",`+
			`"metadata":{"labels":{"agones.dev/fleet":"arena","agones.dev/gameserverset":"arena","type":"duel"},`+
			`"annotations":{"agones.dev/last-allocated":"TIME","map":"dust"}},"addresses":[{"type":"ExternalIP","address":"10.0.0.1"}],`+
			`"counters":{"rooms":{"count":"7","capacity":"7"}},"lists":{"players":{"values":["ann","bob","cy"],"capacity":"3"}}}`,
		server.Name, server.Ports[0].HostPort))
	portdtest.Contains(t, server.Claim.ID, api.AutoClaimPrefix)
	wantRefusal(t, p.allocate(""), 8, "no available GameServer")
}

func TestTheFirstSelectorThatMatchesInAnySetWins(t *testing.T) {
	p := newPool(t)
	// So many sets lie on several shards.
	for _, name := range strings.Fields("a b c d e f") {
		p.add(name, 2, api.Labels{"name": name})
	}
	for _, step := range []struct{ body, set string }{
		{`{"gameServerSelectors":[{"matchLabels":{"name":"none"}},{"matchLabels":{"name":"e"}},{}],"requiredGameServerSelector":{"matchLabels":{"name":"a"}}}`, "e"},
		{`{"gameServerSelectors":[{"matchLabels":{"agones.dev/fleet":"none"}},{"gameServerState":"allocated"},{}],"scheduling":"DISTRIBUTED"}`, "e"},
		{`{"preferredGameServerSelectors":[{"matchLabels":{"name":"none"}},{"matchLabels":{"name":"c"}}],"requiredGameServerSelector":{"matchLabels":{"name":"a"}}}`, "c"},
		{`{"preferredGameServerSelectors":[{"matchLabels":{"name":"none"}}],"requiredGameServerSelector":{"matchLabels":{"agones.dev/fleet":"b"}}}`, "b"},
		{`{"gameServerSelectors":[{"matchExpressions":[{"key":"name","operator":"notin","values":["a","b","c","d","e"]}],"counters":{"rooms":{"minAvailable":"4"}},
			"lists":{"players":{"containsValue":"ann"}}}],"priorities":[{"type":"list","key":"players","order":"descending"}]}`, "f"},
	} {
		portdtest.Equal(t, step.body, p.allocated(step.body).Set, step.set)
	}
	portdtest.Equal(t, "labels", p.allocated(`{"preferredGameServerSelectors":[{"matchLabels":{"name":"none"}}],"metaPatch":{"labels":{"name":"x"}}}`).Labels, api.Labels{"name": "x"})
}

func TestAnAllocationHasTheSetsClaimLimits(t *testing.T) {
	p := newPool(t)
	p.add(arena, 1, nil)
	must(p.PatchSet(t.Context(), arena, json.RawMessage(`{"claims":{"confirmWithin":"1s"}}`)))(t)
	name := p.allocated("{}").Name
	portdtest.Eventually(t, func() error {
		return hasAll(string(must(p.Server(t.Context(), arena, name))(t).Reason), []string{string(api.ReasonClaimExpired)})
	})
}

func TestABadAllocationClaimsNothing(t *testing.T) {
	p := newPool(t)
	p.add(arena, 1, nil)
	for body, message := range map[string]string{
		`{"scheduling":"Spread"}`: `/scheduling is \"Spread\"; write one of \"Packed\", \"Distributed\"`,
		`{"scheduling":7}`:        "scheduling",
		`{"gameServerSelectors":[{"gameServerState":"Reserved"}]}`:                     "/gameServerSelectors/0/gameServerState",
		`{"gameServerSelectors":[{"matchExpressions":[{"key":"k","operator":"Gt"}]}]}`: "operator",
		`{"counters":{"rooms":{"action":"Double"}}}`:                                   "action",
		`{"counters":{"rooms":{"action":"Increment","amount":-1}}}`:                    "amount",
		`{"metadata":{"labels":{"":"v"}}}`:                                             "labels",
		`{"gameServerSelectors":[`:                                                     "not the JSON",
		`{"gameServerSelectors":` + strings.Repeat("[", 100_000):                       "not the JSON",
		`{"namespace":"` + strings.Repeat("n", 1<<20) + `"}`:                           "over the limit",
	} {
		wantRefusal(t, p.allocate(body), 3, message)
	}
	wantRefusal(t, p.allocate("{}", "Origin", "https://game.example"), 7, "browser")
	for _, frame := range badFrames {
		portdtest.Contains(t, "status "+callGRPC(t, "http://"+p.addr+"/allocation.AllocationService/Allocate", frame.body), "status "+frame.status)
	}
	portdtest.Equal(t, "claims so far", must(p.Set(t.Context(), arena))(t).Status.Allocations, 0)
}
