package fleetagent

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// wantToken asks a Teeworlds server for a token, which begins a connection. Its answer names ours.
func wantToken(t *testing.T, s api.Server) {
	t.Helper()
	token := []byte{1, 2, 3, 4}
	answer := exchange(t, s, slices.Concat([]byte{4, 0, 0, 0xff, 0xff, 0xff, 0xff, 5}, token, make([]byte, 508)))
	if len(answer) != 12 || !slices.Equal(answer[3:7], token) {
		t.Errorf("%s answered % x", s.Name, answer)
	}
}

func TestTeeworlds(t *testing.T) {
	teeworlds := portdtest.Program(t, "/usr/games/teeworlds-server")
	must(buildExamples())(t) // or two processes would write them at once
	if !portdtest.InOwnNetwork(t) {
		return
	}
	f, ctx := newFleet(t), t.Context()
	firstPorts := map[string]int{"n1": 7000, "n2": 8000}
	for name, first := range firstPorts {
		f.agent(`exec `+teeworlds+` "sv_register 0" "bindaddr 127.0.0.1" "sv_port {game}"`,
			"--node", name, "--range", fmt.Sprintf("default=%d-%d", first, first+99))
	}
	set := gameSet(lobby, 0)
	set.Scheduling = api.Distributed
	f.put(set)
	must(f.PutAutoscaler(ctx, api.Autoscaler{
		Name: lobby, Sync: api.AutoscalerSync{FixedInterval: api.FixedInterval{Seconds: new(1)}},
		Policy: api.Policy{Type: api.PolicyBuffer, Buffer: &api.BufferPolicy{BufferSize: api.BufferSize{Value: 4}, MaxReplicas: 10}},
	}))(t)
	perNode := map[string]int{}
	for _, s := range f.await(lobby, 4, api.ServerReady) {
		perNode[s.Node]++
		portdtest.Equal(t, "the start of the range of "+s.Name, s.Ports[0].HostPort/100*100, firstPorts[s.Node])
	}
	portdtest.Equal(t, "the servers of each node", perNode, map[string]int{"n1": 2, "n2": 2})

	match := f.claim()
	wantToken(t, match)
	victim := f.await(lobby, 4, api.ServerReady)[0]
	f.kill(victim)
	f.awaitGone(victim)
	spares := f.await(lobby, 4, api.ServerReady)
	for _, s := range spares {
		wantToken(t, s)
	}

	f.portd("delete", "autoscaler", lobby)
	f.portd("scale", lobby, "0", "--wait", "1m")
	wantToken(t, match)
	for _, s := range spares {
		portdtest.Equal(t, "port "+strconv.Itoa(s.Ports[0].HostPort)+" has a process", isAlive(f.pidOf(s)), false)
	}
	portdtest.Eventually(t, func() error {
		if leases := must(f.member.Leases(""))(t); len(leases) != 1 || leases[0].ID != leaseOf(match) {
			return fmt.Errorf("the leases are %+v", leases)
		}
		return nil
	})
}
