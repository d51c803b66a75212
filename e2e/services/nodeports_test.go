package services

import (
	"fmt"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestAServiceHoldsItsNumberOnEveryNodePresentAndFuture(t *testing.T) {
	s := serve(t)
	s.patchNode("present", `{}`)
	voice := s.put("Voice", `{"type":"LoadBalancer","ports":[{"name":"rtp","protocol":"UDP","port":5004}],"externalTrafficPolicy":"Cluster"}`)
	portdtest.Equal(t, "the ports", voice.Ports, []api.ServicePort{{Name: "rtp", Protocol: api.UDP, Port: 5004, NodePort: 30000}})
	portdtest.Contains(t, s.text("GET", "/v1/services/voice", ""), `"uid":"`+voice.UID, `"events":[]`, `"backends":[]`)
	portdtest.Equal(t, "the length of the uid", len(voice.UID), 36)

	for _, node := range []string{"present", nameOn("n", 0, shards), nameOn("n", 1, shards), nameOn("n", 2, shards), nameOn("n", 3, shards)} {
		refusal := s.refuses(api.ErrPortConflict, "ports[0].hostPort", "POST", "/v1/allocate", fmt.Sprintf(`{"node":%q,"id":"a","ports":[{"hostPort":30000}]}`, node))
		portdtest.Equal(t, "the holder", refusal.Holder, "service/voice")
		portdtest.Equal(t, "a pick", portdtest.Must(s.Allocate(node, "a", api.Port{Range: "services"}))(t).Ports[0].HostPort, 30001)
	}
	s.refuses(api.ErrNoNodeFits, "", "PUT", "/v1/placements/p", `{"ports":[{"hostPort":30000}]}`)

	portdtest.Equal(t, "deleted", []bool{s.delete("voice"), s.delete("voice")}, []bool{true, false})
	s.refuses(api.ErrNotFound, "", "GET", "/v1/services/voice", "")
	s.holds("", 30000)
	portdtest.NoError(t, s.Verify())
}

func TestEveryFieldIsKeptAndWhatWasReadCanBePutBack(t *testing.T) {
	s := serve(t)
	s.patchNode("n1", `{"address":"10.0.0.1"}`)
	const fields = `"externalTrafficPolicy":"Local","healthCheckNodePort":22,"loadBalancerClass":"cloud","loadBalancerIP":"203.0.113.7",` +
		`"loadBalancerSourceRanges":["10.0.0.0/8"],"externalIPs":["203.0.113.8"],"sessionAffinity":"ClientIP","annotations":{"a":"b\nc"},"labels":{"d":"e"}`
	s.report(s.put("web", `{"ports":[{"port":80,"targetPort":"http"}],`+fields+`}`), `"finalizer":true,"ingress":[{"ip":"203.0.113.7"}],"event":{"reason":"A"}`)
	shown, commits := s.text("GET", "/v1/services/web", ""), s.commits()
	portdtest.Contains(t, shown, fields, `"type":"NodePort"`, `"targetPort":"http"`)

	want := s.get("web")
	want.Status.Backends = nil
	portdtest.Equal(t, "the answer to a PUT", s.put("web", shown), want)
	portdtest.Equal(t, "the answer to a PATCH", s.patch("web", `{}`), want)
	s.report(s.get("web"), `"finalizer":true,"ingress":[{"ip":"203.0.113.7"}]`)
	s.delete("missing")
	portdtest.Equal(t, "the commits", s.commits(), commits)
}

func TestNodePortsAcrossUpdates(t *testing.T) {
	s := serve(t)
	first := s.put("web", `{"ports":[{"name":"a","port":80},{"name":"b","port":81}]}`)
	for _, step := range []struct {
		method, body string
		// want has the entries' numbers, then the health check's.
		want []int
	}{
		{"PUT", `{"type":"LoadBalancer","ports":[{"name":"b","port":91},{"name":"a","port":90}]}`, []int{30001, 30000, 0}},
		{"PATCH", `{"externalTrafficPolicy":"Local"}`, []int{30001, 30000, 30002}},
		{"PUT", `{"externalTrafficPolicy":"Local","ports":[{"name":"a","port":90},{"name":"c","port":92}]}`, []int{30000, 30003, 30002}},
		{"PATCH", `{"ports":[{"name":"a","port":90,"nodePort":30001}],"healthCheckNodePort":30000}`, []int{30001, 30000}},
		{"PATCH", `{"externalTrafficPolicy":"Cluster"}`, []int{30001, 0}},
		{"PATCH", `{"type":"ClusterIP"}`, []int{0, 0}},
		{"PATCH", `{"type":"NodePort"}`, []int{30004, 0}},
		{"PATCH", `{"set":"lobby","externalTrafficPolicy":"Local"}`, []int{0, 0}},
	} {
		service := must[api.Service](s, step.method, "/v1/services/web", step.body)
		var got []int
		for _, p := range service.Ports {
			got = append(got, p.NodePort)
		}
		portdtest.Equal(t, "after "+step.body, append(got, service.HealthCheckNodePort), step.want)
		portdtest.Equal(t, "the uid", service.UID, first.UID)
		s.agrees(30000, 30004)
	}
}

func TestARequestThatFreesTheNumbersItNamesCanBeRepeated(t *testing.T) {
	s := serve(t)
	const numbers = `"ports":[{"port":80,"nodePort":30000}],"healthCheckNodePort":30001`
	for _, change := range []string{`"type":"ClusterIP"`, `"set":"lobby"`, `"externalTrafficPolicy":"Cluster"`} {
		for _, method := range []string{"PUT", "PATCH"} {
			s.put("web", `{"externalTrafficPolicy":"Local",`+numbers+`}`)
			body := "{" + change + "," + numbers + "}"
			first := s.text(method, "/v1/services/web", body)
			portdtest.Equal(t, "the answer to a repeat", s.text(method, "/v1/services/web", body), first)
			portdtest.Equal(t, "the answer to what was read", s.text("PUT", "/v1/services/web", first), first)
			s.holds("", 30001)
			s.refuses(api.ErrInvalid, "healthCheckNodePort", "PATCH", "/v1/services/web", `{"healthCheckNodePort":30002}`)
			again := s.put("web", `{"externalTrafficPolicy":"Local",`+numbers+`}`)
			portdtest.Equal(t, "the former numbers, once they are held again", again.Status.FormerNodePorts, nil)
			s.delete("web")
		}
	}
}

func TestPicksPassOverTheNumbersToAvoid(t *testing.T) {
	s := serve(t)
	web := s.put("web", `{"ports":[{"port":80},{"port":81,"nodePort":30002}],"avoidNodePorts":[30000,30002]}`)
	portdtest.Equal(t, "the numbers", web.NodePorts(), []uint16{30001, 30002})
	portdtest.Equal(t, "what is stored", s.get("web").AvoidNodePorts, nil)
	s.refuses(api.ErrInvalid, "avoidNodePorts[1]", "PATCH", "/v1/services/web", `{"avoidNodePorts":[1,65536]}`)
}

func TestAHeldNumberIsPassedOverOrAConflict(t *testing.T) {
	s := serve(t, "--range", "services=100-105")
	portdtest.Must(s.Allocate(nameOn("n", 0, shards), "udp", api.Port{HostPort: 100, Protocol: api.UDP}))(t)
	portdtest.Must(s.Allocate(nameOn("n", 3, shards), "addressed", api.Port{HostPort: 101, HostIP: "10.0.0.1"}))(t)
	s.text("PUT", "/v1/placements/virtual", `{"ports":[{"hostPort":102}],"overflow":true}`)
	s.put("other", giving(103))
	s.patchNode("guarded", `{"reserved":"22,104","ready":false}`)
	web := s.put("web", picking)
	portdtest.Equal(t, "the pick", web.Ports[0].NodePort, 105)

	commits := s.commits()
	for number, holder := range map[int]string{100: "udp", 101: "addressed", 102: "placement/virtual", 103: "service/other"} {
		for field, body := range map[string]string{
			"ports[1].nodePort":   `{"ports":[{"port":80,"nodePort":9},{"port":81,"nodePort":%d}]}`,
			"healthCheckNodePort": `{"ports":[{"port":80,"nodePort":9}],"externalTrafficPolicy":"Local","healthCheckNodePort":%d}`,
		} {
			portdtest.Equal(t, "the holder", s.refuses(api.ErrPortConflict, field, "PUT", "/v1/services/web", fmt.Sprintf(body, number)).Holder, holder)
		}
	}
	s.refuses(api.ErrRangeExhausted, "ports[0].nodePort", "PUT", "/v1/services/late", picking)
	portdtest.Equal(t, "the service", s.get("web"), web)
	portdtest.Equal(t, "the commits", s.commits(), commits)

	portdtest.Must(s.DeleteRange("services"))(t)
	s.refuses(api.ErrInvalid, "ports[0].nodePort", "PUT", "/v1/services/late", picking)
	portdtest.Equal(t, "a repeat without the range", s.put("web", picking), web)
	s.put("ssh", giving(22))
	s.holds("service/ssh", 22)
}

func TestAWaiterAndAPendingServerGetAReleasedNumber(t *testing.T) {
	s := serve(t)
	s.put("web", `{"ports":[{"port":80,"nodePort":80},{"port":81,"nodePort":81}]}`)
	s.patchNode("n1", `{}`)
	s.text("PUT", "/v1/sets/lobby", `{"replicas":1,"template":{"ports":[{"hostPort":81}]}}`)
	granted := make(chan error, 1)
	go func() {
		granted <- s.try("POST", "/v1/allocate", `{"node":"n1","id":"a","ports":[{"hostPort":80}],"wait":"1m"}`)
	}()
	s.awaitMetric("portd_waiters", 1)
	s.delete("web")
	portdtest.NoError(t, <-granted)
	s.awaitMetric(`portd_servers{set="lobby",state="Starting"}`, 1)
}

func (s site) awaitMetric(series string, want float64) {
	s.t.Helper()
	portdtest.Eventually(s.t, func() error {
		if got := portdtest.Must(s.Metrics())(s.t)[series]; got != want {
			return fmt.Errorf("%s is %v, want %v", series, got, want)
		}
		return nil
	})
}

func TestAPickLeavesTheLowestNumbersToThoseWhoGiveOne(t *testing.T) {
	s := serve(t, "--shards", "2")
	portdtest.Equal(t, "the pick", s.put("picked", picking).Ports[0].NodePort, 30128)
	s.put("given", giving(30000))
}
