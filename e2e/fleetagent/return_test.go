package fleetagent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// While most of a set's nodes are silent, their Ready servers stay, and a heartbeat makes them claimable again.
func TestWaitingClaimGetsNoServerThatDiedWhileItsAgentWasAway(t *testing.T) {
	for name, losesState := range map[string]bool{"with its state": false, "without its state": true} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			dead := f.silenceNodesWithDeadServers()
			if losesState {
				portdtest.NoError(t, os.RemoveAll(filepath.Join(f.dir, "portd-agent", node)))
			}
			claim := f.start("claim", lobby, "--wait", "1m")
			f.agent(exitOnCue, "--capacity", "9")
			claimed := claim.Wait().Stdout
			portdtest.Contains(t, claimed, " Allocated ")
			for _, s := range dead {
				portdtest.Equal(t, "a dead server was claimed", strings.Contains(claimed, s.Name), false)
				portdtest.Equal(t, "the reason", f.ended(s).Reason, api.ReasonCrashed)
			}
		})
	}
}

// silenceNodesWithDeadServers returns two servers that portd takes for Ready. One has left an exit status.
func (f *fleet) silenceNodesWithDeadServers() (dead []api.Server) {
	first := f.agent(noteSupervisor+exitOnCue, "--capacity", "2")
	second := f.agent(exitOnCue, "--node", "n2", "--capacity", "1")
	f.put(portless(3))
	dead = slices.DeleteFunc(f.await(lobby, 3, api.ServerReady), func(s api.Server) bool { return s.Node != node })
	for _, s := range dead {
		first.WaitLog(`the server is Ready" server=` + s.Name)
	}
	first.Kill()
	second.Kill()
	// The nodes lapse together, as a change of the TTL starts its time again. A third of it may pass between the two.
	for _, name := range []string{node, "n2"} {
		must(f.PatchNode(f.t.Context(), name, []byte(`{"heartbeatTTL":"12s"}`)))(f.t)
	}
	f.exitWith(dead[0], 3)
	awaitExit(f.t, f.number(dead[0].Name+".supervisor"))
	portdtest.NoError(f.t, syscall.Kill(f.number(dead[1].Name+".supervisor"), syscall.SIGKILL))
	awaitExit(f.t, f.pidOf(dead[1]))
	f.awaitCondition(api.ConditionNodesSilent)
	return dead
}
