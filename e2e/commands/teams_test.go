package commands

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestCommandsShowTeamsAndWhoDidWhat(t *testing.T) {
	t.Parallel()
	const admin, runner = "admin-0123456789abcdef", "runner-0123456789abcdef"
	dir := t.TempDir()
	write := func(name, text string) {
		portdtest.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	write("tokens", admin+" admin name=ops\n"+runner+" agent name=runner-1 team=ci\n")
	write("team.yaml", "{kind: Team, name: ci, ranges: [default], names: [ci-*], portsPerNode: 5}")
	write("node.yaml", "{kind: Node, name: n1, address: 10.0.0.1}")
	m := portdtest.Serve(t, "--token-file", filepath.Join(dir, "tokens"))
	// run returns the output with single spaces.
	run := func(token, args string, status int) string {
		t.Helper()
		exit := portdtest.Command{Args: strings.Fields(args), Dir: dir, Env: []string{"PORTD_ADDR=" + m.Addr, "PORTD_TOKEN=" + token}}.Start(t).Wait()
		portdtest.Equal(t, "the status of "+args, exit.Code, status)
		write("printed", exit.Stdout)
		return strings.Join(strings.Fields(exit.Stdout+exit.Stderr), " ")
	}

	run(admin, "apply -f team.yaml", 0)
	run(runner, "apply -f node.yaml", 0)
	portdtest.Contains(t, run(runner, "allocate --node n1 --id job -p count=2", 0), "TEAM LABELS", "never ci -")
	portdtest.Contains(t, run(admin, "get teams", 0), "ci 1 2/100000 5 default ci-*")

	// Its own export does not take a node from its team.
	run(admin, "get nodes --json", 0)
	portdtest.Contains(t, run(admin, "apply -f printed", 0), "Unchanged node/n1")
	portdtest.Contains(t, run(admin, "get nodes", 0), "TEAM LABELS", " ci -")

	portdtest.Contains(t, run(admin, "delete team ci", 1), "conflict")
	run(admin, "free --node n1 --id job", 0)
	portdtest.Contains(t, run(admin, "history --node n1 --port 7001", 0), " runner-1 ", " freed ops ci -")
	portdtest.Contains(t, run(admin, "delete team ci", 0), "Deleted the team ci.")
	portdtest.Contains(t, run(admin, "events --kind team", 0), "team removed ci - - ops ranges default")
}
