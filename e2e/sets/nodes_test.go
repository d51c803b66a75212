package sets

import (
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestPendingServersCountTowardVirtualNodes(t *testing.T) {
	f := serve(t)
	f.text("PUT", "/v1/ranges/default", `{"ports":"7000-7003"}`)
	f.put("lobby", 9)
	f.await("lobby", tally{"Pending": 9})
	f.awaitOneToOne("lobby")
	equal(t, "virtual nodes", f.virtualNodes(), 3)
	pending := f.servers("lobby", "")
	equal(t, "the node and address", pending[0].Node+pending[0].Address, "")
	f.refuses(api.ErrConflict, "state", "POST", pathOf(pending[0]), `{"state":"Ready"}`)
	f.findsNone(`{"sets":["lobby"]}`)

	f.patchNode("n1", `{"ranges":{"default":"9000-9008"}}`)
	placed := f.await("lobby", tally{"Starting": 9})
	equal(t, "the servers", namesOf(placed...), namesOf(pending...))
	equal(t, "a port of the node's own range", placed[0].Ports[0].HostPort >= 9000, true)
	f.awaitOneToOne("lobby")
	equal(t, "virtual nodes", f.virtualNodes(), 0)
}

func TestPendingServersLeaveNothingBehind(t *testing.T) {
	f := serve(t)
	f.put("lobby", 3, `"stopGrace":"1h","nodeSelector":{"zone":"eu"}`)
	f.await("lobby", tally{"Pending": 3})
	f.awaitOneToOne("lobby")
	f.text("PATCH", "/v1/sets/lobby", `{"nodeSelector":{"zone":"us"}}`)
	eventually(t, "the zones that lack a machine", []string{"us"}, func() (zones []string) {
		for _, node := range must[api.List[api.Node]](f, "GET", "/v1/nodes", "").Items {
			zones = append(zones, node.Labels["zone"])
		}
		return zones
	})
	f.text("DELETE", "/v1/sets/lobby", "")
	f.awaitGone("/v1/sets/lobby")
	eventually(t, "virtual nodes", 0, f.virtualNodes)
}

func TestServersGoOnlyToNodesThatTakeThem(t *testing.T) {
	f := serve(t)
	for node, fields := range map[string]string{
		"cordoned": `"cordoned":true`, "draining": `"draining":true`, "down": `"ready":false`, "full": `"capacity":0`,
		"taken": `"sets":{"arena":true}`, "own": `"sets":{"lobby":true},"capacity":1`, "any": `"capacity":2`,
	} {
		f.patchNode(node, `{"labels":{"zone":"eu"},`+fields+`}`)
	}
	f.patchNode("elsewhere", `{}`)
	f.put("lobby", 4, `"nodeSelector":{"zone":"eu"}`)
	equal(t, "the nodes", tallyOf(f.await("lobby", tally{"Starting": 3, "Pending": 1}), byNode), tally{"own": 1, "any": 2, "": 1})
	f.patchNode("taken", `{"sets":{"lobby":true}}`)
	equal(t, "the nodes", tallyOf(f.await("lobby", tally{"Starting": 4}), byNode), tally{"own": 1, "any": 2, "taken": 1})
}

func (f fleet) awaitWarning(set, text string) {
	f.t.Helper()
	eventually(f.t, "a warning that says "+text, true, func() bool {
		return slices.ContainsFunc(f.set(set).Events, func(e api.Event) bool {
			return e.Type == api.Warning && e.Reason == "FailedPlacement" && strings.Contains(e.Message, text)
		})
	})
}

func TestASetThatFitsNowhereSaysSoAndRecovers(t *testing.T) {
	f := serve(t, "n1")
	f.text("PUT", "/v1/ranges/voice", `{"ports":"100-101"}`)
	f.put("lobby", 2, `"template":{"ports":[{"range":"voice","count":3}]}`)
	f.awaitWarning("lobby", "widen the range")
	f.warm("arena", 1)
	portdtest.Contains(t, f.text("GET", "/v1/sets/lobby/servers", ""), `"state":"Pending","ports":[]`)
	f.text("PUT", "/v1/ranges/voice", `{"ports":"100-105"}`)
	f.await("lobby", tally{"Starting": 2})
}

func TestANodeThatIsLostKeepsOnlyProtectedServers(t *testing.T) {
	t.Parallel()
	for how, patch := range map[string]string{"draining": `{"draining":true}`, "not ready": `{"ready":false}`, "silent": `{"heartbeatTTL":"100ms"}`} {
		t.Run(how, func(t *testing.T) {
			f := serve(t, "n1")
			servers := f.warm("lobby", 4, `"stopGrace":"1h"`)
			allocated, reserved := f.report(servers[0], `{"state":"Allocated"}`), f.report(servers[1], `{"state":"Reserved"}`)
			f.patchNode("n2", `{}`)
			f.patchNode("n1", patch)
			f.await("lobby", tally{"Allocated": 1, "Reserved": 1, "Shutdown": 2, "Starting": 2})
			equal(t, "the replacements", tallyOf(f.servers("lobby", "state=Starting"), byNode), tally{"n2": 2})
			f.awaitOneToOne("lobby")
			f.findsNone(`{"sets":["lobby"],"selectors":[{},{"gameServerState":"Allocated"}]}`)

			f.report(reserved, `{"state":"Ready"}`)
			f.await("lobby", tally{"Allocated": 1, "Shutdown": 3, "Starting": 3})
			equal(t, "the claimed one's ports", f.reread(allocated).Ports, allocated.Ports)
			f.refuses(api.ErrConflict, "", "DELETE", "/v1/nodes/n1", "")
			f.text("DELETE", "/v1/nodes/n1?force=true", "")
			equal(t, "the nodes", tallyOf(f.await("lobby", tally{"Starting": 4}), byNode), tally{"n2": 4})
		})
	}
}

func TestServersFollowTheirNodeBack(t *testing.T) {
	f := serve(t, "n1")
	servers := f.warm("lobby", 2)
	f.report(servers[0], `{"state":"Allocated"}`)
	f.patchNode("n1", `{"cordoned":true,"address":"10.0.0.2"}`)
	eventually(t, "the address", "10.0.0.2", func() string { return f.reread(servers[1]).Address })
	f.await("lobby", tally{"Allocated": 1, "Ready": 1})

	f.patchNode("n1", `{"ready":false}`)
	f.await("lobby", tally{"Allocated": 1, "Shutdown": 1, "Pending": 1})
	f.patchNode("n1", `{"ready":true,"cordoned":false}`)
	f.await("lobby", tally{"Allocated": 1, "Shutdown": 1, "Starting": 1})
	portdtest.Eventually(t, func() error {
		return f.try("POST", "/v1/claim", `{"sets":["lobby"],"selectors":[{"gameServerState":"Allocated"}]}`)
	})
}
