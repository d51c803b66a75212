package fleetagent

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// noteSupervisor is a script that notes the process id of its supervisor.
const noteSupervisor = `echo $PPID > "$PORTD_SERVER.supervisor"; `

func (f *fleet) number(file string) int { return must(strconv.Atoi(f.file(file)))(f.t) }

// watched returns the id that a script has noted, and ends that process with the test, should it live on.
func (f *fleet) watched(file string) int {
	pid := f.number(file)
	process := must(os.FindProcess(pid))(f.t)
	f.t.Cleanup(func() { _ = process.Kill() })
	return pid
}

// removeState tries again if the agent or a supervisor adds a file meanwhile.
func (f *fleet) removeState() {
	portdtest.Eventually(f.t, func() error { return os.RemoveAll(filepath.Join(f.dir, "portd-agent")) })
}

func TestStoppingProcessIsKilledOnceItsLeaseHasGone(t *testing.T) {
	f := newFleet(t)
	f.put(withGrace(gameSet(lobby, 1), time.Hour))
	agent := f.agent(`trap '' TERM; echo > trapped; exec sleep 600`)
	s := f.await(lobby, 1, api.ServerStarting)[0]
	f.file("trapped")
	f.scale(0)
	agent.WaitLog("stopping the server")
	must(f.member.Free(node, leaseOf(s)))(t)
	awaitExit(t, f.pidOf(s))
	f.awaitGone(s)
}

func TestProcessEndsThoughTheStateDirectoryWasRemoved(t *testing.T) {
	for name, restart := range map[string]bool{"under its agent": false, "between two agents": true} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.put(withGrace(gameSet(lobby, 1), time.Hour))
			agent := f.agent(play)
			agent.WaitLog("the server is Ready")
			s := f.await(lobby, 1, api.ServerReady)[0]
			pid := f.watched(s.Name + ".pid")
			f.removeState()
			if restart {
				agent.Kill()
			}
			f.scale(0)
			if restart {
				f.agent(play)
			}
			f.awaitGone(s)
			portdtest.Equal(t, "it is alive", isAlive(pid), false)
			f.scale(1)
			wantAnswer(t, f.await(lobby, 1, api.ServerReady)...)
		})
	}
}

// hidingPlaces start a process in the background, each in a way that a simpler search would miss.
var hidingPlaces = map[string]string{
	"a child":                          `sleep 600 &`,
	"an orphan in a session":           `setsid sleep 600 &`,
	"an orphan without an environment": `setsid env -i sleep 600 &`,
	"a child with another limit":       `prlimit --locks=unlimited: sleep 600 &`,
}

func TestWholeTreeEndsBeforeTheLeaseWhenItsSupervisorIsKilled(t *testing.T) {
	for name, script := range hidingPlaces {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			portdtest.Program(t, "setsid")
			portdtest.Program(t, "prlimit")
			f.put(withGrace(gameSet(lobby, 2), time.Hour))
			script := noteSupervisor + script + ` echo $! > "$PORTD_SERVER.child"; ` + play
			agent := f.agent(script)
			servers := f.await(lobby, 2, api.ServerReady)
			children := []int{f.watched(servers[0].Name + ".child"), f.watched(servers[1].Name + ".child")}

			portdtest.NoError(t, syscall.Kill(f.number(servers[0].Name+".supervisor"), syscall.SIGKILL))
			f.awaitGone(servers[0])
			portdtest.Equal(t, "which are alive", []bool{isAlive(children[0]), isAlive(children[1])}, []bool{false, true})

			agent.Kill()
			portdtest.NoError(t, syscall.Kill(f.number(servers[1].Name+".supervisor"), syscall.SIGKILL))
			f.agent(script)
			f.awaitGone(servers[1])
			portdtest.Equal(t, "it is alive after the next agent", isAlive(children[1]), false)
		})
	}
}

func TestStopReachesAProcessInAnotherSession(t *testing.T) {
	f := newFleet(t)
	f.put(withGrace(gameSet(lobby, 1), time.Hour))
	f.agent(`(` + portdtest.Program(t, "setsid") + ` sh -c 'echo $$ > daemon; exec sleep 600' &); ` + play)
	s := f.await(lobby, 1, api.ServerReady)[0]
	daemon := f.watched("daemon")
	f.scale(0)
	f.awaitGone(s)
	portdtest.Equal(t, "it is alive", isAlive(daemon), false)
}

func TestAgentTakesOverFromTheReleasedOne(t *testing.T) {
	f := newFleet(t)
	f.put(withGrace(gameSet(lobby, 3), time.Hour))
	f.program = portdtest.Released(t)
	released := f.agent(play)
	f.program = ""
	f.await(lobby, 3, api.ServerReady)
	f.backUp()
	match, rest := f.claim(), f.await(lobby, 2, api.ServerReady)
	awaitRecord(released, match)
	released.Stop()
	pid := f.pidOf(match)

	// Only the released agent's record tells of the claim.
	f.restore()
	f.agent(play)
	f.awaitSync()
	portdtest.Equal(t, "the state of the match", f.stateOf(match), api.ServerAllocated)
	wantAnswer(t, match, rest[0], rest[1])
	say(t, rest[0], "END")
	ended := f.ended(rest[0])
	portdtest.Equal(t, "the end", end{ended.Reason, ended.ExitCode, ""}, end{api.ReasonExited, new(0), ""})
	portdtest.Contains(t, f.portd("logs", match.Name), match.Name+" listens on")
	f.scale(0)
	f.awaitGone(rest[1])
	portdtest.Equal(t, "the spare is alive", isAlive(f.pidOf(rest[1])), false)
	portdtest.Equal(t, "the process of the match", f.pidOf(match), pid)
	wantAnswer(t, match)
}

// As under sudo or "su -", the game has neither the variable nor the limit, and its parent dies with the supervisor.
func TestProcessThatHasLostItsMarkEndsWhenItsSupervisorIsKilled(t *testing.T) {
	f := newFleet(t)
	f.put(withGrace(gameSet(lobby, 1), time.Hour))
	f.agent(noteSupervisor + portdtest.Program(t, "prlimit") + ` --locks=unlimited: env -i sh -c 'echo $$ > game; exec sleep 600'; exit $?`)
	s := f.await(lobby, 1, api.ServerStarting)[0]
	game := f.watched("game")
	portdtest.Eventually(t, func() error {
		if roster := f.file(filepath.Join("portd-agent", node, lobby, "servers", s.Name, "roster")); !strings.Contains(roster, fmt.Sprintf(" %d ", game)) {
			return fmt.Errorf("%d is not in %q", game, roster)
		}
		return nil
	})
	portdtest.NoError(t, syscall.Kill(f.number(s.Name+".supervisor"), syscall.SIGKILL))
	f.awaitGone(s)
	portdtest.Equal(t, "it is alive", isAlive(game), false)
}
