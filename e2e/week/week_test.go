package week

import (
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// All week matchmakers claim servers and players send to them. They check three promises:
//
//   - no claim is refused, in [studio.claim];
//   - no claimed server is stopped but by its own health or limits, in [match.checkEnd];
//   - no player of a running server loses its flow, in [match.play] and [studio.visit].
func TestWeek(t *testing.T) {
	portdtest.Program(t, "nft")
	if !portdtest.InOwnNetwork(t) {
		return
	}
	s := openStudio(t)
	n1, n2, n3 := s.machines[0], s.machines[1], s.machines[2]
	marathon := s.startMatchOn(n1)

	s.day("Monday: a new build", func() { shipBuild(s, marathon) })
	s.day("Tuesday: a broken build", func() { shipBrokenBuild(s) })
	s.day("Wednesday: a server hangs", func() { hangServer(s) })
	s.day("Thursday: a disk breaks", func() { breakDisk(s, n3) })
	s.day("Friday: a drain", func() { drain(s, n2) })
	s.day("Saturday: a leader and an agent die in a rollout", func() { killInRollout(s, n1) })

	marathon.finish()
	s.close()
}

func shipBuild(s *studio, marathon *match) {
	s.install("1.1", workingBuild)
	s.portd("rollout", "start", arena, "--build", "1.1", "--wait", "1m")
	s.wantSpares("1.1")

	s.awaitServer(marathon.Name, "be told that its round is the last", func(server api.Server) bool { return server.Labels["last-round"] == "true" })
	portdtest.Contains(s.t, s.portd("rollout", "status", arena), "Draining: revision 2 (build 1.1)")
}

func shipBrokenBuild(s *studio) {
	s.install("1.2", brokenBuild)
	s.portd("rollout", "start", arena, "--build", "1.2")

	// The matches use up the old servers, and the next claim has to wait.
	s.awaitSet("run out of servers", func(set api.Set) bool { return set.Status.ReadyReplicas == 0 && hasEvent(set, "NodeFailing") })
	s.awaitWaitingClaim()

	// The deadline is short only now, so that a slow machine rolls back no build that works.
	s.setProgressDeadline("1s")
	set := s.awaitSet("roll back", func(set api.Set) bool { return set.RolledBackFrom != 0 })
	s.setProgressDeadline("10m")
	portdtest.Equal(s.t, "the build after the rollback", set.Template.Build, "1.1")
	portdtest.Contains(s.t, s.portd("get", "set", arena), "RolledBack", "exited with the status 3")

	status := s.start("rollout", "status", arena, "--wait", "1m").Wait()
	portdtest.Equal(s.t, "the exit status that the release's pipeline sees", status.Code, 1)
	s.wantSpares("1.1")
}

func hangServer(s *studio) {
	hung := s.startMatch(api.ClaimRequest{})
	hung.suffer(syscall.SIGSTOP, api.ReasonHealthCheckFailed)
	overtime := s.startMatch(api.ClaimRequest{MaxDuration: api.Duration(2 * time.Second)})

	s.explain(overtime, "MaxDuration")
	s.explain(hung, "HealthCheckFailed", hung.Name+" listens on")
}

func breakDisk(s *studio, broken *machine) {
	// Its process has been loaded, and needs the disk no more.
	running := s.startMatchOn(broken)
	broken.install("1.1", garbage)

	// It takes three failures to avoid a machine, and an Error keeps its place for 30 s. With more servers they come at once.
	s.setBuffer(12)
	s.awaitSet("avoid "+broken.name, func(set api.Set) bool { return hasCondition(set, api.ConditionNodeFailing) })
	portdtest.Contains(s.t, s.portd("get", "set", arena), "servers keep failing on "+broken.name, "exec format error")
	s.setBuffer(6)
	s.wantSpares("1.1")
	s.portd("cordon", broken.name)
	running.finish()
}

func drain(s *studio, leaving *machine) {
	last := s.startMatchOn(leaving)
	s.portd("drain", leaving.name)
	s.awaitServers("leave only the match on "+leaving.name, func(servers []api.Server) bool { return len(on(leaving, servers)) == 1 })

	impatient := s.start("drain", leaving.name, "--wait", "1ms").Wait()
	portdtest.Equal(s.t, "the exit status of a drain that a match holds up", impatient.Code, 1)
	portdtest.Contains(s.t, impatient.Stderr, last.Name, last.Claim.ID)

	last.finish()
	s.portd("drain", leaving.name, "--wait", "1m")
	s.wantSpares("1.1")
}

func killInRollout(s *studio, abandoned *machine) {
	crashed := s.startMatchOn(abandoned)
	s.install("1.3", slowBuild)
	s.portd("rollout", "start", arena, "--build", "1.3")
	s.awaitServers("start the new build on "+abandoned.name, func(servers []api.Server) bool { return abandoned.runs("1.3", servers) })
	for _, m := range s.machines {
		s.portd("uncordon", m.name) // the others are back from repair
	}
	portdtest.Contains(s.t, s.portd("rollout", "status", arena), "Progressing")

	// Stopped servers run on while their agent is dead, and would lose their flows when the grace ends.
	must(s.PatchSet(s.t.Context(), arena, []byte(`{"stopGrace":"10m"}`)))(s.t)
	leader := s.leader()
	leader.Kill()
	abandoned.agent.Kill()
	crashed.suffer(syscall.SIGKILL, api.ReasonCrashed)
	s.finishLoading()

	// The other machines finish the rollout, once the dead agent is missed.
	abandoned.expireHeartbeat()
	s.portd("rollout", "status", arena, "--wait", "1m")
	s.awaitServers("give up the spares on "+abandoned.name, func(servers []api.Server) bool { return len(spares(on(abandoned, servers))) == 0 })
	s.wantSpares("1.3")

	leader.Restart()
	abandoned.startAgent()
	s.awaitServer(crashed.Name, "be removed", func(server api.Server) bool { return !server.RemovedAt.IsZero() })
	s.explain(crashed, "Crashed", "137", crashed.Name+" listens on")
	s.startMatchOn(abandoned).finish()
}
