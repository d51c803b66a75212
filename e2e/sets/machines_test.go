package sets

import (
	"fmt"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestASetLeavesAFailingNodeOnlyIfAnotherHasRoom(t *testing.T) {
	f := serve(t, "bad")
	f.put("lobby", 5, `"stopGrace":"0s"`)
	servers := f.await("lobby", tally{"Starting": 5})
	for _, s := range servers[:3] {
		f.report(s, `{"state":"Error","reason":"StartFailed","message":"no such file"}`)
	}
	f.awaitConditions(api.ConditionNodeFailing)
	portdtest.Contains(t, f.set("lobby").Status.Conditions[0].Message, servers[2].Name+" (StartFailed: no such file)")
	f.scale("lobby", 6)
	equal(t, "the nodes while there is no other", tallyOf(f.await("lobby", tally{"Starting": 3, "Error": 3}), byNode), tally{"bad": 6})

	f.patchNode("good", `{}`)
	f.report(servers[3], `{"state":"Error"}`)
	equal(t, "the nodes once there is", tallyOf(f.await("lobby", tally{"Starting": 6}), byNode), tally{"good": 6})
	equal(t, "the reasons", []api.ServerReason{f.awaitRemoved(servers[0]).Reason, f.awaitRemoved(servers[4]).Reason},
		[]api.ServerReason{api.ReasonStartFailed, api.ReasonReplaced})
}

func TestALostServerIsTakenBackUnlessItsPortsHaveGone(t *testing.T) {
	f := serve(t, "n1")
	f.warm("lobby", 3, `"lostAfter":"200ms","stopGrace":"1h","template":{"ports":[{"name":"game","protocol":"TCPUDP"},{"portPolicy":"Passthrough"}]}`)
	var matches []api.Server
	for i := range 3 {
		matches = append(matches, f.claim(fmt.Sprintf(`{"sets":["lobby"],"id":"match-%d"}`, i)))
	}
	f.patchNode("n1", `{"heartbeatTTL":"100ms"}`)
	f.await("lobby", tally{"Shutdown": 3, "Pending": 3})
	equal(t, "the reason", f.reread(matches[0]).Reason, api.ReasonNodeLost)
	f.free(matches[1])
	f.free(matches[2])
	f.awaitRemoved(matches[2])
	f.text("POST", "/v1/allocate", fmt.Sprintf(`{"node":"n1","id":"other","ports":[{"hostPort":%d}]}`, matches[2].Ports[0].HostPort))

	f.patchNode("n1", `{"heartbeatTTL":null,"cordoned":true}`)
	for i, before := range matches[:2] {
		after := must[api.Server](f, "POST", pathOf(before)+"/recover", "")
		after.Version = before.Version
		equal(t, "the server", after, before)
		equal(t, "a repeat of its claim", f.claim(fmt.Sprintf(`{"sets":["lobby"],"id":"match-%d"}`, i)).Name, before.Name)
	}
	f.refuses(api.ErrConflict, "", "POST", pathOf(matches[2])+"/recover", "")
	f.text("POST", "/v1/free", `{"node":"n1","id":"other"}`)
	f.await("lobby", tally{"Allocated": 2, "Pending": 1})
	f.awaitOneToOne("lobby")
}

func TestServersOutlastTheSilenceOfMostNodes(t *testing.T) {
	f := serve(t, "a", "b", "c")
	f.warm("lobby", 3, `"scheduling":"Distributed"`)
	// Both lapse within a third of their TTL, as agents do that lose portd together. That third outlasts a stall between the patches.
	f.patchNode("b", `{"cordoned":true}`)
	f.patchNode("a", `{"heartbeatTTL":"12s","cordoned":true}`)
	f.patchNode("b", `{"heartbeatTTL":"12500ms"}`)
	f.awaitConditions(api.ConditionNodesSilent)
	f.await("lobby", tally{"Ready": 3, "Starting": 2})
	equal(t, "the node of a claim", f.claim(`{"sets":["lobby"]}`).Node, "c")
	f.findsNone(`{"sets":["lobby"]}`)

	f.patchNode("a", `{"heartbeatTTL":null}`)
	f.awaitConditions()
	f.awaitState(f.servers("lobby", "node=b")[0], api.ServerShutdown)
	equal(t, "the node of the next claim", f.claim(`{"sets":["lobby"]}`).Node, "a")
}
