package serverset

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

func (r *rig) lapse(nodes ...string) {
	for _, node := range nodes {
		r.tell(api.Standing{Node: node, Lapsed: true})
		r.settle()
	}
}

// newThreeNodeRig has an Allocated and a Ready server on each of a, b and c.
func newThreeNodeRig(t *testing.T) *rig {
	r := newRig(t, `"replicas":6,"lostAfter":"1m"`)
	for _, node := range []string{"a", "b", "c"} {
		r.add(node, api.ServerAllocated)
		r.add(node, api.ServerReady)
	}
	return r
}

func TestTheServersOfALapsedNodeAreReplacedAndThenLost(t *testing.T) {
	r := newThreeNodeRig(t)
	r.tell(api.Standing{Node: "a", Ready: true, OnlySets: "arena,lobby2"})
	r.settle()
	portdtest.Equal(t, "replacements, at once", r.set.count[unplaced], 1)
	r.wait(2 * time.Second)
	portdtest.Equal(t, "once no other node has followed", r.states(), "Allocated Shutdown:NodeLost Allocated Ready Allocated Ready")
	r.failOver()
	r.wait(57 * time.Second)
	portdtest.Equal(t, "before lostAfter", r.set.servers["s00"].State, api.ServerAllocated)
	r.wait(time.Second)
	portdtest.Equal(t, "after it", r.states(), "Shutdown:NodeLost Shutdown:NodeLost Allocated Ready Allocated Ready")

	r.drop(r.set.servers["s00"].Lease)
	r.drop(r.set.servers["s01"].Lease)
	portdtest.Equal(t, "the records of nodes, and the timers", len(r.set.nodes)+len(r.set.timers), 0)
}

func TestAShorterLostAfterCountsFromTheLapse(t *testing.T) {
	r := newThreeNodeRig(t)
	r.lapse("a")
	r.wait(20 * time.Second)
	portdtest.Must(r.tryPut(`"lostAfter":"30s"`))(t)
	r.wait(9 * time.Second)
	portdtest.Equal(t, "after 29 s", r.set.servers["s00"].State, api.ServerAllocated)
	r.wait(time.Second)
	portdtest.Equal(t, "after 30 s", r.set.servers["s00"].Reason, api.ReasonNodeLost)
}

func TestNodesThatLapseTogetherKeepTheirServers(t *testing.T) {
	r := newThreeNodeRig(t)
	r.lapse("a")
	r.wait(time.Second)
	r.lapse("b")
	r.wait(time.Hour)
	r.failOver()
	r.wait(time.Hour)
	portdtest.Equal(t, "during the silence", r.states(), "Allocated Ready Allocated Ready Allocated Ready")
	portdtest.Equal(t, "replacements", r.set.count[unplaced], 2)
	portdtest.Equal(t, "the conditions", r.conditions(), []api.ConditionReason{api.ConditionNodesSilent})
	portdtest.Equal(t, "two claims", []string{r.claimed(""), r.claimed("")}, []string{"s05", ""})

	r.setNode("b", true)
	r.wait(58 * time.Second)
	portdtest.Equal(t, "once one is back", r.states(), "Allocated Shutdown:NodeLost Allocated Ready Allocated Allocated")
	r.wait(time.Second)
	portdtest.Equal(t, "after the rest of lostAfter", r.set.servers["s00"].Reason, api.ReasonNodeLost)
	portdtest.Equal(t, "the conditions then", r.conditions(), nil)
}

func TestNodesThatReturnOneByOneKeepTheirServers(t *testing.T) {
	r := newThreeNodeRig(t)
	r.lapse("a", "b", "c")
	r.wait(time.Hour)
	r.setNode("a", true)
	r.setNode("b", true)
	r.wait(time.Second)
	r.failOver()
	r.settle()
	r.setNode("c", true)
	r.wait(time.Hour)
	portdtest.Equal(t, "the servers", r.states(), "Allocated Ready Allocated Ready Allocated Ready")
	portdtest.Equal(t, "the replacements, and the timers", r.set.count[unplaced]+len(r.set.timers), 0)
}

func TestAPassDuringTheReturnOfANodeStopsNoneOfItsServers(t *testing.T) {
	r := newThreeNodeRig(t)
	r.add("a", api.ServerReady)
	portdtest.Must(r.tryPut(`"replicas":7`))(t)
	r.lapse("a", "b", "c")
	r.wait(time.Hour)
	for returned := false; !returned; r.settle() {
		r.allow(1)
		returned = r.handle(scheduler.Event{Node: &scheduler.Node{Standing: api.Standing{Node: "a", Ready: true}}})
		r.flush()
	}
	portdtest.Equal(t, "the servers", r.states(), "Allocated Ready Allocated Ready Allocated Ready Ready")
}

func TestServersAreLostOnANodeThatIsMarkedNotReadyToo(t *testing.T) {
	r := newThreeNodeRig(t)
	r.tell(api.Standing{Node: "a", MarkedNotReady: true, Lapsed: true})
	r.settle()
	portdtest.Equal(t, "at once", r.states(), "Allocated Shutdown:NodeLost Allocated Ready Allocated Ready")
	r.wait(time.Minute)
	portdtest.Equal(t, "after lostAfter", r.set.servers["s00"].Reason, api.ReasonNodeLost)
}

func TestNoServerIsLostDuringAnUpgrade(t *testing.T) {
	r := newThreeNodeRig(t)
	r.handle(relayedStanding(api.Standing{Node: "a", Lapsed: true}))
	r.wait(time.Hour)
	portdtest.Equal(t, "the servers", r.states(), "Allocated Shutdown:NodeLost Allocated Ready Allocated Ready")
}

func TestALostServerGetsItsIDBackUnlessThatWasUsedAgain(t *testing.T) {
	for _, usedAgain := range []bool{false, true} {
		r := newRig(t, `"replicas":1,"lostAfter":"1m"`)
		r.add("a", api.ServerReady)
		prepare := func(number uint64) promise {
			return r.prepare(ballotRequest{"lobby", "m", ballot{Number: number, Sets: []string{"lobby", "other"}}})
		}
		prepare(1)
		portdtest.Must(r.claim(claimRequest{Set: "lobby", Ballot: 1, Claim: &api.ClaimRequest{ID: "m"}}))(t)
		r.lapse("a")
		r.wait(time.Minute)
		r.report("s00", `{"output":"secret"}`)
		if usedAgain {
			prepare(2)
		}
		_, _, err := r.recover(serverRef{"lobby", "s00"})
		portdtest.NoError(t, err)
		r.spareAfter(ownedBy("s00", "a", 99))
		portdtest.Equal(t, "whether the id holds it", prepare(3).Held != nil, !usedAgain)
		portdtest.Equal(t, "its output, which a claim would show", r.set.servers["s00"].Output, "")
	}
}

func TestALostServerIsTakenBackAsItWas(t *testing.T) {
	for _, leaseEnded := range []bool{false, true} {
		r := newRig(t, `"replicas":1,"lostAfter":"1m"`)
		r.add("a", api.ServerReady)
		before := *portdtest.Must(r.tryClaim(`"id":"match","maxDuration":"1h","labels":{"map":"ice"}`))(t)
		r.lapse("a")
		r.wait(time.Minute)
		if leaseEnded {
			r.drop(r.set.servers["s00"].Lease)
			for range 2 * usualRetention.servers {
				r.shutDown(r.set, r.add("", api.ServerPending).ended(api.ReasonScaledDown, ""))
			}
			r.failOver()
		}

		ref := serverRef{"lobby", "s00"}
		_, pending, err := r.recover(ref)
		portdtest.NoError(t, err)
		portdtest.Equal(t, "the node that is asked for", r.wants[0].Node, "a")
		granted := ownedBy("s00", "a", 99)
		granted.Address = "a.example"
		r.spareAfter(granted)
		r.setNode("a", true)
		r.drop(scheduler.LeaseRef{Node: "a", ID: granted.Lease.ID, Serial: 1})
		r.failOver()
		portdtest.NoError(t, pending.refusal)

		after := *portdtest.Must(r.tryClaim(`"id":"match"`))(t)
		after.Version = before.Version
		portdtest.Equal(t, "the server", after, before)
		r.wait(time.Hour)
		portdtest.Equal(t, "why it ends", r.set.servers["s00"].Reason, api.ReasonMaxDuration)
		_, _, err = r.recover(ref)
		portdtest.Fails(t, err, api.ErrConflict)
	}
}

func TestALostServerThatIsShutDownStaysEnded(t *testing.T) {
	r := newRig(t, `"replicas":1,"lostAfter":"1m"`)
	r.add("a", api.ServerAllocated)
	r.lapse("a")
	r.wait(time.Minute)
	portdtest.Equal(t, "why it has ended", r.report("s00", `{"state":"Shutdown"}`).Reason, api.ReasonNodeLost)
	r.failOver()
	_, _, err := r.recover(serverRef{"lobby", "s00"})
	portdtest.Fails(t, err, api.ErrConflict)
}

func TestADrainKeepsReadyServersUntilTheyAreReplaced(t *testing.T) {
	r := newRig(t, `"replicas":4,"startTimeout":"1m",`+rolling("1", "0"))
	for _, node := range []string{"a", "a", "a", "b"} {
		r.add(node, api.ServerReady)
	}
	r.tell(api.Standing{Node: "a", Ready: true, Draining: true})
	r.settle()
	r.startAll()
	portdtest.Equal(t, "after one replacement", r.states(), "Shutdown:Replaced Ready Ready Ready")
	portdtest.Equal(t, "the state of the rollout", r.rolloutState(), api.RolloutComplete)
	var nodes []string
	for range 3 {
		nodes = append(nodes, portdtest.Must(r.tryClaim(""))(t).Node)
	}
	portdtest.Equal(t, "the nodes of three claims", nodes, []string{"b", "n1", "a"})
	r.wait(time.Minute)
	portdtest.Equal(t, "after startTimeout", r.states(), "Shutdown:Replaced Allocated Shutdown:Replaced Allocated")
}

func TestWhichEndsAreFailures(t *testing.T) {
	for report, want := range map[string]int{
		`{"state":"Error"}`: 1,
		`{"state":"Unhealthy","reason":"Crashed","exitCode":1,"uptime":"9s"}`: 1,
		`{"state":"Shutdown","reason":"Exited","exitCode":0,"uptime":"1ms"}`:  1,
		`{"state":"Unhealthy"}`: 1,
		`{"state":"Unhealthy","reason":"Crashed","exitCode":1,"uptime":"11s"}`: 0,
		`{"state":"Unhealthy","reason":"HealthCheckFailed"}`:                   0,
		`{"state":"Shutdown"}`: 0,
	} {
		r := newRig(t, `"replicas":3`)
		r.addAll("Ready, Allocated, Shutdown")
		r.report("s00", report)
		r.report("s01", `{"state":"Unhealthy","reason":"Crashed"}`)
		r.report("s02", `{"exitCode":143}`)
		portdtest.Equal(t, "the failures after "+report, r.set.nodes["n1"].Failures.Count, want)
	}
}

func TestAFailingNodeIsAvoidedAndTriedAgain(t *testing.T) {
	r := newRig(t, `"replicas":1,"strategy":{}`)
	fail := func() {
		r.settle()
		r.report(r.place("bad")[0], `{"state":"Unhealthy","reason":"Crashed","message":"status 1"}`)
		r.settle()
	}
	steering := func() string {
		return fmt.Sprint(r.set.want().Avoid, r.set.want().Prefer)
	}
	fail()
	fail()
	portdtest.Equal(t, "after two failures", steering(), "[] []")
	fail()
	portdtest.Equal(t, "the conditions", r.conditions(), []api.ConditionReason{api.ConditionNodeFailing})
	for _, minutes := range []time.Duration{1, 2, 4, 8, 10, 10} {
		r.failOver()
		r.wait(minutes*time.Minute - time.Second)
		portdtest.Equal(t, "before the pause has passed", steering(), "[bad] []")
		r.wait(time.Second)
		portdtest.Equal(t, "after it", steering(), "[] [bad]")
		fail()
	}

	r.report(r.place("bad")[0], `{"state":"Ready"}`)
	r.wait(provenAfter - time.Second)
	portdtest.Equal(t, "before a server has lasted", steering(), "[bad] []")
	r.wait(time.Second)
	portdtest.Equal(t, "after that", steering(), "[] []")
	portdtest.Equal(t, "the conditions then", r.conditions(), nil)
}

func TestABuildThatFailsEverywhereStartsOneSearchForRoomAtATime(t *testing.T) {
	r := newRig(t, `"replicas":48`)
	for i := range 48 {
		r.report(r.add(fmt.Sprintf("n%02d", i%12), api.ServerStarting).Name, `{"state":"Error","message":"no disk"}`)
	}
	r.settle()
	portdtest.Equal(t, "the nodes that wait for the second search", len(r.set.toEvict), 12)
	portdtest.Equal(t, "the warning", r.set.Status.Conditions[0].Message, "servers keep failing on n00, n01, n02, n03, n04, n05, n06, n07, n08, n09 and 2 more, "+
		"which the set avoids while another node has room; the last on n00: s36 (Requested: no disk)")
}

func TestWhatElseEndsARunOfFailures(t *testing.T) {
	for how, end := range map[string]func(*rig){
		"a claim":     func(r *rig) { r.add("n1", api.ServerReady); r.claimed("") },
		"a new build": func(r *rig) { r.release("2") },
	} {
		r := newRig(t, `"replicas":4,"strategy":{}`)
		r.addAll("3 Starting, Ready")
		for i := range 3 {
			r.report(fmt.Sprintf("s%02d", i), `{"state":"Error"}`)
		}
		r.claimed("")
		portdtest.Equal(t, "failing nodes after the claim of an earlier server", r.set.failingNodes.Len(), 1)
		end(r)
		portdtest.Equal(t, "failing nodes after "+how, r.set.failingNodes.Len(), 0)
	}
}

func TestOverflowGoesOnTheServersThatWouldBeStopped(t *testing.T) {
	const settings = `"strategy":{},"scheduling":"Distributed","allocationOverflow":{"labels":{"mode":"last"},"annotations":{"why":"bye"}}`
	r := newRig(t, `"replicas":3,`+settings)
	for _, node := range []string{"a", "b", "c"} {
		r.add(node, api.ServerAllocated, func(s *server) { s.Labels = api.Labels{"mode": "open"} })
	}
	shown := func() string {
		r.settle()
		var all []string
		for i := range 3 {
			s := r.set.servers[fmt.Sprintf("s%02d", i)]
			all = append(all, s.Labels["mode"]+s.Annotations["why"])
		}
		return strings.Join(all, " ")
	}
	for _, step := range []struct {
		do   func()
		want string
	}{
		{func() {}, "open open open"},
		{func() { portdtest.Must(r.tryPut(`"replicas":1,` + settings))(t) }, "lastbye lastbye open"},
		{r.failOver, "lastbye lastbye open"},
		{func() { portdtest.Must(r.tryPut(`"replicas":2,` + settings))(t) }, "lastbye open open"},
		{func() { r.tell(api.Standing{Node: "c", Ready: true, Draining: true}) }, "lastbye open lastbye"},
		{func() { r.setNode("c", true) }, "lastbye open open"},
		{func() { r.release("2") }, "lastbye lastbye lastbye"},
		{func() { portdtest.Must(r.rollback(rollbackRequest{Set: "lobby"}))(t) }, "lastbye open open"},
		{func() { portdtest.Must(r.tryPut(`"replicas":0`))(t) }, "open open open"},
	} {
		step.do()
		portdtest.Equal(t, "the labels and annotations", shown(), step.want)
	}
}

func TestOverflowFollowsTheScaleDownOrder(t *testing.T) {
	const order = `"priorities":[{"type":"Counter","key":"c"}],"scheduling":"Distributed"`
	r := newRig(t, `"replicas":2,`+order)
	for i, node := range []string{"a", "a", "b", "b"} {
		r.add(node, api.ServerAllocated, withCounter("c", int64(9-i), 10))
	}
	marked := func() (names []string) {
		r.settle()
		for name, s := range r.set.servers {
			if s.Labels["last"] != "" && !s.State.Ended() {
				names = append(names, name)
			}
		}
		return slices.Sorted(slices.Values(names))
	}
	portdtest.Must(r.tryPut(order + `,"allocationOverflow":{"labels":{"last":"yes"}}`))(t)
	portdtest.Equal(t, "at first", marked(), []string{"s00", "s01"})
	r.report("s03", `{"counters":{"c":{"count":10}}}`)
	portdtest.Equal(t, "once another comes first", marked(), []string{"s00", "s03"})
	r.report("s02", `{"state":"Shutdown"}`)
	portdtest.Equal(t, "once a match has ended", marked(), []string{"s03"})
}

func TestAStopWaitsForTheBalancers(t *testing.T) {
	r := newRig(t, `"replicas":5,"stopDelay":"10s"`)
	r.addAll("4 Ready, Starting")
	for _, service := range []string{"one", "two"} {
		portdtest.Must(r.setFrontend(frontendChange{Frontend{"lobby", service}, true}))(t)
	}
	stopping := func() (names []string) {
		r.settle()
		r.list()
		for _, s := range r.set.withRole(ignored, ignored) {
			if strings.Contains(fmt.Sprint(r.stops), s.Name) {
				names = append(names, s.Name)
			}
		}
		r.stops = []raftfsm.Stop{}
		return slices.Sorted(slices.Values(names))
	}
	acknowledge := func(service, version string) {
		portdtest.Must(r.acknowledge(acknowledgement{Frontend{"lobby", service}, parseVersion(version)}))(t)
	}
	first := r.report("s00", `{"state":"Shutdown"}`).Version
	r.report("s01", `{"state":"Unhealthy","reason":"HealthCheckFailed"}`)
	r.report("s02", `{"state":"Unhealthy","reason":"Crashed"}`)
	r.report("s03", `{"state":"Shutdown"}`)
	r.report("s04", `{"state":"Shutdown"}`)
	portdtest.Equal(t, "at once: one that has exited, and one that never served", stopping(), []string{"s02", "s04"})
	r.failOver()
	acknowledge("one", r.set.answer().Version)
	portdtest.Equal(t, "after one balancer", stopping(), []string{"s02", "s04"})
	acknowledge("two", first)
	portdtest.Equal(t, "after the other has dropped the first", stopping(), []string{"s00", "s02", "s04"})
	r.report("s03", `{"exitCode":0}`)
	r.wait(9 * time.Second)
	portdtest.Equal(t, "after an exit", stopping(), []string{"s00", "s02", "s03", "s04"})
	r.wait(time.Second)
	portdtest.Equal(t, "after stopDelay", len(stopping()), 5)
}

func TestAStopWaitsForTheBalancersOnANodeThatIsNotReady(t *testing.T) {
	r := newRig(t, `"replicas":1`)
	r.addAll("Ready")
	portdtest.Must(r.setFrontend(frontendChange{Frontend{"lobby", "one"}, true}))(t)
	r.setNode("n1", false)
	r.wait(9 * time.Second)
	portdtest.Equal(t, "whether its lease is stopped before stopDelay", r.set.servers["s00"].isStopping(), false)
	r.wait(time.Second)
	portdtest.Equal(t, "and after it", r.set.servers["s00"].isStopping(), true)
}

func TestTheLastRemovedServersStayReadable(t *testing.T) {
	r := newRig(t, `"replicas":0`)
	r.addAll("130 Ready")
	r.report("s129", `{"state":"Unhealthy","reason":"Crashed","message":"first","exitCode":3,"output":"boom"}`)
	r.report("s129", `{"state":"Shutdown","reason":"Exited","message":"second","exitCode":0}`)
	for i := range 130 {
		r.drop(r.set.servers[fmt.Sprintf("s%02d", i)].Lease)
		if i%45 == 44 {
			r.failOver()
		}
	}
	portdtest.Must(r.delete(deleteRequest{Set: "lobby"}))(t)
	r.wait(23 * time.Hour)
	find := func(name string) *api.Server { return findServer(r.log.View(), serverRef{"lobby", name}) }
	portdtest.Equal(t, "whether the 30th and the 31st are there", []bool{find("s29") != nil, find("s30") != nil}, []bool{false, true})
	last := find("s129")
	portdtest.Equal(t, "why the last ended", fmt.Sprint(last.State, last.Reason, last.Message, *last.ExitCode, last.Output), "ShutdownCrashedfirst3boom")
	r.wait(time.Hour)
	portdtest.Equal(t, "the records after a day", r.log.View().CountRecords(string(removedKind))+len(r.removed), 0)
}
