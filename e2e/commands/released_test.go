package commands

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// The released version refuses avoidNodePorts, so it shows when apply sends that without need.
func TestApplySendsNumbersToAvoidOnlyWhereAPickCouldTakeThem(t *testing.T) {
	t.Parallel()
	m := portdtest.NewMember(t)
	m.Program = portdtest.Released(t)
	m.Restart()
	const (
		a = "- {kind: Service, name: a, ports: [{port: 80, nodePort: 30100}, {port: 81}]}\n"
		b = "- {kind: Service, name: b, ports: [{port: 80, nodePort: 30200}]}\n"
		c = "- {kind: Service, name: c, ports: [{port: 80, nodePort: 30300}]}\n"
	)
	for _, step := range []struct{ why, text string }{
		{"nothing is picked", b},
		{"b holds its number", a + b},
		{"a keeps its pick", a + b + c},
	} {
		path := filepath.Join(t.TempDir(), "f.yaml")
		portdtest.NoError(t, os.WriteFile(path, []byte(step.text), 0o600))
		if exit := portdtest.Run(t, "apply", "-f", path, "--addr", m.Addr); exit.Code != 0 {
			t.Errorf("%s, but apply failed: %s", step.why, exit.Stderr)
		}
	}
}

// succeeds runs a command of a portd against a member, and returns what it printed.
func succeeds(t *testing.T, program string, m *portdtest.Member, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, append(args, "--addr", m.Addr)...).CombinedOutput()
	if err != nil {
		t.Fatalf("portd %v: %v: %s", args, err, output)
	}
	return string(output)
}

func startingServer(t *testing.T, m *portdtest.Member, set string) (name string) {
	portdtest.Eventually(t, func() error {
		servers := portdtest.Must(portdtest.Call[api.List[api.Server]](m.Client, "GET", "/v1/sets/"+set+"/servers?state=Starting", ""))(t).Items
		if len(servers) == 0 {
			return errors.New("no server is Starting")
		}
		name = servers[0].Name
		return nil
	})
	return name
}

func TestFleetsOfTheReleasedVersionApplyAgain(t *testing.T) {
	t.Parallel()
	m := portdtest.NewMember(t)
	released, present := portdtest.Released(t), portdtest.Binary(t)
	m.Program = released
	m.Restart()
	const spec = "spec: {replicas: 1, template: {spec: {ports: [{name: game}], template: {spec: {containers: [{image: 'arena:7'}]}}}}}"
	path := filepath.Join(t.TempDir(), "f.yaml")
	text := "- {kind: Node, name: n1}\n- {kind: Fleet, metadata: {name: fleet}, " + spec + "}\n- {kind: GameServerSet, metadata: {name: plain}, " + spec + "}"
	portdtest.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	succeeds(t, released, m, "apply", "-f", path)

	// The released version refuses a claim's wait and a server's reason, so the commands do without.
	match := startingServer(t, m, "fleet")
	succeeds(t, present, m, "change", "server", match, "--state", "Ready")
	portdtest.Contains(t, succeeds(t, present, m, "claim", "fleet", "--wait", "1m"), match)
	portdtest.Contains(t, succeeds(t, present, m, "delete", "server", startingServer(t, m, "plain")), "is shutting down")

	m.Kill()
	m.Program = present
	m.Restart()
	succeeds(t, present, m, "apply", "-f", path, "--timeout", "1m")
	for _, set := range []string{"fleet", "plain"} {
		portdtest.Contains(t, succeeds(t, present, m, "rollout", "status", set), "revision 2 (build 7)")
		portdtest.Contains(t, succeeds(t, present, m, "apply", "-f", path, "--dry-run"), "Would leave set/"+set)
	}
	portdtest.Contains(t, succeeds(t, present, m, "get", "server", match), " Allocated ")
}
