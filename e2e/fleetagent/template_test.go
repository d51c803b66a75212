package fleetagent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// script writes a script below the agents' directory. A child writes it, as a file that this
// process had open while another test forked could not be run.
func (f *fleet) script(name, script string) string {
	f.t.Helper()
	path := filepath.Join(f.dir, name)
	portdtest.NoError(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	args := []string{"-c", `printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0"`, path, script}
	portdtest.Equal(f.t, "writing a script", portdtest.Command{Program: portdtest.Program(f.t, "sh"), Args: args}.Start(f.t).Wait(), portdtest.Exit{})
	return path
}

func TestTemplateFillsOnlyTheBlanksThatTheAgentLeaves(t *testing.T) {
	f := newFleet(t)
	const text = "a b; $(touch reached) `touch reached` {game}"
	set := gameSet(lobby, 1)
	set.Template.Build, set.Template.Image = "1.4", "example/arena:1"
	set.Template.Annotations = map[string]string{"note": text}
	set.Template.Env = map[string]string{"GAME_MODE": text, "SECRET": "s", "PATH": "/none", "PORT": "1", "PORTD_SET": "x", "LD_X": "x"}
	f.put(set)
	f.script("1.4/server", `echo "$#|$1|$2|$GAME_MODE|$SECRET|$PORTD_SET|$LD_X" > told; exec "$EXAMPLES/gameserver"`)
	f.agentOf([]string{"./{build}/server", "--image={image}", "{build}"}, "--pass-env", "GAME_*", "--pass-env", "P*,LD_*")

	wantAnswer(t, f.await(lobby, 1, api.ServerReady)...)
	portdtest.Equal(t, "what it was told", f.file("told"), "2|--image=example/arena:1|1.4|"+text+"||lobby|")
	portdtest.Fails(t, portdtest.ErrorOf(os.Stat(filepath.Join(f.dir, "reached"))), os.ErrNotExist)
}

func TestUnfilledBlankIsAnErrorThatNamesIt(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 1))
	f.agent(play + " {build}")
	s := f.await(lobby, 1, api.ServerError)[0]
	portdtest.Equal(t, "the reason", s.Reason, api.ReasonStartFailed)
	portdtest.Contains(t, s.Message, "{build}")
	portdtest.Contains(t, f.portd("logs", s.Name), "could not be started on the node n1", "{build}")
}

func rolling(build string) api.Set {
	set := gameSet(lobby, 1)
	set.Template.Build, set.Strategy = build, &api.Strategy{}
	return set
}

func TestFailingBuildDoesNotDelayTheNextOne(t *testing.T) {
	f := newFleet(t)
	f.put(rolling("broken"))
	// Even the status 0 counts, this soon after the start.
	agent := f.agent(`[ {build} = good ] || exit 0; [ -e once ] || { touch once; exit 0; }; ` + play)
	agent.WaitLog("delay=1s revision=1", "delay=2s revision=1")
	f.put(rolling("good"))
	agent.WaitLog("delay=1s revision=2")
	portdtest.Equal(t, "the build", f.await(lobby, 1, api.ServerReady)[0].Build, "good")
}

func TestExitsAfterAClaimOrAStopDelayNothing(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 2))
	agent := f.agent(play)
	f.await(lobby, 2, api.ServerReady)
	match, spare := f.claim(), f.await(lobby, 1, api.ServerReady)[0]
	say(t, match, "END")
	f.awaitGone(match)
	f.scale(0)
	f.awaitGone(spare)
	portdtest.Equal(t, "the delays", strings.Count(agent.Log(), "delaying"), 0)
}

func TestProcessThatReportsItsOwnEndDelaysTheNextStart(t *testing.T) {
	f := newFleet(t)
	f.put(portless(1))
	agent := f.agent(`'` + portdtest.Binary(t) + `' change server $PORTD_SET/$PORTD_SERVER --state Error; exit 1`)
	agent.WaitLog("delay=1s revision=1")
}
