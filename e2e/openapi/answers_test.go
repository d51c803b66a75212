package openapi

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// checker sends requests by their operation, and holds both sides to the document that the member serves.
type checker struct {
	t        *testing.T
	member   *portdtest.Member
	document *openapi3.T
	// succeeded has the operations that have been answered with a 200.
	succeeded map[string]bool
}

func newChecker(t *testing.T) *checker {
	m := portdtest.Serve(t)
	document := must(openapi3.NewLoader().LoadFromData([]byte(must(m.Send("GET", "/openapi.json", ""))(t).Body)))(t)
	portdtest.NoError(t, document.Validate(t.Context()))
	// Clients must put up with fields that it lacks, but portd must have none.
	for _, schema := range document.Components.Schemas {
		if schema.Value.AdditionalProperties.Has == nil {
			schema.Value.WithoutAdditionalProperties()
		}
	}
	return &checker{t, m, document, map[string]bool{}}
}

// call fills the path's parameters with names, and returns the answer. A further one that starts with ? is the query.
func (c *checker) call(id, body string, names ...string) string {
	c.t.Helper()
	for path, item := range c.document.Paths.Map() {
		for method, op := range item.Operations() {
			if op.OperationID != id {
				continue
			}
			for _, placeholder := range pathParameter.FindAllString(path, -1) {
				path, names = strings.Replace(path, placeholder, names[0], 1), names[1:]
			}
			if len(names) > 0 && strings.HasPrefix(names[0], "?") {
				path += names[0]
			}
			if body != "" {
				c.check(id+"'s request", op.RequestBody.Value.Content.Get("application/json"), body)
			}
			response, described := must(c.member.Send(method, path, body))(c.t), op.Responses.Default()
			if response.Status == http.StatusOK {
				described, c.succeeded[id] = op.Responses.Status(http.StatusOK), true
			}
			c.check(id+"'s answer", described.Value.Content.Get(response.Header.Get("Content-Type")), response.Body)
			return response.Body
		}
	}
	c.t.Fatalf("the document has no operation %s", id)
	return ""
}

func (c *checker) check(what string, media *openapi3.MediaType, body string) {
	c.t.Helper()
	var value any
	switch {
	case media == nil:
		c.t.Errorf("%s has a content type that the document lacks", what)
	case media.Schema != nil:
		if err := errors.Join(json.Unmarshal([]byte(body), &value), media.Schema.Value.VisitJSON(value)); err != nil {
			c.t.Errorf("%s, %s: %v", what, body, err)
		}
	}
}

func decoded[T any](t *testing.T, body string) (value T) {
	portdtest.NoError(t, json.Unmarshal([]byte(body), &value))
	return value
}

func TestRealAnswersMatchTheDocument(t *testing.T) {
	c := newChecker(t)
	kinds := [][2]string{
		{"range", `{"ports":"20000-20099","cooldown":"1s"}`},
		{"team", `{"ranges":["default"],"names":["ci-*"],"portsPerNode":50}`},
		{"node", `{"address":"10.0.0.1","labels":{"a":"b"},"sets":{"x":true},"capacity":9,"reserved":"7001","ranges":{"x":"1-9"},"heartbeatTTL":"1h","resources":{"cpu":4,"memory":"8Gi"}}`},
		{"placement", `{"ports":[{}],"ttl":"1h","overflow":true}`},
		{"set", `{"replicas":1,"priorities":[{"type":"Counter","key":"c"}],"template":{"ports":[{"name":"game"}],"players":{},"counters":{"c":{}},"lists":{"l":{}},
			"build":"1","image":"a:1","env":{"A":"b"},"annotations":{"a":"b"},"health":{"http":{"port":"game"}},"resources":{"limits":{"cpu":0.5,"memory":"1Gi"}}},
			"namespace":"prod","labels":{"team":"a"},"annotations":{"owner":"b"},"strategy":{"rollingUpdate":{"maxSurge":1}},"allocationOverflow":{"labels":{"a":"b"}},"claims":{"maxDuration":"1h"},"lostAfter":"2h","stopDelay":"1s"}`},
		{"autoscaler", `{"sync":{"type":"OnChange"},"policy":{"type":"Chain","chain":[{"type":"Schedule","schedule":{"policy":{"type":"Buffer","buffer":{"bufferSize":"20%","minReplicas":1,"maxReplicas":1}}}}]}}`},
		{"service", `{"type":"LoadBalancer","ports":[{"port":80,"targetPort":"game"},{"port":81,"targetPort":8}],"externalTrafficPolicy":"Local"}`},
	}
	for _, kind := range kinds {
		c.call("put_"+kind[0], kind[1], "x")
	}
	var servers []api.Server
	portdtest.Eventually(t, func() error {
		if servers = decoded[api.List[api.Server]](t, c.call("list_servers", "", "x")).Items; len(servers) == 0 || servers[0].Node == "" {
			return errors.New("no server has a node")
		}
		return nil
	})
	c.call("change_server", `{"state":"Ready","labels":{"gone":null},"annotations":{"a":null},"players":{"count":1},"lists":{"l":{"addValues":["p"]}}}`, "x", servers[0].Name)
	c.call("claim", `{"sets":["x"],"id":"m","wait":"1s","confirmWithin":"1h","counters":{"c":{"action":"Increment"}},
		"selectors":[{"counters":{"c":{"minAvailable":1}},"matchExpressions":[{"key":"a","operator":"NotIn","values":["c"]}]}]}`)
	portdtest.Contains(t, c.call("claim", `{"sets":["nothing"]}`), "no_such_set")
	c.call("get_server", "", "x", servers[0].Name)
	c.call("heartbeat", `{"sets":["x"]}`, "x")
	c.call("patch_set", `{"template":{"build":"2"}}`, "x")
	c.call("list_revisions", "", "x")
	c.call("rollback", `{"toRevision":1}`, "x")
	c.call("recover_server", "", "x", servers[0].Name)
	uid := decoded[api.Service](t, c.call("get_service", "", "x")).UID
	c.call("report", `{"uid":"`+uid+`","finalizer":true,"ingress":[{"ip":"10.0.0.9"}],"event":{"type":"Normal","reason":"R","message":"m"}}`, "x")

	lease := c.call("allocate", `{"node":"x","id":"a","ports":[{"hostPort":80,"protocol":"TCPUDP","hostIP":"::1"},{"count":2}],"ttl":"1h","labels":{"a":"b"}}`)
	portdtest.Contains(t, c.call("allocate", `{"node":"x","id":"b","ports":[{"hostPort":80}]}`), "port_conflict")
	c.call("get_port", "", "x", "80")
	portdtest.Contains(t, c.call("discover", "", "?port=game"), "10.0.0.1:")
	c.call("renew", `{"node":"x","ids":["a","b"]}`)
	c.call("fit", `{"ports":[{"hostPort":80}]}`)
	c.call("sync", `{"node":"x","leases":[`+lease+`,{"id":"c","ports":[{"hostPort":81}]},{"id":"d","ports":[{"hostPort":80}]}]}`)
	c.call("batch", `{"ops":[{"allocate":{"node":"y","id":"a","ports":[]}},{"free":{"node":"y","id":"a"}},{"allocate":{"node":"x","id":"a","ports":[]}}]}`)
	for _, id := range strings.Fields("list_leases list_standings get_usage get_cluster verify resume snapshot livez readyz metrics openapi page heartbeat remove_member") {
		c.call(id, "", "x")
	}
	c.call("page_file", "", "page.js")
	c.call("profile", "", "heap")
	c.call("free", `{"node":"x","id":"a"}`)
	portdtest.Contains(t, c.call("change_server", `{"state":"Unhealthy","reason":"Crashed","message":"m","exitCode":1,"output":"o"}`, "x", servers[0].Name), "exitCode")
	for _, kind := range kinds {
		c.call("put_"+kind[0], c.call("get_"+kind[0], "", "x"), "x")
		c.call("patch_"+kind[0], `{"name":null}`, "x")
		c.call("list_"+kind[0]+"s", "")
	}
	for _, kind := range kinds {
		c.call("delete_"+kind[0], "", "nothing")
	}
	portdtest.Contains(t, c.call("list_events", ""), `"kind":"lease"`, `"kind":"server"`, `"kind":"node"`, `"kind":"team"`, `"kind":"service"`)
	portdtest.Contains(t, c.call("get_history", "", "?port=80"), "endedAt")

	for id := range operations() {
		if !c.succeeded[id] {
			t.Errorf("no call of %s succeeded", id)
		}
	}
}

// These answers leave out all that can be left out.
func TestTheBarestAnswersHaveWhatIsRequired(t *testing.T) {
	c := newChecker(t)
	none := `[{"portPolicy":"None","containerPort":1}]`
	for i, object := range [][2]string{
		{"range", `{"ports":"1"}`},
		{"team", `{}`},
		{"placement", `{"ports":[],"overflow":true}`},
		{"placement", `{"ports":` + none + `,"overflow":true}`},
		{"set", `{"template":{"ports":[]}}`},
		{"set", `{"replicas":1,"stopGrace":"0s","priorities":[{"type":"List","key":"l"}],"template":{"ports":[{}],"players":{},"counters":{"c":{}},"lists":{"l":{}}}}`},
		{"autoscaler", `{"policy":{"type":"Chain","chain":[{"type":"Buffer","buffer":{"bufferSize":1,"maxReplicas":1}}]}}`},
		{"service", `{"ports":[{"port":80}]}`},
		{"service", `{"type":"ClusterIP","ports":[{"port":80}]}`},
		{"node", `{}`},
		{"set", `{"strategy":{},"template":{"ports":[],"health":{}}}`},
		{"set", `{"strategy":{"type":"Recreate"},"template":{"ports":[{"name":"a"}],"health":{"udp":{"port":"a"}}}}`},
	} {
		kind, name := object[0], "x"+strconv.Itoa(i)
		if answer := c.call("put_"+kind, object[1], name); strings.HasPrefix(answer, `{"error"`) {
			t.Errorf("%s: %s", object[1], answer)
		}
		c.call("get_"+kind, "", name)
		c.call("list_"+kind+"s", "")
		c.call("list_servers", "", name)
	}
	c.call("allocate", `{"node":"implied","id":"a","ports":[]}`)
	c.call("allocate", `{"node":"implied","id":"b","ports":`+none+`}`)
	c.call("get_node", "", "implied")
	for _, id := range strings.Fields("list_nodes list_leases list_standings get_usage") {
		c.call(id, "")
	}
}

func TestTheDocumentRequiresWhatClientsRead(t *testing.T) {
	components := newChecker(t).document.Components.Schemas
	for name, fields := range map[string][]string{"Lease": {"ports", "serial"}, "Node": {"status"}, "Set": {"status"}, "SetStatus": {"readyReplicas"}} {
		portdtest.Contains(t, strings.Join(components[name].Value.Required, " "), fields...)
	}
	for name, fields := range alwaysAnswered {
		portdtest.Contains(t, strings.Join(components[name].Value.Required, " "), fields...)
	}
}
