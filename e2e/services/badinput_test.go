package services

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// many returns entries with commas between them. format takes each one's number, from 1.
func many(count int, format string) string {
	entries := make([]string, count)
	for i := range entries {
		entries[i] = fmt.Sprintf(format, i+1)
	}
	return strings.Join(entries, ",")
}

func TestBadInputNamesItsFieldAndChangesNothing(t *testing.T) {
	s := serve(t)
	// The scheduler refuses this only once it has fenced every shard, which takes commits.
	s.refuses(api.ErrNoNodeFits, "", "PUT", "/v1/placements/p", `{"ports":[{}]}`)
	web, commits := s.put("web", picking), s.commits()
	const ports = `"ports":[{"port":80}],`
	for _, test := range []struct{ fields, field, says string }{
		{`"ports":null`, "ports", "at least one"},
		{`"ports":[null]`, "ports[0]", "an object"},
		{`"ports":{"port":80}`, "ports", "a list"},
		{`"ports":[{"port":"80"}]`, "ports[0].port", "whole number"},
		{`"ports":[{"port":80,"nodeport":1}]`, "ports[0].nodeport", "not a field"},
		{`"ports":[{"port":80,"port":81}]`, "ports[0].port", "twice"},
		{`"ports":[{"port":80,"nodePort":65536}]`, "ports[0].nodePort", "65535"},
		{`"ports":[{"port":80,"targetPort":1.5}]`, "ports[0].targetPort", "the name of a server's port, or a whole number"},
		{`"ports":[{"port":80,"targetPort":{"name":"a"}}]`, "ports[0].targetPort", "the name of a server's port"},
		{`"ports":[{"port":80,"nodePort":1}],"type":"ClusterIP"`, "ports[0].nodePort", "no use"},
		{`"ports":[` + many(50000, `{"port":%d}`) + `]`, "ports", "more than 1000"},
		{ports + `"name":"other"`, "name", "web"},
		{ports + `"selector":{"app":"web"}`, "selector", "not a field"},
		{ports + `"healthCheckNodePort":1`, "healthCheckNodePort", "Local"},
		{ports + `"annotations":{"7":7}`, "annotations.7", "a string"},
		{ports + `"annotations":{` + many(50000, `"%d":""`) + `}`, "annotations", "more than 1000"},
		{ports + `"externalIPs":[` + many(5000, `"::%d"`) + `]`, "externalIPs", "more than 1000"},
		{ports + `"loadBalancerSourceRanges":["all"]`, "loadBalancerSourceRanges[0]", "10.0.0.0/8"},
	} {
		for _, method := range []string{"PUT", "PATCH"} {
			portdtest.Contains(t, s.refuses(api.ErrInvalid, test.field, method, "/v1/services/web", "{"+test.fields+"}").Message, test.says)
		}
	}
	for fields, field := range map[string]string{
		`"finalizer":"yes"`: "finalizer", `"ingress":["10.0.0.1"]`: "ingress[0]", `"ingress":[{"ip":"x"}]`: "ingress[0].ip",
		`"ingress":[` + many(5000, `{"ip":"::%d"}`) + `]`: "ingress", `"event":{"message":"a"}`: "event.reason", `"status":{}`: "status",
	} {
		s.refuses(api.ErrInvalid, field, "POST", "/v1/services/web/report", fmt.Sprintf(`{"uid":%q,%s}`, web.UID, fields))
	}
	s.refuses(api.ErrInvalid, "uid", "POST", "/v1/services/web/report", `{"finalizer":true}`)
	s.refuses(api.ErrInvalid, "name", "PUT", "/v1/services/-web", picking)
	s.refuses(api.ErrInvalid, "force", "DELETE", "/v1/services/web?force=perhaps", "")
	s.refuses(api.ErrNotFound, "", "PATCH", "/v1/services/missing", picking)
	portdtest.Equal(t, "the service", s.get("web"), web)
	portdtest.Equal(t, "the commits", s.commits(), commits)
}

func TestAServiceAtItsLimitsWorks(t *testing.T) {
	s := serve(t, "--range", "services=30000-30999")
	s.patchNode("n1", `{"address":"a"}`)
	// Each of these bytes is six in JSON.
	annotation := portdtest.Must(json.Marshal(strings.Repeat("<", api.MaxAnnotationBytes-1)))(t)
	large := s.put("large", fmt.Sprintf(`{"ports":[%s],"externalIPs":[%s],"annotations":{"a":%s}}`,
		many(api.MaxServicePorts, `{"port":%d}`), many(api.MaxAddresses, `"::%d"`), annotation))
	s.report(large, `"ingress":[`+many(api.MaxAddresses, `{"ip":"::%d"}`)+`]`)
	s.patch("large", `{"type":"LoadBalancer"}`)
	portdtest.Equal(t, "the node ports", len(s.get("large").Status.Backends[0].Ports), api.MaxServicePorts)
	s.holds("service/large", 30000, 30999)
	s.delete("large")
	s.holds("", 30000, 30999)
}
