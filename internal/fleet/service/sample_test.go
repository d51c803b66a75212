package service

import (
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestASampleReadsOnOnlyIfOtherServersCouldChangeIt(t *testing.T) {
	service := &api.Service{Set: "lobby", Ports: []api.ServicePort{{Protocol: api.TCP, Port: 80}}}
	on := func(node string) api.Server {
		return api.Server{Name: node, Set: "lobby", Node: node, State: api.ServerReady, Ports: []api.Port{{Protocol: api.TCP, HostPort: 7000}}}
	}
	nodes := []api.Standing{
		{Node: "a", Address: "a", Ready: true}, {Node: "b", Address: "b", Ready: true},
		{Node: "c", Address: "c", Lapsed: true}, {Node: "d", Address: "d", Ready: true, OnlySets: "arena"},
	}
	for name, row := range map[string]struct {
		read    []api.Server
		next    string
		limit   int
		settled bool
	}{
		"all servers have been read":                 {[]api.Server{on("a")}, "", 5, true},
		"enough backends, on half of the nodes":      {[]api.Server{on("a"), on("b")}, "more", 2, true},
		"too few backends":                           {[]api.Server{on("a"), on("b")}, "more", 3, false},
		"the lapsed nodes may be most of the set's":  {[]api.Server{on("a")}, "more", 1, false},
		"the other servers may end a silence so far": {[]api.Server{on("c")}, "more", 1, false},
	} {
		_, settled := deriveFromPage(service, nodes, api.List[api.Server]{Items: row.read, Next: row.next}, row.limit)
		portdtest.Equal(t, name, settled, row.settled)
	}
}
