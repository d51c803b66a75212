package fleetagent

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// oftenHeard is for an agent without servers, which learns of a restore only at its next heartbeat.
const oftenHeard = "--heartbeat-ttl=9s"

func (f *fleet) tryClaim() (api.Server, error) {
	return f.Claim(f.t.Context(), api.ClaimRequest{Sets: []string{lobby}})
}

func (f *fleet) awaitSync() {
	f.t.Helper()
	f.awaitNode("synced", func(n api.Node) bool { return !n.Status.NeedsSync })
}

func TestMatchOutlivesARestoreWithALateAgent(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 3))
	agent := f.agent(play)
	f.await(lobby, 3, api.ServerReady)
	f.backUp()
	match, rest := f.claim(), f.await(lobby, 2, api.ServerReady)
	awaitRecord(agent, match)
	agent.Kill()
	say(t, rest[0], "END")
	awaitExit(t, f.pidOf(rest[0]))

	f.restore()
	portdtest.Fails(t, portdtest.ErrorOf(f.tryClaim()), api.ErrNoServerReady)
	must(f.PatchNode(t.Context(), node, []byte(`{"heartbeatTTL":"1s"}`)))(t)
	f.awaitNode("lapsed", func(n api.Node) bool { return !n.Status.Ready })

	f.agent(awaitFile("never"))
	var next api.Server
	portdtest.Eventually(t, func() (err error) {
		next, err = f.tryClaim()
		return err
	})
	portdtest.Equal(t, "the next claim", next.Name, rest[1].Name)
	portdtest.Equal(t, "the state of the match", f.stateOf(match), api.ServerAllocated)
	wantAnswer(t, match, next)
}

func TestSyncRestoresTheMatchesOfANeighbourThatIsDown(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 1))
	neighbour := f.agent(play)
	f.agent(play, "--set", "arena", oftenHeard)
	f.await(lobby, 1, api.ServerReady)
	f.backUp()
	match := f.claim()
	awaitRecord(neighbour, match)
	neighbour.Kill()

	f.restore()
	f.awaitSync()
	portdtest.Equal(t, "the state of the match", f.stateOf(match), api.ServerAllocated)
}

// Otherwise the agent would notice only when it next missed a lease, and have that one adopted again.
func TestAnAgentNoticesARestoreThatChangedNothingForIt(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 1))
	agent := f.agent(play, oftenHeard)
	f.await(lobby, 1, api.ServerReady)
	match := f.claim()
	awaitRecord(agent, match)
	f.backUp()
	agent.Freeze()
	f.restore()
	f.portd("cluster", "resume")
	agent.Signal(syscall.SIGCONT)

	id := must(f.Cluster(t.Context()))(t).ID
	portdtest.Eventually(t, func() error {
		if known, _ := os.ReadFile(filepath.Join(f.serverDirs()[0], "../../cluster")); string(known) != id {
			return fmt.Errorf("the agent knows the cluster %s, and not %s", known, id)
		}
		return nil
	})
	must(f.Free(t.Context(), api.FreeRequest{Node: node, ID: leaseOf(match)}))(t)
	awaitExit(t, f.pidOf(match))
}

func TestFailedWriteOfAClaimIsRetried(t *testing.T) {
	for _, mended := range []bool{true, false} {
		t.Run(fmt.Sprint("mended=", mended), func(t *testing.T) {
			f := newFleet(t)
			f.put(gameSet(lobby, 1))
			agent := f.agent(play)
			agent.WaitLog("the server is Ready")
			f.backUp()
			// No file can replace a directory, whoever tries.
			record := filepath.Join(f.serverDirs()[0], "record.json")
			portdtest.NoError(t, os.Rename(record, record+".old"))
			portdtest.NoError(t, os.Mkdir(record, 0o700))
			match := f.claim()
			agent.WaitLog("cannot record a server's state")

			f.member.Kill()
			if mended {
				portdtest.NoError(t, os.Remove(record))
				awaitRecord(agent, match)
				agent.Kill()
			}
			f.restore()
			if mended {
				f.agent(play)
			}
			f.awaitSync()
			portdtest.Equal(t, "the state of the match", f.stateOf(match), api.ServerAllocated)
		})
	}
}

func TestPortsOfOtherProgramsAreNotPickedAfterTheSync(t *testing.T) {
	f := newFleet(t)
	f.agent(play, oftenHeard)
	f.backUp()
	script := `echo $PORT > port; PORTD_SERVER=run ` + play
	run := f.start("run", "--node", node, "--ttl", "12s", "--port", "game/udp", "--", portdtest.Program(t, "sh"), "-c", script)
	port := must(strconv.Atoi(f.file("port")))(t)
	run.WaitLog("listens on")
	stranger := f.ports[len(f.ports)-1]
	defer must(net.Listen("tcp", portdtest.Loopback(stranger)))(t).Close()

	run.Freeze()
	f.restore()
	f.awaitSync()
	for i := range len(f.ports) - 2 {
		if got := must(f.member.Allocate(node, strconv.Itoa(i), api.Port{}))(t).Ports[0].HostPort; got == port || got == stranger {
			t.Errorf("the port %d is bound, and was picked", got)
		}
	}
	portdtest.Fails(t, portdtest.ErrorOf(f.member.Allocate(node, "last", api.Port{})), api.ErrRangeExhausted)

	run.Signal(syscall.SIGCONT)
	run.WaitLog("adopted")
	portdtest.Equal(t, "the port of run", must(f.Port(t.Context(), node, port))(t).State, api.PortHeld)
	portdtest.Equal(t, "the leases", len(must(f.member.Leases(""))(t)), len(f.ports)-1)
}

func TestMatchTakesItsPortFromARestoredLease(t *testing.T) {
	f := newFleet(t)
	f.put(gameSet(lobby, 0))
	agent := f.agent(play, "--range", "default="+strconv.Itoa(f.ports[0]))
	must(f.member.Allocate(node, "earlier", api.Port{Protocol: api.UDP}))(t)
	f.backUp()
	must(f.member.Free(node, "earlier"))(t)
	f.scale(1)
	f.await(lobby, 1, api.ServerReady)
	match := f.claim()
	awaitRecord(agent, match)

	f.restore()
	f.awaitSync()
	portdtest.Equal(t, "the match has its lease", f.hasLease(match), true)
	wantAnswer(t, match)
}
