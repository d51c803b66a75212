package week

import (
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// pollInterval is long enough to leave the CPU to portd.
const pollInterval = 100 * time.Millisecond

// await waits until something holds. If it never does, or a check fails meanwhile, it shows the set and its servers.
func (s *studio) await(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(portdtest.Patience); !holds(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) || s.t.Failed() {
			s.t.Fatalf("gave up waiting until %s:\n%s\n%s", what, s.portd("get", "set", arena), s.portd("get", "servers"))
		}
	}
}

func (s *studio) awaitSet(to string, holds func(api.Set) bool) (set api.Set) {
	s.t.Helper()
	s.await("the set would "+to, func() bool {
		set = must(s.Set(s.t.Context(), arena))(s.t)
		return holds(set)
	})
	return set
}

func (s *studio) awaitServers(to string, holds func([]api.Server) bool) (servers []api.Server) {
	s.t.Helper()
	s.await("the set would "+to, func() bool {
		servers = must(s.ServerPage(s.t.Context(), arena, api.ServerFilter{}, api.Page{}))(s.t).Items
		return holds(servers)
	})
	return servers
}

func (s *studio) awaitServer(name, to string, holds func(api.Server) bool) {
	s.t.Helper()
	s.await(name+" would "+to, func() bool { return holds(must(s.Server(s.t.Context(), arena, name))(s.t)) })
}

// wantSpares waits until some servers are Ready, and checks that they have one build.
func (s *studio) wantSpares(build string) {
	s.t.Helper()
	const enough = 2
	for _, spare := range spares(s.awaitServers("have spares", func(servers []api.Server) bool { return len(spares(servers)) >= enough })) {
		portdtest.Equal(s.t, "the build of "+spare.Name, spare.Build, build)
	}
}

func (s *studio) awaitWaitingClaim() {
	s.t.Helper()
	s.await("a claim waits", func() bool { return must(s.leader().Metrics())(s.t)["portd_claim_waiters"] > 0 })
}

func spares(servers []api.Server) []api.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s api.Server) bool { return s.State != api.ServerReady })
}

func on(m *machine, servers []api.Server) []api.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s api.Server) bool { return s.Node != m.name })
}

func hasCondition(set api.Set, reason api.ConditionReason) bool {
	return slices.ContainsFunc(set.Status.Conditions, func(c api.Condition) bool { return c.Reason == reason })
}

func hasEvent(set api.Set, reason string) bool {
	return slices.ContainsFunc(set.Events, func(e api.Event) bool { return e.Reason == reason })
}
