package agones

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestCallsWaitForTheAgentAndArriveOnce(t *testing.T) {
	set := arenaSet(1)
	set.Template.Counters["rooms"] = api.TemplateCounter{Capacity: new(int64(5000))}
	g, agent := newFleet(t).idleGame(set)
	agent.Kill()
	for range 1000 {
		g.ok("PATCH /v1beta1/counters/rooms", `{"countDiff":1}`)
	}
	wantRefusal(t, g.call("PUT /metadata/label", `{"key":"k","value":"v"}`), 8, "1000 calls are waiting")
	for _, route := range []string{"POST /ready", "POST /reserve", "POST /allocate", "POST /health"} {
		g.ok(route, "{}")
	}
	g.awaitShown(`"state":"Allocated"`, `"rooms":{"count":"1000"`)

	// Both are killed while the calls are being delivered.
	agent = g.agent(idle)
	first := g.awaitServer("a first call", func(s api.Server) bool { return s.Sequence > 0 })
	g.member.Kill()
	g.member.Restart()
	g.awaitServer("a further call", func(s api.Server) bool { return s.Sequence > first.Sequence })
	agent.Kill()
	g.agent(idle)
	for delivered := uint64(100); delivered < 1000; delivered += 100 { // each step has its own deadline
		g.awaitServer("progress", func(s api.Server) bool { return s.Sequence >= delivered })
	}
	portdtest.Equal(t, "the count", g.awaitState(api.ServerAllocated).Counters["rooms"].Count, 1000)
	g.ok("PUT /metadata/label", `{"key":"k","value":"v"}`)
}

func TestALateReadyOrReserveUndoesNoClaim(t *testing.T) {
	g, agent := newFleet(t).idleGame(arenaSet(1))
	g.ok("POST /ready", "")
	g.awaitState(api.ServerReady)
	agent.Kill()
	g.ok("POST /reserve", `{"seconds":1}`)
	g.ok("POST /ready", "")
	g.ok("PUT /metadata/label", `{"key":"last","value":"call"}`)
	g.claim(api.ClaimRequest{ID: "match-1"})

	g.agent(idle)
	server := g.awaitServer("the last call", func(s api.Server) bool { return s.Labels["agones.dev/sdk-last"] != "" })
	portdtest.Equal(t, "the state", server.State, api.ServerAllocated)
	g.awaitShown(`"state":"Allocated"`)
	g.ok("POST /ready", "")
	g.awaitState(api.ServerReady)
}

func TestTheCallsOfALostGameOutlastItsReturn(t *testing.T) {
	set := arenaSet(1)
	set.LostAfter, set.StopGrace = api.Duration(time.Second), new(api.Duration(time.Second))
	g, agent := newFleet(t).idleGame(set)
	g.ok("POST /allocate", "")
	g.awaitState(api.ServerAllocated)
	agent.Kill()
	g.ok("PUT /metadata/annotation", `{"key":"winner","value":"ann"}`)
	g.ok("POST /shutdown", "")
	must(g.PatchNode(t.Context(), "n1", []byte(`{"heartbeatTTL":"1s"}`)))(t)
	g.awaitServer("its loss", func(s api.Server) bool { return s.Reason == api.ReasonNodeLost && !s.RemovedAt.IsZero() })
	must(g.PatchNode(t.Context(), "n1", []byte(`{"heartbeatTTL":"5m"}`)))(t)

	g.agent(idle)
	server := g.awaitServer("its own end", func(s api.Server) bool { return s.Reason == api.ReasonRequested })
	portdtest.Equal(t, "the annotations", server.Annotations, map[string]string{"agones.dev/sdk-winner": "ann"})
}

func TestTheLastCallsOfAGameThatHasEndedArrive(t *testing.T) {
	g, agent := newFleet(t).idleGame(arenaSet(1))
	agent.Kill()
	g.ok("PUT /metadata/annotation", `{"key":"winner","value":"ann"}`)
	g.ok("POST /shutdown", "")
	portdtest.NoError(t, syscall.Kill(g.pid, syscall.SIGKILL))

	g.agent(idle)
	server := g.awaitServer("its removal", func(s api.Server) bool { return !s.RemovedAt.IsZero() })
	portdtest.Equal(t, "the end", fmt.Sprint(server.Reason, " ", server.Annotations), "Requested map[agones.dev/sdk-winner:ann]")
}

func TestAGameThatStopsItsPingsIsUnhealthy(t *testing.T) {
	set := arenaSet(1)
	set.Template.Health = &api.Health{InitialDelaySeconds: new(4), PeriodSeconds: 1, FailureThreshold: 5}
	g, _ := newFleet(t).idleGame(set)
	var lastPing time.Time
	for first := time.Now(); time.Since(first) < 10*time.Second; time.Sleep(100 * time.Millisecond) {
		lastPing = time.Now()
		g.ok("POST /health", "{}")
	}
	portdtest.Equal(t, "the state of a game that pings", g.server().State, api.ServerStarting)

	server := g.awaitServer("an end", func(s api.Server) bool { return s.State.Ended() })
	portdtest.Equal(t, "the end", fmt.Sprint(server.Reason, ": ", server.Message), "HealthCheckFailed: it has sent no health ping for 5s")
	if waited := time.Since(lastPing); waited < 5*time.Second {
		t.Errorf("the server ended %v after its last ping", waited)
	}
}
