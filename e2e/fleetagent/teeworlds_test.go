package fleetagent

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// isolated is set in a test binary that has a network namespace of its own.
const isolated = "FLEETAGENT_ISOLATED"

// inOwnNetwork reports whether this process has only loopback. If not, it has
// run the test in one that does.
func inOwnNetwork(t *testing.T) bool {
	ip, unshare := portdtest.Program(t, "ip"), portdtest.Program(t, "unshare")
	run := func(program string, args ...string) portdtest.Exit {
		return portdtest.Command{Program: program, Args: args, Env: []string{isolated + "=true"}, Dir: "."}.Start(t).Wait()
	}
	if os.Getenv(isolated) != "" {
		portdtest.Equal(t, "bringing loopback up", run(ip, "link", "set", "lo", "up"), portdtest.Exit{})
		return true
	}
	t.Parallel()
	must(buildExamples())(t) // or two processes would write them at once
	if exit := run(unshare, "--net", "--map-root-user", "true"); exit.Code != 0 {
		portdtest.Lacks(t, "a network namespace: %s", exit.Stderr)
	}
	exit := run(unshare, "--net", "--map-root-user", must(os.Executable())(t), "-test.v", "-test.run", "^"+t.Name()+"$")
	portdtest.Contains(t, exit.Stdout, "--- PASS: "+t.Name())
	return false
}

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
	if !inOwnNetwork(t) {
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
