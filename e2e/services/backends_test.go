package services

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestBackendsAreTheEligibleNodes(t *testing.T) {
	s := serve(t)
	for node, state := range map[string]string{
		"ready": `"ready":true`, "cordoned": `"cordoned":true`, "down": `"ready":false`, "silent": `"heartbeatTTL":"100ms"`,
		"draining": `"draining":true`, "excluded": `"excludeFromBalancers":true`,
	} {
		s.patchNode(node, fmt.Sprintf(`{"address":%q,%s}`, node, state))
	}
	s.patchNode("no-address", `{}`)
	portdtest.Must(s.Allocate("unregistered", "a", api.Port{}))(t)
	s.text("PUT", "/v1/placements/virtual", `{"ports":[{}],"nodeSelector":{"gpu":"yes"},"overflow":true}`)
	s.put("cluster", giving(1))
	s.put("local", `{"ports":[{"port":80,"nodePort":2}],"externalTrafficPolicy":"Local"}`)

	portdtest.Eventually(t, func() error {
		if got := strings.Join(backendsOf(s.get("cluster")), " "); got != "cordoned:1 ready:1" {
			return fmt.Errorf("the backends for Cluster are %s", got)
		}
		return nil
	})
	portdtest.Equal(t, "the backends for Local", backendsOf(s.get("local")), []string{"cordoned:2", "down:2", "ready:2", "silent:2"})
	portdtest.Contains(t, s.text("GET", "/v1/services/cluster?stale=true", ""), `{"node":"ready","address":"ready","ports":[{`)
	portdtest.Equal(t, "whether the list has backends", strings.Contains(s.text("GET", "/v1/services", ""), "backends"), false)

	portdtest.Equal(t, "three of four backends", backendsOf(s.get("local?backends=3")), []string{"cordoned:2", "down:2", "ready:2"})
	portdtest.Equal(t, "three of two backends", backendsOf(s.get("cluster?backends=3")), []string{"cordoned:1", "ready:1"})
	for _, query := range []string{"0", "10001", "all", "1&after=1"} {
		s.refuses(api.ErrInvalid, "backends", "GET", "/v1/services/local?backends="+query, "")
	}

	page := must[api.List[api.Standing]](s, "GET", "/v1/standings?limit=4", "")
	rest := must[api.List[api.Standing]](s, "GET", "/v1/standings?cursor="+page.Next, "")
	portdtest.Equal(t, "the standings on two pages", []int{len(page.Items), len(rest.Items)}, []int{4, 3})
}

func TestAWriteAnswersWithTheVersionOfAGetButNoBackends(t *testing.T) {
	s := serve(t)
	for i := range 8 {
		s.patchNode(fmt.Sprint("n", i), fmt.Sprintf(`{"address":"10.0.0.%d","ready":%t}`, i, i%2 == 0))
	}
	s.text("PUT", "/v1/sets/lobby", `{"replicas":1,"template":{"ports":[{}]}}`)
	s.awaitMetric(`portd_servers{set="lobby",state="Starting"}`, 1)
	server := must[api.List[api.Server]](s, "GET", "/v1/sets/lobby/servers", "").Items[0]
	s.text("POST", "/v1/sets/lobby/servers/"+server.Name, `{"state":"Ready"}`)

	for field, backends := range map[string]int{`"type":"NodePort"`: 4, `"externalTrafficPolicy":"Local"`: 8, `"set":"lobby"`: 1, `"type":"ClusterIP"`: 0} {
		written := s.put("web", `{"ports":[{"port":80}],`+field+`}`)
		read := s.get("web")
		portdtest.Equal(t, field+": the version", written.Version, read.Version)
		portdtest.Equal(t, field+": the backends", []int{len(written.Status.Backends), len(read.Status.Backends)}, []int{0, backends})
	}
}

// wakes returns what a watch of a service answers, if act comes while it waits.
func (s site) wakes(service api.Service, act func()) (api.Service, error) {
	s.t.Helper()
	var answer api.Service
	done := make(chan error, 1)
	go func() {
		var err error
		// It would outlast the client's patience.
		answer, err = portdtest.Call[api.Service](s.Client, "GET", "/v1/services/"+service.Name+"?wait=5m&after="+service.Version, "")
		done <- err
	}()
	s.awaitMetric("portd_watches", 1)
	act()
	err := <-done
	return answer, err
}

func TestAWatchOfOneServiceWakesForItsBackends(t *testing.T) {
	s := serve(t)
	web := s.put("web", giving(1))
	for _, step := range []struct {
		patch string
		want  []string
	}{
		{`{"address":"a"}`, []string{"a:1"}}, {`{"address":"b"}`, []string{"b:1"}}, {`{"ready":false}`, nil}, {`{"ready":true}`, []string{"b:1"}},
	} {
		web = portdtest.Must(s.wakes(web, func() { s.patchNode("n1", step.patch) }))(t)
		portdtest.Equal(t, "the backends after "+step.patch, backendsOf(web), step.want)
	}

	lists := s.text("GET", "/v1/services", "")
	web = portdtest.Must(s.wakes(web, func() {
		s.patchNode("n1", `{"cordoned":true,"labels":{"a":"b"}}`)
		s.patchNode("no-address", `{}`)
		s.text("POST", "/v1/nodes/n1/heartbeat", "")
		portdtest.Equal(t, "the version", s.get("web").Version, web.Version)
		s.text("DELETE", "/v1/nodes/n1", "")
	}))(t)
	portdtest.Equal(t, "the backends at last", backendsOf(web), nil)
	portdtest.Equal(t, "what is stored", s.text("GET", "/v1/services", ""), lists)

	web = portdtest.Must(s.wakes(web, func() { s.report(web, `"finalizer":true`) }))(t)
	portdtest.Equal(t, "the finalizer", web.Finalizer, true)
	portdtest.Fails(t, portdtest.ErrorOf(s.wakes(web, func() { s.delete("web?force=true") })), api.ErrNotFound)
}

func TestBackendsOfASetAreItsServingServers(t *testing.T) {
	s := serve(t)
	s.patchNode("n1", `{"address":"a"}`)
	game := s.put("game", `{"type":"LoadBalancer","set":"lobby","ports":[{"port":7777,"protocol":"UDP","targetPort":"game"}]}`)
	portdtest.Equal(t, "the node ports", game.NodePorts(), nil)

	portdtest.Equal(t, "a sample of a set that does not exist", backendsOf(s.get("game?backends=1")), nil)

	// The watch begins before the set exists.
	var path string
	game = portdtest.Must(s.wakes(game, func() {
		s.text("PUT", "/v1/sets/lobby", `{"replicas":2,"template":{"ports":[{"name":"admin"},{"name":"game","protocol":"UDP"}]}}`)
		s.awaitMetric(`portd_servers{set="lobby",state="Starting"}`, 2)
		for _, server := range must[api.List[api.Server]](s, "GET", "/v1/sets/lobby/servers", "").Items {
			if server.Ports[0].HostPort == 7000 {
				path = "/v1/sets/lobby/servers/" + server.Name
			}
		}
		s.text("POST", path, `{"state":"Ready"}`)
	}))(t)
	portdtest.Equal(t, "the backends", backendsOf(game), []string{"a:7001"})
	portdtest.Equal(t, "a sample of them", s.get("game?backends=1").Status, game.Status)
	for _, state := range []string{"Reserved", "Allocated"} {
		s.text("POST", path, fmt.Sprintf(`{"state":%q}`, state))
		portdtest.Equal(t, "the service with a server "+state, s.get("game"), game)
	}

	for _, step := range []struct {
		method, path, body string
		want               []string
	}{
		{"PATCH", "/v1/nodes/n1", `{"excludeFromBalancers":true}`, nil},
		{"PATCH", "/v1/nodes/n1", `{"excludeFromBalancers":false}`, []string{"a:7001"}},
		{"POST", path, `{"state":"Shutdown"}`, nil},
	} {
		game = portdtest.Must(s.wakes(game, func() { s.text(step.method, step.path, step.body) }))(t)
		portdtest.Equal(t, "the backends after "+step.body, backendsOf(game), step.want)
	}
}

func TestNodesThatFallSilentTogetherStayBackends(t *testing.T) {
	s := serve(t)
	for _, node := range []string{"a", "b", "c"} {
		s.patchNode(node, fmt.Sprintf(`{"address":%q}`, node))
	}
	web := s.put("web", giving(1))
	for _, step := range []struct {
		node, ttl string
		backends  []string
		events    int
	}{{"a", "100ms", []string{"b:1", "c:1"}, 0}, {"b", "100ms", []string{"a:1", "b:1", "c:1"}, 1}, {"a", "1h", []string{"a:1", "c:1"}, 0}} {
		web = portdtest.Must(s.wakes(web, func() {
			s.patchNode(step.node, fmt.Sprintf(`{"heartbeatTTL":%q}`, step.ttl))
			// After a short TTL, a heartbeat could come too late, and revive the node for a moment.
			if step.ttl == "1h" {
				s.text("POST", "/v1/nodes/"+step.node+"/heartbeat", "")
			}
		}))(t)
		portdtest.Equal(t, "the backends", backendsOf(web), step.backends)
		portdtest.Equal(t, "the number of events", len(web.Events), step.events)
		portdtest.Equal(t, "backendsSilent", web.Status.BackendsSilent, step.events > 0)
		portdtest.Equal(t, "backendsSilent of a sample", s.get("web?backends=1").Status.BackendsSilent, step.events > 0)
		for _, event := range web.Events {
			portdtest.Equal(t, "the event", string(event.Type)+" "+event.Reason, "Warning BackendsSilent")
		}
		portdtest.Equal(t, "the version of a write", s.put("web", giving(1)).Version, web.Version)
	}
}
