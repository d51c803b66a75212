package agents

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
)

// placeEach makes placements one at a time, and returns their nodes.
func (m member) placeEach(prefix string, count int, body string) (nodes []string) {
	m.t.Helper()
	for i := range count {
		nodes = append(nodes, m.place(numbered(prefix, i), body).Node)
	}
	return nodes
}

func TestAPlacementIsALeaseOnAChosenNode(t *testing.T) {
	m := serve(t)
	m.patchNode("n1", `{"address":"10.0.0.1","labels":{"zone":"a"}}`)
	const request = `{"ports":[{"name":"dns","protocol":"tcpudp"},{"portPolicy":"passthrough"}],"labels":{"app":"x"},
		"nodeSelector":{"zone":"a"},"scheduling":"distributed"}`
	placement := m.place("Game", request)
	lease := m.leases("id=placement/game")[0]
	equal(t, "the placement", placement, api.Placement{
		Name: "game", State: api.Bound, Node: "n1", Address: "10.0.0.1", Ports: lease.Ports, Labels: lease.Labels,
		NodeSelector: api.Labels{"zone": "a"}, Scheduling: api.Distributed, Serial: lease.Serial, UID: placement.UID, Version: placement.Version,
	})
	equal(t, "the repeat", m.place("game", request), placement)
	equal(t, "what GET gave, put back", m.place("game", m.text("GET", "/v1/placements/game", "")), placement)
	equal(t, "an empty patch", must(call[api.Placement](m, "PATCH", "/v1/placements/game", `{}`))(t), placement)
	refusal(t, errorOf(m.tryPlace("game", onePort)), api.ErrIDConflict)
	refusal(t, m.try("PATCH", "/v1/placements/game", `{"labels":null}`), api.ErrIDConflict)
	equal(t, "the list", m.placements(), []api.Placement{placement})

	equal(t, "the delete", m.delete("/v1/placements/game"), true)
	equal(t, "the leases", m.leases(""), nil)
	equal(t, "its repeat", m.delete("/v1/placements/game"), false)
	refusal(t, m.try("GET", "/v1/placements/game", ""), api.ErrNotFound)
}

func TestPackedTakesTheFullestNodeAndDistributedTheEmptiest(t *testing.T) {
	m := serve(t, "--range", "default=10-12")
	m.addNodes("a", "b", "c", "d")
	m.grant(on("c", ask("first")))
	equal(t, "Packed", m.placeEach("packed", 4, onePort), []string{"c", "c", "a", "a"})
	equal(t, "Distributed", m.placeEach("spread", 7, distributed), []string{"b", "d", "b", "d", "a", "b", "d"})
}

func TestNoNodeFitsCountsTheNodesByReason(t *testing.T) {
	m := serve(t)
	for node, obstacle := range map[string]string{
		"unready": `"ready":false`, "cordoned": `"cordoned":true`, "also-cordoned": `"cordoned":true`,
		"draining": `"draining":true`, "small": `"capacity":1`, "reserved": `"reserved":"7000-8000"`,
	} {
		m.patchNode(node, `{"labels":{"zone":"a","disk":"ssd"},`+obstacle+`}`)
	}
	m.patchNode("elsewhere", `{"labels":{"zone":"b"}}`)
	const selective = `{"ports":[{}],"nodeSelector":{"zone":"a"}}`
	equal(t, "the one candidate", m.place("first", selective).Node, "small")
	refusal(t, errorOf(m.tryPlace("second", selective)), api.ErrNoNodeFits,
		"1 not ready", "2 cordoned", "1 draining", "1 at capacity", "1 without the ports free", "1 not matching the nodeSelector")
}

func TestAllPortsOfAPlacementAreOnOneNode(t *testing.T) {
	m := serve(t, "--range", "default=10-20")
	m.addNodes("a", "b")
	const threePorts = `{"ports":[{},{},{}]}`
	equal(t, "the nodes", m.placeEach("p", 6, threePorts), []string{"a", "a", "a", "b", "b", "b"})
	refusal(t, errorOf(m.tryPlace("seventh", threePorts)), api.ErrNoNodeFits)
}

func TestAPlacementEndsWithItsLease(t *testing.T) {
	m := serve(t)
	m.addNodes("n1")
	freed := m.place("freed", onePort)
	m.free("n1", "placement/freed")
	refusal(t, m.try("GET", "/v1/placements/freed", ""), api.ErrNotFound)

	asked := time.Now()
	equal(t, "the countdown", m.place("brief", `{"ports":[{}],"ttl":"1s"}`).ExpiresIn, second)
	m.place("pending", `{"ports":[{}],"ttl":"1s","nodeSelector":{"zone":"none"},"overflow":true}`)
	m.awaitEnd("placement/brief")
	tookAtLeast(t, "the expiry", asked, second)
	m.awaitEnd("placement/pending")
	equal(t, "the placements", m.placements(), nil)
	equal(t, "the virtual nodes", m.virtualLoads(), nil)

	if again := m.place("freed", distributed); again.Serial <= freed.Serial {
		t.Errorf("the name came back with the serial %d, after %d", again.Serial, freed.Serial)
	}
}

func TestARepeatRenewsAPlacement(t *testing.T) {
	m := serve(t)
	m.addNodes("n1")
	const timed, ttl = `{"ports":[{}],"ttl":"1m"}`, api.Duration(time.Minute)
	m.placeEach("p", 2, timed)
	awaitEqual(t, "whether time has passed", true, func() bool { return m.placements()[1].ExpiresIn < ttl-second/4 })
	m.place("p00", timed)
	if placements := m.placements(); placements[0].ExpiresIn <= placements[1].ExpiresIn {
		t.Errorf("the older placement was not renewed: %+v", placements)
	}
}

func TestAgonesAllocator(t *testing.T) {
	m := serve(t, "--range", "default=10-20")
	restartChangesNothing := func() {
		t.Helper()
		placements, leases := m.placements(), m.leases("")
		m.Kill()
		m.Restart()
		// Only a new scheduler, which has listed every shard, can refuse this.
		refusal(t, errorOf(m.tryPlace("too-large", `{"ports":[{"count":12}],"overflow":true}`)), api.ErrNoNodeFits)
		equal(t, "the placements after a restart", m.placements(), placements)
		equal(t, "the leases after a restart", m.leases(""), leases)
	}

	m.addNodes("n1", "n2")
	equal(t, "the nodes of 22", m.placeEach("p", 22, onePort), slices.Concat(slices.Repeat([]string{"n1"}, 11), slices.Repeat([]string{"n2"}, 11)))
	taken := map[string]bool{}
	for _, p := range m.placements() {
		if port := p.Ports[0].HostPort; p.State == api.Bound && 10 <= port && port <= 20 {
			taken[fmt.Sprint(p.Node, port)] = true
		}
	}
	equal(t, "the ports that are bound", len(taken), 22)
	refusal(t, errorOf(m.tryPlace("extra", onePort)), api.ErrNoNodeFits)

	// So that the pending port is not the one that an empty node would pick anyway.
	m.place("filler", overflowing)
	pending := m.place("extra", overflowing)
	m.delete("/v1/placements/filler")
	equal(t, "the 23rd", []string{string(pending.State), pending.Node}, []string{"Pending", ""})
	equal(t, "the virtual nodes", m.virtualLoads(), []int{1})
	restartChangesNothing()

	m.addNodes("n3")
	moved := m.awaitBound("extra")
	equal(t, "its node", moved.Node, "n3")
	equal(t, "its ports", moved.Ports, pending.Ports)
	m.awaitVirtualLoads()

	m.patchNode("n3", `{"cordoned":true}`)
	restartChangesNothing()
	refusal(t, errorOf(m.tryPlace("late", onePort)), api.ErrNoNodeFits, "1 cordoned")
	equal(t, "what the cordoned node has", idsOf(m.leases("node=n3")), []string{"placement/extra"})

	leaving := m.place("p15", onePort)
	m.delete("/v1/placements/p15")
	late := m.place("late", onePort)
	equal(t, "the place that was made", []any{late.Node, late.Ports}, []any{leaving.Node, leaving.Ports})
	restartChangesNothing()
}
