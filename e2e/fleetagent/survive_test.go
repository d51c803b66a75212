package fleetagent

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestProcessesOutliveAnOutageOfPortd(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 2))
	agent := f.agent(play)
	f.await(lobby, 2, api.ServerReady)
	match, spare := f.claim(), f.await(lobby, 1, api.ServerReady)[0]

	f.member.Kill()
	agent.WaitLog("will try again")
	wantAnswer(t, match, spare)
	say(t, spare, "END")
	f.member.Restart()
	f.awaitGone(spare)
	wantAnswer(t, match, f.await(lobby, 1, api.ServerReady)[0])
	portdtest.Equal(t, "the state of the match", f.stateOf(match), api.ServerAllocated)
}

func TestNextAgentTakesProcessesOver(t *testing.T) {
	for name, end := range map[string]func(*portdtest.Process){"kill -9": (*portdtest.Process).Kill, "SIGTERM": (*portdtest.Process).Stop} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.put(gameSet(lobby, 5))
			first := f.agent(play)
			s := f.await(lobby, 5, api.ServerReady)
			end(first)
			wantAnswer(t, s...)
			say(t, s[0], "END")
			f.kill(s[1])

			reports := f.overhear()
			f.agent(play, "--addr", reports.addr)
			reports.await(s[0], api.ServerShutdown)
			reports.await(s[1], api.ServerUnhealthy)
			say(t, s[2], "END")
			f.kill(s[3])
			reports.await(s[2], api.ServerShutdown)
			reports.await(s[3], api.ServerUnhealthy)

			pid := f.pidOf(s[4])
			wantAnswer(t, s[4])
			reports.await(s[4])
			f.portd("scale", lobby, "0", "--wait", "1m")
			portdtest.Equal(t, "the last one is alive", isAlive(pid), false)
		})
	}
}

func TestNextAgentReportsReady(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 1))
	first := f.agent(awaitFile("loaded") + play)
	s := f.await(lobby, 1, api.ServerStarting)[0]
	pid := f.pidOf(s)
	first.Kill()
	f.agent(play)
	f.touch("loaded")
	portdtest.Equal(t, "the Ready one", f.await(lobby, 1, api.ServerReady)[0].Name, s.Name)
	portdtest.Equal(t, "its process", f.pidOf(s), pid)
}

func TestMissingProcessesAreUnhealthy(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 2))
	first := f.agent(`echo $PPID > "$PORTD_SERVER.supervisor"; ` + play)
	servers := f.await(lobby, 2, api.ServerReady)
	f.claim()
	first.Kill()
	// As after a power cut, no exit status is left. One has lost its directory too.
	for _, s := range servers {
		portdtest.NoError(t, syscall.Kill(must(strconv.Atoi(f.file(s.Name+".supervisor")))(t), syscall.SIGKILL))
		awaitExit(t, f.pidOf(s))
	}
	portdtest.NoError(t, os.RemoveAll(f.serverDirs()[0]))

	reports := f.overhear()
	f.agent(play, "--addr", reports.addr)
	for _, s := range servers {
		reports.await(s, api.ServerUnhealthy)
		f.awaitGone(s)
	}
}

func TestNextAgentStopsWhatHasLostItsLease(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 1))
	first := f.agent(play)
	s := f.await(lobby, 1, api.ServerReady)[0]
	first.Kill()
	must(f.member.Free(node, leaseOf(s)))(t)
	f.agent(play)
	f.awaitGone(s)
	portdtest.Equal(t, "it is alive", isAlive(f.pidOf(s)), false)
}

// awaitRecord waits until an agent has seen that a server is Allocated.
func awaitRecord(agent *portdtest.Process, s api.Server) {
	agent.WaitLog(`is Allocated" server=` + s.Name)
}

func (f *fleet) backUp() { f.portd("snapshot", "save", "backup") }

// restore replaces the cluster with one from the last backUp.
func (f *fleet) restore() {
	f.member.Kill()
	f.member.DataDir = filepath.Join(f.t.TempDir(), "restored")
	f.portd("snapshot", "restore", "backup", "--data-dir", f.member.DataDir)
	f.member.Restart()
}

func TestRestoredClusterIsToldWhatRuns(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet("arena", 0))
	f.put(gameSet(lobby, 2))
	agent, neighbour := f.agent(play), f.agent(play, "--set", "arena")
	f.await(lobby, 2, api.ServerReady)
	f.backUp()

	// Since the backup: one is claimed, one has ended, and a new one has the port of that.
	match, ended := f.claim(), f.await(lobby, 1, api.ServerReady)[0]
	f.scale(1)
	f.awaitGone(ended)
	must(f.PatchNode(t.Context(), node, []byte(`{"ranges":{"default":"`+strconv.Itoa(ended.Ports[0].HostPort)+`"}}`)))(t)
	must(f.ScaleSet(t.Context(), "arena", 1))(t)
	newer := f.await("arena", 1, api.ServerReady)[0]
	awaitRecord(agent, match)
	neighbour.Kill()

	f.restore()
	f.awaitNode("synced", func(n api.Node) bool { return !n.Status.NeedsSync })
	portdtest.Equal(t, "the state of the match", f.stateOf(match), api.ServerAllocated)
	portdtest.Equal(t, "the holder of the port", must(f.Port(t.Context(), node, ended.Ports[0].HostPort))(t).Holders[0].Holder, leaseOf(newer))
	f.awaitGone(ended)
	f.agent(play, "--set", "arena")
	wantAnswer(t, match, newer, f.await(lobby, 1, api.ServerReady)[0])

	say(t, newer, "END")
	f.awaitGone(newer)
}

func TestAgentDoesNotVouchForSetsThatItCannotSee(t *testing.T) {
	f := newFleet(t)
	must(f.PutNode(t.Context(), api.Node{Name: node, Sets: map[string]bool{"elsewhere": true}}))(t)
	f.put(gameSet(lobby, 0))
	agent := f.agent(play)
	f.backUp()
	f.scale(1)
	s := f.await(lobby, 1, api.ServerReady)[0]

	f.restore()
	agent.WaitLog("portd cluster resume")
	portdtest.Equal(t, "it has its lease", f.hasLease(s), true)
	portdtest.Equal(t, "needsSync", must(f.Node(t.Context(), node))(t).Status.NeedsSync, true)
	wantAnswer(t, s)
}

func TestMatchOutlivesAClusterThatLostEverything(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 2))
	agent := f.agent(play)
	f.await(lobby, 2, api.ServerReady)
	match, spare := f.claim(), f.await(lobby, 1, api.ServerReady)[0]
	awaitRecord(agent, match)

	f.member.Kill()
	f.member.DataDir = t.TempDir()
	f.member.Restart()
	f.awaitGone(spare)
	portdtest.Equal(t, "the match has its lease", f.hasLease(match), true)
	wantAnswer(t, match)
	portdtest.Equal(t, "the stops", strings.Count(agent.Log(), "stopping the server"), 1)
}
