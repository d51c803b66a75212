package sets

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const lobby = `{"replicas":10,"scheduling":"Packed","nodeSelector":{},"priorities":[],"stopGrace":"30s","startTimeout":"5m",
 "template":{"labels":{},"ports":[{"name":"game","protocol":"UDP"}],"players":{"initialCapacity":8},
   "counters":{"rooms":{"count":0,"capacity":10}},"lists":{"players":{"capacity":10,"values":[]}}}}`

func TestASetKeepsItsServersWithTheirPorts(t *testing.T) {
	f := serve(t, "n1")
	created := f.text("PUT", "/v1/sets/Lobby", lobby)
	portdtest.Contains(t, created, `"name":"lobby"`, `"uid":"`, `"events":[]`, `"limits":{"maxCreate":64,"maxInFlight":5000,"maxDelete":64}`,
		`"status":{"replicas":0,"readyReplicas":0,"reservedReplicas":0,"allocatedReplicas":0,"shutdownReplicas":0,"pendingReplicas":0,"startingReplicas":0,`+
			`"updatedReplicas":0,"allocations":0,"rollout":{"state":"Complete","revision":1,`, `"conditions":[],"players":{"count":0,"capacity":0},`+
			`"counters":{"rooms":{"count":0,"capacity":0,"allocatedCount":0,"allocatedCapacity":0}},"lists":{"players":{`)

	servers := f.await("lobby", tally{"Starting": 10})
	f.awaitOneToOne("lobby")
	equal(t, "different ports", len(tallyOf(servers, func(s api.Server) string { return fmt.Sprint(s.Ports[0].HostPort) })), 10)
	portdtest.Contains(t, f.text("GET", pathOf(servers[0]), ""), `"name":"lobby-`, `"set":"lobby"`, `"state":"Starting"`, `"node":"n1"`, `"address":"n1.example"`,
		`"ports":[{"name":"game"`, `"protocol":"UDP"`, `"players":{"count":0,"capacity":8}`, `"counters":{"rooms":{"count":0,"capacity":10}}`,
		`"lists":{"players":{"capacity":10,"values":[]}}`, `"createdAt":"2`, `"version":"`)
	equal(t, "the events", eventsOf(f.set("lobby")), []string{"Normal SuccessfulCreate x1: created 10 servers"})
	equal(t, "the list", must[api.List[api.Set]](f, "GET", "/v1/sets", "").Items, []api.Set{f.set("lobby")})
}

func TestWhatGetReturnedCanBePutBack(t *testing.T) {
	f := serve(t, "n1")
	f.patchNode("n1", `{"labels":{"zone":"eu"}}`)
	f.warm("lobby", 1, `"scheduling":"distributed","nodeSelector":{"zone":"eu"},"stopGrace":"0s","limits":{"maxCreate":2}`,
		`"priorities":[{"type":"list","key":"Guests"}]`,
		`"template":{"labels":{"mode":"<é>"},"players":{},"counters":{"c":{},"none":{"capacity":0},"huge":{"capacity":9223372036854775807}},"lists":{"Guests":{"values":["a"]}},
		"ports":[{"name":"both","protocol":"TCPUDP"},{"portPolicy":"Passthrough"},{"hostPort":80,"hostIP":"::ffff:10.0.0.1"},{"count":2,"align":2},{"portPolicy":"None","containerPort":9}]}`)
	before := f.set("lobby")
	text := f.text("GET", "/v1/sets/lobby", "")
	for _, request := range [][2]string{{"PUT", text}, {"PATCH", text}, {"PATCH", `{}`}, {"PATCH", `{"replicas":null}`}} {
		equal(t, "after "+request[0], must[api.Set](f, request[0], "/v1/sets/lobby", request[1]), before)
	}
	s := f.servers("lobby", "")[0]
	equal(t, "default and given capacities", []int64{s.Players.Capacity, s.Counters["c"].Capacity, s.Lists["Guests"].Capacity, s.Counters["none"].Capacity, s.Counters["huge"].Capacity},
		[]int64{1000, 1000, 1000, 0, math.MaxInt64})
	equal(t, "leases with the template's labels", len(f.leases("label=mode=%3C%C3%A9%3E")), 1)

	copied := must[api.Set](f, "PUT", "/v1/sets/copy", strings.Replace(text, `"name":"lobby",`, "", 1))
	equal(t, "a copy's template", copied.Template, before.Template)
	equal(t, "a copy has the same uid, or servers", copied.UID == before.UID || copied.Status.Replicas > 0, false)
}

func TestPutKeepsTheReplicasAndTheTemplate(t *testing.T) {
	f := serve(t)
	f.refuses(api.ErrInvalid, "template", "PUT", "/v1/sets/lobby", `{"replicas":1}`)
	f.refuses(api.ErrNotFound, "", "PATCH", "/v1/sets/lobby", `{"replicas":1}`)
	first := f.put("lobby", 3, `"stopGrace":"1s"`)
	for _, body := range []string{`{"template":{"ports":[{"protocol":"tcp","portPolicy":"Dynamic"}],"labels":{}}}`, `{}`} {
		set := must[api.Set](f, "PUT", "/v1/sets/lobby", body)
		equal(t, "after "+body, []any{*set.Replicas, set.UID, set.Template, set.StopGrace.String()}, []any{3, first.UID, first.Template, "30s"})
	}
	f.refuses(api.ErrConflict, "template", "PUT", "/v1/sets/lobby", `{"replicas":9,"template":{"ports":[{},{}]}}`)
	f.refuses(api.ErrConflict, "template", "PATCH", "/v1/sets/lobby", `{"replicas":9,"template":{"labels":{"a":"b"}}}`)
	equal(t, "the replicas after the refusals", *f.set("lobby").Replicas, 3)
}

func TestDeleteSparesProtectedServersUnlessForced(t *testing.T) {
	f := serve(t, "n1")
	servers := f.warm("lobby", 3, `"stopGrace":"1h"`)
	first, claimed := f.set("lobby"), f.claim(`{"sets":["lobby"],"id":"match"}`)
	f.report(servers[1], `{"state":"Reserved"}`)

	equal(t, "the answer", f.text("DELETE", "/v1/sets/lobby", ""), `{"deleted":true}`)
	f.await("lobby", tally{"Allocated": 1, "Reserved": 1, "Shutdown": 1})
	equal(t, "deleting", f.set("lobby").Deleting, true)
	f.refuses(api.ErrConflict, "", "PUT", "/v1/sets/lobby", `{"replicas":5}`)
	f.refuses(api.ErrConflict, "", "PATCH", "/v1/sets/lobby", `{"replicas":5}`)
	f.findsNone(`{"sets":["lobby"],"selectors":[{"gameServerState":"Allocated"}]}`)
	equal(t, "a repeat of the claim", f.claim(`{"sets":["lobby"],"id":"match"}`), claimed)

	f.report(servers[1], `{"state":"Ready"}`)
	f.await("lobby", tally{"Allocated": 1, "Shutdown": 2})
	f.text("DELETE", "/v1/sets/lobby?force=true", "")
	f.await("lobby", tally{"Shutdown": 3})
	f.awaitOneToOne("lobby")
	for _, s := range servers {
		f.set("lobby")
		f.free(s)
	}
	f.awaitGone("/v1/sets/lobby")
	f.refuses(api.ErrNotFound, "", "GET", "/v1/sets/lobby/servers", "")
	equal(t, "the answer once it has gone", f.text("DELETE", "/v1/sets/lobby", ""), `{"deleted":false}`)

	equal(t, "a new set has the old uid", f.put("lobby", 0).UID == first.UID, false)
	f.findsNone(`{"sets":["lobby"],"id":"match"}`)
}

func TestLimitsPaceThePasses(t *testing.T) {
	f := serve(t, "n1")
	f.put("lobby", 7, `"limits":{"maxCreate":2,"maxInFlight":4,"maxDelete":3}`)
	f.reportAll(f.await("lobby", tally{"Starting": 4}), `{"state":"Ready"}`)
	f.await("lobby", tally{"Ready": 4, "Starting": 3})
	f.scale("lobby", 0)
	f.await("lobby", tally{"Shutdown": 7})
	portdtest.Contains(t, strings.Join(eventsOf(f.set("lobby")), "\n"),
		"created 2 servers", "Normal SuccessfulDelete x2: stopped 3 servers\nNormal SuccessfulDelete x1: stopped 1 server")
}

func TestASetKeepsItsLastTwentyEvents(t *testing.T) {
	f := serve(t, "n1")
	replicas := 0
	for more := 1; more <= 22; more++ {
		replicas += more
		f.put("lobby", replicas)
		eventually(t, "the replicas", replicas, func() int { return f.set("lobby").Status.Replicas })
	}
	events := f.set("lobby").Events
	equal(t, "the events", []any{len(events), events[0].Message, events[19].Message, events[19].LastAt.IsZero()}, []any{20, "created 3 servers", "created 22 servers", false})
}

func TestPackedScalesDownTheEmptiestNodeFirst(t *testing.T) {
	f := serve(t)
	for _, node := range []string{"a", "b", "c"} {
		f.patchNode(node, `{"capacity":2}`)
	}
	f.put("lobby", 7)
	f.await("lobby", tally{"Starting": 6, "Pending": 1})
	f.text("POST", "/v1/allocate", `{"node":"a","id":"another's","ports":[{}]}`)
	starting := f.servers("lobby", "node=a")[0]
	for _, server := range f.servers("lobby", "state=Starting") {
		if server.Name != starting.Name {
			f.report(server, `{"state":"Ready"}`)
		}
	}

	f.scale("lobby", 5)
	f.await("lobby", tally{"Ready": 5, "Shutdown": 1})
	equal(t, "the one that was not Ready", namesOf(f.servers("lobby", "state=Shutdown")...), namesOf(starting))
	f.scale("lobby", 2)
	f.await("lobby", tally{"Ready": 2, "Shutdown": 4})
	equal(t, "those that are left", tallyOf(f.servers("lobby", "state=Ready"), byNode), tally{"a": 1, "c": 1})
}

func TestDistributedScalesDownByPriorityAndThenAge(t *testing.T) {
	f := serve(t, "a", "b", "c")
	oldest := f.warm("lobby", 1, `"scheduling":"Distributed","priorities":[{"type":"Counter","key":"rooms"}],"template":{"ports":[{}],"counters":{"rooms":{}}}`)[0]
	f.scale("lobby", 6)
	equal(t, "the nodes", tallyOf(f.await("lobby", tally{"Ready": 1, "Starting": 5}), byNode), tally{"a": 2, "b": 2, "c": 2})
	fullest := f.report(f.servers("lobby", "state=Starting")[4], `{"counters":{"rooms":{"count":1}}}`)
	for _, server := range f.servers("lobby", "state=Starting") {
		f.report(server, `{"state":"Ready"}`)
	}
	f.scale("lobby", 5)
	f.awaitState(fullest, api.ServerShutdown)
	f.scale("lobby", 4)
	f.awaitState(oldest, api.ServerShutdown)
	f.await("lobby", tally{"Ready": 4, "Shutdown": 2})
}

func TestStatusSumsTheServers(t *testing.T) {
	f := serve(t, "n1")
	f.put("lobby", 5, `"priorities":[{"type":"Counter","key":"c","order":"Descending"}],"template":{"ports":[],"players":{}}`)
	servers := f.await("lobby", tally{"Starting": 5})
	for i, row := range []struct {
		state           string
		count, capacity int
		values          string
	}{{`"Allocated"`, 5, 10, `"a","b"`}, {`"Reserved"`, 10, 15, `"a"`}, {`null`, 20, 30, `"a"`}, {`"Ready"`, 15, 30, ``}} {
		f.report(servers[i], fmt.Sprintf(`{"state":%s,"players":{"count":%d,"capacity":%d},"lists":{"l":{"capacity":%[3]d,"addValues":[%s]}},
			"counters":{"c":{"count":%[2]d,"capacity":%[3]d},"huge":{"count":%[5]d,"capacity":%[5]d}}}`, row.state, row.count, row.capacity, row.values, math.MaxInt64))
	}
	f.report(servers[4], `{"counters":{"c":{"count":1}}}`)
	f.scale("lobby", 4)
	const largest = math.MaxInt64
	eventually(t, "the status", api.SetStatus{
		Replicas: 4, ReadyReplicas: 1, ReservedReplicas: 1, AllocatedReplicas: 1, ShutdownReplicas: 1, StartingReplicas: 1, UpdatedReplicas: 4,
		Rollout: api.RolloutStatus{State: api.RolloutComplete, Revision: 1, Message: "all servers have revision 1"},
		Players: &api.Counter{Count: 30, Capacity: 55},
		Counters: map[string]api.Total{
			"c":    {Count: 50, Capacity: 85, AllocatedCount: 5, AllocatedCapacity: 10},
			"huge": {Count: largest, Capacity: largest, AllocatedCount: largest, AllocatedCapacity: largest},
		},
		Lists: map[string]api.Total{"l": {Count: 4, Capacity: 85, AllocatedCount: 2, AllocatedCapacity: 10}},
	}, func() api.SetStatus { return f.set("lobby").Status })
}
