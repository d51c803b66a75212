package commands

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/portd/portd/internal/portdtest"
)

// Each script has a cluster of its own at $PORTD_ADDR. Nothing listens at
// $CLOSED, and the range "bindable" has the free ports $P1 and $P2.
func TestScripts(t *testing.T) {
	t.Parallel()
	portdtest.Program(t, "sh")
	portdtest.Program(t, "curl")
	portdtest.Program(t, "python3")
	for _, script := range portdtest.Must(filepath.Glob("testdata/*.txtar"))(t) {
		t.Run(filepath.Base(script), func(t *testing.T) {
			t.Parallel()
			port, closed := portdtest.ReservePort(t), portdtest.ReservePort(t)
			p1, p2 := strconv.Itoa(port), strconv.Itoa(port+1)
			member := portdtest.Serve(t, "--name", "a", "--range", "bindable="+p1+"-"+p2)
			variables := []string{
				"PATH=" + filepath.Dir(portdtest.Binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH"),
				"PORTD_ADDR=" + member.Addr, "CLOSED=" + portdtest.Loopback(closed), "P1=" + p1, "P2=" + p2,
				"HOST=" + strings.ToLower(portdtest.Must(os.Hostname())(t)), "GORACE=atexit_sleep_ms=0",
			}
			testscript.Run(t, testscript.Params{
				Files: []string{script},
				Setup: func(env *testscript.Env) error {
					env.Vars = append(env.Vars, variables...)
					return nil
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": status, "complete": complete},
			})
		})
	}
}

// status N COMMAND... runs a command that must exit with N.
func status(ts *testscript.TestScript, _ bool, args []string) {
	got, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exited with %d, want %s", got, args[0])
	}
}

// complete WORD... runs the completion of a command line, which must offer something.
// A completion that has had no answer in two seconds offers nothing, so it is asked again.
func complete(ts *testscript.TestScript, _ bool, words []string) {
	for end := time.Now().Add(portdtest.Patience); time.Now().Before(end); {
		ts.Check(ts.Exec("portd", append([]string{"__complete"}, words...)...))
		if !strings.HasPrefix(ts.ReadFile("stdout"), ":") {
			return
		}
	}
	ts.Fatalf("nothing is offered")
}
