package agents

import (
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestPortsCoolHoweverTheirLeaseEnds(t *testing.T) {
	m := serve(t)
	m.do("PUT", "/v1/ranges/default", `{"ports":"10","cooldown":"1h"}`)
	for node, end := range map[string]func(node string){
		"freed":   func(node string) { m.free(node, node) },
		"expired": m.awaitEnd,
		"synced":  func(node string) { m.sync(api.SyncRequest{Node: node, UpToSerial: 1 << 52}) },
		"deleted": func(node string) { m.delete("/v1/nodes/" + node + "?force=true") },
	} {
		request := on(node, ask(node))
		if node == "expired" {
			request.TTL = second
		}
		m.grant(request)
		end(node)

		equal(t, "the port that was "+node, m.portState(node, 10), api.PortCooling)
		equal(t, "why no pick follows", refusal(t, errorOf(m.allocate(on(node, ask("pick")))), api.ErrRangeExhausted, "default").Reason, api.ReasonCooling)
		m.grant(on(node, ask("static", static(10))))
		equal(t, "the port after a static request", m.portState(node, 10), api.PortHeld)
	}
}

func TestTheLongestCoveringCooldownHolds(t *testing.T) {
	m := serve(t)
	m.do("PUT", "/v1/ranges/default", `{"ports":"10-11","cooldown":"1s"}`)
	m.do("PUT", "/v1/ranges/slow", `{"ports":"10","cooldown":"1h"}`)
	m.grant(ask("both", api.Port{Count: 2}))
	freed := time.Now()
	m.free("n1", "both")

	awaitEqual(t, "the port of one range", api.PortFree, func() api.PortState { return m.portState("n1", 11) })
	tookAtLeast(t, "the end of the cooldown", freed, second)
	equal(t, "the port of both", m.portState("n1", 10), api.PortCooling)
	equal(t, "the status", m.node("n1").Status.Ranges["default"], api.RangeStatus{Size: 2, Cooling: 1, Free: 1})
	equal(t, "the next pick", portOf(m.grant(ask("next"))), 11)
}

func TestPicksSkipBusyPortsThroughARestart(t *testing.T) {
	m := serve(t, "--range", "default=10-11")
	m.grant(ask("taken"))
	equal(t, "a free with another serial", m.text("POST", "/v1/free", `{"node":"n1","id":"taken","serial":99,"busy":true}`), `{"freed":false}`)
	equal(t, "the free", m.text("POST", "/v1/free", `{"node":"n1","id":"taken","busy":true}`), `{"freed":true}`)
	m.Kill()
	m.Restart()

	equal(t, "the port", portdtest.Must(m.PortStatus("n1", 10))(t).State, api.PortBusy)
	equal(t, "the next pick", portOf(m.grant(ask("next"))), 11)
	refusal(t, errorOf(m.allocate(ask("last"))), api.ErrRangeExhausted)
	equal(t, "the pick of another node", portOf(m.grant(on("n2", ask("elsewhere")))), 10)
}

func TestCooldownIsPatchedLikeAnyField(t *testing.T) {
	m := serve(t)
	patch := func(body string) api.Range {
		patched := must(call[api.Range](m, "PATCH", "/v1/ranges/default", body))(t)
		patched.Version = ""
		return patched
	}
	equal(t, "set", patch(`{"cooldown":"1h"}`), api.Range{Name: "default", Ports: "7000-8000", Cooldown: forever})
	equal(t, "kept", patch(`{"ports":"10"}`), api.Range{Name: "default", Ports: "10", Cooldown: forever})
	equal(t, "removed", patch(`{"cooldown":null}`), api.Range{Name: "default", Ports: "10"})
}

func TestAMistakenCooldownCanBeTakenBack(t *testing.T) {
	m := serve(t)
	m.do("PUT", "/v1/ranges/default", `{"ports":"10","cooldown":"720h"}`)
	m.do("PUT", "/v1/ranges/other", `{"ports":"20","cooldown":"720h"}`)
	m.grant(ask("both", static(10), static(20)))
	m.delete("/v1/nodes/n1?force=true")

	shortened := time.Now()
	m.do("PATCH", "/v1/ranges/default", `{"cooldown":"1s"}`)
	awaitEqual(t, "the port whose cooldown was shortened", api.PortFree, func() api.PortState { return m.portState("n1", 10) })
	tookAtLeast(t, "the end of the cooldown", shortened, second)
	equal(t, "the port of the other range", m.portState("n1", 20), api.PortCooling)
	m.delete("/v1/ranges/other")
	equal(t, "the port whose range has gone", m.portState("n1", 20), api.PortFree)
}
