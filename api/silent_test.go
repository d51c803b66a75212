package api_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/portd/portd/api"
)

// standingsOf makes a node of each letter: ready, lapsed, not ready, draining and lapsed, or ready for another set only.
func standingsOf(letters string) (nodes []api.Standing) {
	for i, letter := range letters {
		node := map[rune]api.Standing{
			'r': {Ready: true}, 'l': {Lapsed: true}, 'n': {MarkedNotReady: true, Lapsed: true}, 'd': {Lapsed: true, Draining: true}, 'o': {Ready: true, OnlySets: "other"},
		}[letter]
		node.Node, node.Address = strconv.Itoa(i), "10.0.0.1"
		nodes = append(nodes, node)
	}
	return nodes
}

func nodesOf(backends []api.Backend) string {
	var names strings.Builder
	for _, backend := range backends {
		names.WriteString(backend.Node)
	}
	return names.String()
}

func TestSilentNodesStayBackendsWhileTheyAreTheMajority(t *testing.T) {
	const plain, local, ofSet = `"type":"NodePort"`, `"externalTrafficPolicy":"Local"`, `"set":"lobby"`
	for _, row := range []struct {
		field, nodes, serversOn, want string
		silent                        bool
	}{
		{plain, "l", "", "0", true},
		{plain, "rl", "", "0", false},
		{plain, "rll", "", "012", true},
		{plain, "rlnn", "", "0", false},
		{plain, "rllnn", "", "012", true},
		{plain, "rldd", "", "0", false},
		{plain, "lld", "", "01", true},
		{plain, "ool", "", "01", false},
		{local, "lln", "", "012", false},
		{ofSet, "rrrll", "034", "034", true},
		{ofSet, "rlll", "0111", "0", false},
		{ofSet, "rro", "012", "01", false},
		{ofSet, "rol", "012", "012", true},
	} {
		service := serviceOf(t, row.field+`,"ports":[{"port":80}]`)
		service.Ports[0].NodePort = 30000
		var servers []api.Server
		for i, node := range row.serversOn {
			servers = append(servers, api.Server{
				Name: strconv.Itoa(i), Set: "lobby", Node: string(node), State: api.ServerAllocated, Ports: []api.Port{{Protocol: api.TCP, HostPort: 7000}},
			})
		}
		nodes := standingsOf(row.nodes)
		if got, silent := nodesOf(service.BackendsAmong(nodes, servers)), service.BackendsSilent(nodes, servers); got != row.want || silent != row.silent {
			t.Errorf("%+v: got the backends %s, and silent is %t", row, got, silent)
		}
	}
}
