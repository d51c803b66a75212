package fleetagent

import (
	"strconv"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestExitStatusIsReported(t *testing.T) {
	f := newFleet(t)
	reports := f.overhear()
	f.put(gameSet(lobby, 2))
	f.agent(play, "--addr", reports.addr)
	servers := f.await(lobby, 2, api.ServerReady)

	say(t, servers[0], "END")
	f.kill(servers[1])
	reports.await(servers[0], api.ServerReady, api.ServerShutdown)
	reports.await(servers[1], api.ServerReady, api.ServerUnhealthy)
	f.awaitGone(servers[0])
	f.awaitGone(servers[1])
	wantAnswer(t, f.await(lobby, 2, api.ServerReady)...)
}

func withGrace(set api.Set, grace time.Duration) api.Set {
	set.StopGrace = new(api.Duration(grace))
	return set
}

func TestLeaseIsFreedOnlyAfterTheExit(t *testing.T) {
	f := newFleet(t)
	f.put(withGrace(gameSet(lobby, 1), time.Hour))
	script := `trap 'echo TERM >> signals' TERM; echo > trapped; ` + awaitFile("saved")
	agent := f.agent(script)
	s := f.await(lobby, 1, api.ServerStarting)[0]
	f.file("trapped")
	f.scale(0)
	f.file("signals")

	// The next agent takes the stop over, and does not begin it again.
	agent.Kill()
	f.agent(script).WaitLog("stopping the server")
	portdtest.Equal(t, "it has its lease", f.hasLease(s), true)
	f.touch("saved")
	f.awaitGone(s)
	portdtest.Equal(t, "it is alive", isAlive(f.pidOf(s)), false)
	portdtest.Equal(t, "its signals", f.file("signals"), "TERM")
}

func TestProcessThatIgnoresSigtermIsKilled(t *testing.T) {
	f := newFleet(t)
	f.put(withGrace(gameSet(lobby, 1), 2*time.Second))
	f.agent(`trap '' TERM; sleep 600 & echo $! > child; exec sleep 600`)
	s := f.await(lobby, 1, api.ServerStarting)[0]
	child := must(strconv.Atoi(f.file("child")))(t)
	f.scale(0)
	f.awaitGone(s)
	awaitExit(t, f.pidOf(s))
	awaitExit(t, child)
}

func TestWhatACommandLeavesBehindEndsBeforeTheLease(t *testing.T) {
	f := newFleet(t)
	f.put(withGrace(gameSet(lobby, 1), time.Hour))
	f.agent(`(` + play + `) & echo $! > "$PORTD_SERVER.child"; wait`)
	s := f.await(lobby, 1, api.ServerReady)[0]
	child := f.number(s.Name + ".child")
	f.kill(s)
	f.awaitGone(s)
	portdtest.Equal(t, "its child is alive", isAlive(child), false)
}

func TestProcessWhoseLeaseIsGoneIsStopped(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 1))
	f.agent(play)
	f.await(lobby, 1, api.ServerReady)
	s := f.claim()
	must(f.member.Free(node, leaseOf(s)))(t)
	f.awaitGone(s)
	portdtest.Equal(t, "it is alive", isAlive(f.pidOf(s)), false)
	wantAnswer(t, f.await(lobby, 1, api.ServerReady)...)
}

func TestDrainLeavesOnlyTheMatch(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 2))
	f.agent(play)
	f.await(lobby, 2, api.ServerReady)
	match, spare := f.claim(), f.await(lobby, 1, api.ServerReady)[0]
	f.agent(play, "--node", "n2", "--range", "default="+strconv.Itoa(portdtest.ReservePort(t)))
	f.portd("drain", node)
	f.awaitGone(spare)
	moved := f.await(lobby, 1, api.ServerReady)[0]
	portdtest.Equal(t, "the node of the spare", moved.Node, "n2")
	wantAnswer(t, match, moved)
}
