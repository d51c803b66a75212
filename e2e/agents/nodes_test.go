package agents

import (
	"fmt"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const fullNode = `{"address":"10.0.0.1","labels":{"zone":"a","gpu":"yes"},"ready":false,"cordoned":true,"draining":true,
	"excludeFromBalancers":true,"sets":{"Lobby":true},"capacity":0,"reserved":"8002, 22, 8001","ranges":{"default":"8001 - 8010"},"heartbeatTTL":"60m",
	"resources":{"cpu":16,"memory":"60Gi"}}`

func specOf(node api.Node) api.Node {
	node.Status, node.Version = api.NodeStatus{}, ""
	return node
}

func TestPutReplacesANodeAndPatchMergesIt(t *testing.T) {
	m := serve(t)
	want := api.Node{
		Name: "n1", Address: "10.0.0.1", Labels: api.Labels{"zone": "a", "gpu": "yes"}, Ready: new(false),
		Cordoned: true, Draining: true, ExcludeFromBalancers: true, Sets: map[string]bool{"lobby": true}, Capacity: new(0),
		Reserved: "22,8001-8002", Ranges: map[string]string{"default": "8001-8010"}, HeartbeatTTL: forever,
		Resources: api.Resources{CPU: "16", Memory: "60Gi"},
	}
	equal(t, "the answer to PUT", specOf(must(call[api.Node](m, "PUT", "/v1/nodes/N1", fullNode))(t)), want)
	m.do("PUT", "/v1/nodes/n1", m.text("GET", "/v1/nodes/n1", ""))
	equal(t, "the node that was put back", specOf(m.node("n1")), want)

	want.Labels, want.Ready, want.Capacity, want.Cordoned, want.Ranges = api.Labels{"zone": "a", "rack": "7"}, new(true), nil, false, nil
	patched := m.patchNode("n1", `{"labels":{"gpu":null,"rack":"7"},"ready":null,"capacity":null,"cordoned":false,"ranges":{"default":null},"status":{"leases":9}}`)
	equal(t, "the patched node", specOf(patched), want)
	equal(t, "its leases", patched.Status.Leases, 0)

	m.addNodes("n1")
	equal(t, "the replaced node", specOf(m.node("n1")), api.Node{Name: "n1", Ready: new(true)})
	equal(t, "a node that PATCH created", specOf(m.patchNode("n2", `{"draining":true}`)), api.Node{Name: "n2", Ready: new(true), Draining: true})
}

func TestANodeKeepsTheEmptyValuesThatMeanSomething(t *testing.T) {
	m := serve(t)
	m.do("PUT", "/v1/nodes/n1", `{"ready":false,"sets":{},"capacity":0}`)
	portdtest.Contains(t, m.text("PATCH", "/v1/nodes/n1", `{"address":"host"}`), `"ready":false,"cordoned":false`, `"sets":{}`, `"capacity":0`, `"leases":0`, `"used":0`)
}

func TestConcurrentPatchesLoseNothing(t *testing.T) {
	m := serve(t)
	atOnce(t, api.MaxLabels, func(i int) (api.Node, error) {
		return call[api.Node](m, "PATCH", "/v1/nodes/n1", fmt.Sprintf(`{"labels":{"k%d":"v"}}`, i))
	})
	equal(t, "the number of labels", len(m.node("n1").Labels), api.MaxLabels)
}

func TestAllocateHeedsANodesPortsButNotItsState(t *testing.T) {
	m := serve(t)
	m.do("PUT", "/v1/nodes/n1", fullNode)
	equal(t, "the pick", portOf(m.grant(ask("a", api.Port{Protocol: api.TCPUDP, Count: 3}))), 8003)
	equal(t, "who is in the way", refusal(t, errorOf(m.allocate(ask("b", static(22)))), api.ErrPortConflict).Holder, "reserved")
	equal(t, "the port", m.portState("n1", 22), api.PortReserved)
	equal(t, "the status", m.node("n1").Status, api.NodeStatus{
		Shard: int(xxhash.Sum64String("n1") % 4), Leases: 1, Requested: api.Resources{CPU: "0", Memory: "0"},
		Ranges: map[string]api.RangeStatus{"default": {Size: 10, Used: 3, Reserved: 2, Free: 5}, "services": {Size: 2768, Free: 2768}},
	})
}

func TestANodeThatOnlyAnAllocateCreatedIsNotReady(t *testing.T) {
	m := serve(t)
	m.grant(ask("a"))
	m.do("PUT", "/v1/nodes/n1", m.text("GET", "/v1/nodes/n1", ""))
	m.grant(on("n2", ask("a")))
	refusal(t, errorOf(m.tryPlace("p", onePort)), api.ErrNoNodeFits, "2 not ready")
}

func TestNodesAreListedInNameOrderByPages(t *testing.T) {
	m := serve(t)
	equal(t, "no nodes", must(get[struct{ Items rawJSON }](m, "/v1/nodes"))(t).Items, "[]")
	m.addNodes("e", "b", "a", "d", "c")
	var listed []api.Node
	for cursor := ""; len(listed) == 0 || cursor != ""; {
		page := must(get[api.List[api.Node]](m, "/v1/nodes?limit=2&cursor="+cursor))(t)
		equal(t, "the size of the page", len(page.Items), min(2, 5-len(listed)))
		listed, cursor = append(listed, page.Items...), page.Next
	}
	equal(t, "the nodes", listed, []api.Node{m.node("a"), m.node("b"), m.node("c"), m.node("d"), m.node("e")})
}

func TestDeletingANodeWithLeasesTakesForce(t *testing.T) {
	m := serve(t)
	m.addNodes("n1")
	m.place("p", onePort)
	last := m.grant(ask("a"))
	refusal(t, m.try("DELETE", "/v1/nodes/n1", ""), api.ErrConflict, "force")
	equal(t, "the leases after the refusal", len(m.leases("")), 2)

	equal(t, "the delete", m.text("DELETE", "/v1/nodes/n1?force=true", ""), `{"deleted":true}`)
	equal(t, "its repeat", m.text("DELETE", "/v1/nodes/n1", ""), `{"deleted":false}`)
	equal(t, "the leases", m.leases(""), nil)
	equal(t, "the placements", m.placements(), nil)
	refusal(t, m.try("POST", "/v1/nodes/n1/heartbeat", ""), api.ErrNotFound)
	if next := m.grant(ask("a")); next.Serial <= last.Serial {
		t.Errorf("the serial went from %d to %d", last.Serial, next.Serial)
	}
}

func TestASilentNodeIsNotReadyUntilItsNextHeartbeat(t *testing.T) {
	m := serve(t)
	m.grant(ask("a", static(80))) // not the number that the pending placement will need
	heard := time.Now()
	m.patchNode("n1", `{"heartbeatTTL":"1s"}`)
	awaitEqual(t, "the readiness", false, func() bool { return m.node("n1").Status.Ready })
	tookAtLeast(t, "the loss of readiness", heard, second)
	equal(t, "the field ready", *m.node("n1").Ready, true)
	equal(t, "the leases", idsOf(m.leases("")), []string{"a"})
	equal(t, "a placement", m.place("p", overflowing).State, api.Pending)

	awaitEqual(t, "the placement's node", "n1", func() string {
		equal(t, "the heartbeat", m.heartbeat("n1"), api.HeartbeatResponse{Ready: true})
		return m.placements()[0].Node
	})
}

func TestFitAdvisesAndHoldsNothing(t *testing.T) {
	m := serve(t, "--range", "default=10-11")
	m.grant(ask("a"))
	m.addNodes("n2", "n3")
	before := m.nodes()
	fit := func(body string) (verdicts []string) {
		for _, item := range must(call[api.FitResponse](m, "POST", "/v1/fit", body))(t).Items {
			verdict := fmt.Sprint(item.Node, " ", item.Fits)
			if item.Error != nil {
				verdict += " " + string(item.Error.Code)
			}
			verdicts = append(verdicts, verdict)
		}
		return verdicts
	}
	equal(t, "all known nodes", fit(`{"ports":[{},{}]}`), []string{"n1 false range_exhausted", "n2 true", "n3 true"})
	equal(t, "some nodes", fit(`{"ports":[{"hostPort":10}],"nodes":["unknown","N1"]}`), []string{"n1 false port_conflict", "unknown true"})
	equal(t, "no nodes", m.text("POST", "/v1/fit", `{"ports":[{}],"nodes":[]}`), `{"items":[]}`)
	equal(t, "the nodes", m.nodes(), before)
}
