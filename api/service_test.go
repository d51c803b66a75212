package api_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/portd/portd/api"
)

// serviceOf returns a normalized service.
func serviceOf(t *testing.T, fields string) *api.Service {
	t.Helper()
	s := fromJSON[api.Service](t, `"name":"voice",`+fields)
	checkFault(t, s.Normalize(), "")
	return s
}

func TestServiceDefaultsAndSpellings(t *testing.T) {
	checkNormalized(t, fromJSON[api.Service](t, `"name":"Voice","ports":[{"port":80}],"uid":"u","deleting":true,"finalizer":true,
		"finalizerClasses":[""],"status":{"ingress":[{"ip":"10.0.0.1"}]},"events":[{}],"version":"7"`), &api.Service{
		Name: "voice", Type: api.NodePort, Ports: []api.ServicePort{{Protocol: api.TCP, Port: 80}},
		ExternalTrafficPolicy: api.TrafficCluster, SessionAffinity: api.AffinityNone,
	})
	checkNormalized(t, fromJSON[api.Service](t, `"name":"v","type":"clusterip","set":"Lobby","externalTrafficPolicy":"LOCAL","sessionAffinity":"clientip",
		"loadBalancerIP":"::ffff:10.0.0.1","loadBalancerSourceRanges":[" 10.0.0.0/8 "],"externalIPs":["2001:DB8::0:1"]`), &api.Service{
		Name: "v", Type: api.ClusterIP, Ports: []api.ServicePort{}, Set: "lobby", ExternalTrafficPolicy: api.TrafficLocal, SessionAffinity: api.AffinityClientIP,
		LoadBalancerIP: "10.0.0.1", LoadBalancerSourceRanges: []string{"10.0.0.0/8"}, ExternalIPs: []string{"2001:db8::1"},
	})
}

func TestServiceFaults(t *testing.T) {
	for fields, field := range map[string]string{
		`"name":"a b"`:                        "name",
		`"type":"ExternalName"`:               "type",
		`"ports":[]`:                          "ports",
		`"ports":[{"port":0}]`:                "ports[0].port",
		`"ports":[{"port":65536}]`:            "ports[0].port",
		`"ports":[{"port":1,"nodePort":-1}]`:  "ports[0].nodePort",
		`"ports":[{"port":1,"name":"a\nb"}]`:  "ports[0].name",
		`"ports":[{"port":1},{"port":1}]`:     "ports[1].port",
		`"set":"a/b"`:                         "set",
		`"externalTrafficPolicy":"Any"`:       "externalTrafficPolicy",
		`"healthCheckNodePort":65536`:         "healthCheckNodePort",
		`"sessionAffinity":"Cookie"`:          "sessionAffinity",
		`"loadBalancerClass":"a\u0000"`:       "loadBalancerClass",
		`"loadBalancerIP":"fe80::1%eth0"`:     "loadBalancerIP",
		`"externalIPs":["10.0.0.1","a.b"]`:    "externalIPs[1]",
		`"loadBalancerSourceRanges":["::1"]`:  "loadBalancerSourceRanges[0]",
		`"labels":{"a=b":""}`:                 "labels",
		`"annotations":{"":"a"}`:              "annotations",
		`"annotations":{"a":"two\nlines; }"}`: "",

		`"ports":[{"port":1,"protocol":"TCPUDP"}]`:                                   "ports[0].protocol",
		`"ports":[{"port":1,"targetPort":65536}]`:                                    "ports[0].targetPort",
		`"ports":[{"port":1,"name":"a"},{"port":2,"name":"a"}]`:                      "ports[1].name",
		`"ports":[{"port":1,"nodePort":9},{"port":2,"nodePort":9}]`:                  "ports[1].nodePort",
		`"ports":[{"port":1,"nodePort":9},{"port":1,"nodePort":9,"protocol":"udp"}]`: "",
		`"ports":[{"port":1,"nodePort":9}],"healthCheckNodePort":9`:                  "ports[0].nodePort",

		`"annotations":{"a":"` + text(api.MaxAnnotationBytes) + `"}`:              "annotations",
		`"ports":[` + strings.Repeat(`{},`, api.MaxServicePorts) + `{}]`:          "ports",
		`"externalIPs":[` + strings.Repeat(`"::1",`, api.MaxAddresses) + `"::1"]`: "externalIPs",
	} {
		// A later field replaces an earlier one.
		checkFault(t, fromJSON[api.Service](t, `"name":"voice","ports":[{"port":80}],`+fields).Normalize(), field)
	}
}

func TestReportFaults(t *testing.T) {
	for fields, field := range map[string]string{
		`"uid":""`:                              "uid",
		`"class":"\n"`:                          "class",
		`"ingress":[{}]`:                        "ingress[0].ip",
		`"ingress":[{"ip":"lb.example"}]`:       "ingress[0].ip",
		`"ingress":[{"hostname":"lb.example"}]`: "",
		`"event":{}`:                            "event.reason",
		`"event":{"reason":"A","type":"Fatal"}`: "event.type",

		`"event":{"reason":"A","message":"` + text(api.MaxEventMessageBytes+1) + `"}`: "event.message",
	} {
		checkFault(t, fromJSON[api.ServiceReport](t, `"uid":"u",`+fields).Normalize(), field)
	}
}

func TestTargetPortIsANameOrANumber(t *testing.T) {
	for spelling, valid := range map[string]bool{`"game"`: true, `7777`: true, `1.5`: false, `true`: false, `["game"]`: false} {
		var target api.TargetPort
		same(t, json.Unmarshal([]byte(spelling), &target) == nil, valid)
		if again, err := json.Marshal(target); valid && (err != nil || string(again) != spelling) {
			t.Errorf("%s came back as %s, %v", spelling, again, err)
		}
	}
}

func TestCarryOver(t *testing.T) {
	const (
		named   = `"ports":[{"name":"a","port":1,"nodePort":11},{"name":"b","port":2,"nodePort":12}]`
		unnamed = `"ports":[{"port":1,"nodePort":11}]`
		local   = `,"externalTrafficPolicy":"Local"`
		checked = unnamed + local + `,"healthCheckNodePort":19`
	)
	// want has the entries' numbers and the health check's, or the field at fault.
	for _, test := range []struct{ name, present, request, want string }{
		{"by name", named, `"ports":[{"name":"b","port":1},{"name":"a","port":2}]`, "12 11 0"},
		{"by port", named, `"ports":[{"name":"c","port":2},{"name":"d","port":3}]`, "12 0 0"},
		{"a name before a port", named, `"ports":[{"name":"c","port":1},{"name":"a","port":3}]`, "0 11 0"},
		{"given to another entry", named, `"ports":[{"name":"a","port":1},{"name":"b","port":2,"nodePort":11}]`, "0 11 0"},
		{"the only entry", unnamed, `"ports":[{"port":5,"protocol":"UDP"}]`, "11 0"},
		{"a new entry first", unnamed, `"ports":[{"port":5},{"port":1}]`, "0 11 0"},
		{"a new entry in another protocol", unnamed, `"ports":[{"port":1},{"port":5,"protocol":"UDP"}]`, "11 0 0"},
		{"the same port in another protocol", unnamed, `"ports":[{"port":1},{"port":1,"protocol":"UDP"}]`, "11 11 0"},
		{"the health check", checked, `"ports":[{"port":1}]` + local, "11 19"},
		{"its number given to an entry", checked, `"ports":[{"port":1,"nodePort":19}]` + local, "19 0"},
		{"an entry's given to it", checked, `"ports":[{"port":1}],"healthCheckNodePort":11` + local, "0 11"},
		{"no longer Local", checked, unnamed + `,"healthCheckNodePort":19`, "11 0"},
		{"to a ClusterIP", checked, checked + `,"type":"ClusterIP"`, "0 0"},
		{"to a set", checked, checked + `,"set":"lobby"`, "0 0"},
		{"a useless number", unnamed, named + `,"type":"ClusterIP"`, "ports[1].nodePort"},
		{"a useless health check", unnamed, unnamed + `,"healthCheckNodePort":19`, "healthCheckNodePort"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := serviceOf(t, test.request)
			if err := s.CarryOver(serviceOf(t, test.present)); err != nil {
				checkFault(t, err, test.want)
				return
			}
			got := ""
			for _, p := range s.Ports {
				got += fmt.Sprint(p.NodePort, " ")
			}
			same(t, got+strconv.Itoa(s.HealthCheckNodePort), test.want)
			checkFault(t, s.Normalize(), "")
		})
	}
}

func TestWhichNodesAreBackends(t *testing.T) {
	const address = "10.0.0.1"
	server := api.Server{Set: "lobby", Name: "s", Node: "n", State: api.ServerReady, Ports: []api.Port{{Protocol: api.TCP, HostPort: 7000}}}
	for _, row := range []struct {
		node           api.Standing
		cluster, local int
	}{
		{api.Standing{Node: "n", Address: address, Ready: true}, 1, 1},
		{api.Standing{Node: "n", Address: address}, 0, 1},
		{api.Standing{Node: "n", Address: address, Ready: true, Draining: true}, 0, 0},
		{api.Standing{Node: "n", Address: address, Ready: true, ExcludeFromBalancers: true}, 0, 0},
		{api.Standing{Node: "n", Ready: true}, 0, 0},
	} {
		for _, fields := range []string{`"ports":[{"port":80,"nodePort":30000}]`, `"ports":[{"port":80}],"set":"lobby"`} {
			s, nodes, servers := serviceOf(t, fields), []api.Standing{row.node}, []api.Server{server}
			same(t, len(s.BackendsAmong(nodes, servers)), row.cluster)
			s.ExternalTrafficPolicy = api.TrafficLocal
			same(t, len(s.BackendsAmong(nodes, servers)), row.local)
		}
	}
	nodes := []api.Standing{{Node: "n", Address: address, Ready: true}}
	same(t, serviceOf(t, `"type":"ClusterIP","ports":[{"port":80}]`).BackendsAmong(nodes, nil), []api.Backend{})
	same(t, serviceOf(t, `"ports":[{"name":"web","port":80,"nodePort":30000}]`).BackendsAmong(nodes, nil),
		[]api.Backend{{Node: "n", Address: address, Ports: []api.BackendPort{{Name: "web", Protocol: api.TCP, Port: 30000, ServicePort: 80}}}})
}

func TestWhichServersAreBackends(t *testing.T) {
	nodes := []api.Standing{{Node: "a", Address: "a", Ready: true}, {Node: "b", Address: "b", Ready: true}}
	var servers []api.Server
	for _, node := range []string{"b", "a", "", "unknown"} {
		for _, state := range []api.ServerState{"Pending", "Starting", "Ready", "Reserved", "Allocated", "Unhealthy", "Error", "Shutdown"} {
			servers = append(servers, api.Server{Set: "lobby", Name: string(state), Node: node, State: state, Ports: []api.Port{{Protocol: api.TCP, HostPort: 7000}}})
		}
	}
	var got []string
	for _, b := range serviceOf(t, `"ports":[{"port":80}],"set":"lobby"`).BackendsAmong(nodes, servers) {
		got = append(got, b.Address+"/"+b.Server)
	}
	same(t, got, []string{"a/Allocated", "a/Ready", "a/Reserved", "b/Allocated", "b/Ready", "b/Reserved"})
	same(t, serviceOf(t, `"ports":[{"port":80}],"set":"other"`).BackendsAmong(nodes, servers), []api.Backend{})
}

func TestWhichPortOfAServerIsTargeted(t *testing.T) {
	nodes := []api.Standing{{Node: "n", Address: "n", Ready: true}}
	servers := []api.Server{{Set: "lobby", Node: "n", State: api.ServerReady, Ports: []api.Port{
		{Name: "inner", Protocol: api.UDP, PortPolicy: api.None, ContainerPort: 9},
		{Name: "game", Protocol: api.UDP, HostPort: 7000, ContainerPort: 7777},
		{Name: "dns-tcp", Protocol: api.TCP, HostPort: 7001}, {Name: "dns-udp", Protocol: api.UDP, HostPort: 7001},
	}}}
	for entry, want := range map[string]int{
		`"protocol":"UDP","targetPort":"game"`: 7000, `"protocol":"UDP","targetPort":7777`: 7000, `"protocol":"UDP","name":"game"`: 7000,
		`"protocol":"UDP"`: 7000, `"protocol":"TCP"`: 7001, `"protocol":"SCTP"`: 0, `"targetPort":"dns"`: 7001, `"targetPort":7001`: 7001,
		`"name":"game","targetPort":"dns"`: 7001, `"targetPort":"inner"`: 0, `"targetPort":"missing"`: 0,
	} {
		got := 0
		for _, b := range serviceOf(t, `"set":"lobby","ports":[{"port":80,`+entry+`}]`).BackendsAmong(nodes, servers) {
			got = b.Ports[0].Port
		}
		if got != want {
			t.Errorf("%s targets %d, want %d", entry, got, want)
		}
	}
}
