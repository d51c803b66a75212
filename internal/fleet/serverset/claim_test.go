package serverset

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestClaimsEndUnlessConfirmedAndAtTheirMaxDuration(t *testing.T) {
	r := newRig(t, `"replicas":4,"claims":{"confirmWithin":"10s","maxDuration":"1h"}`)
	r.addAll("4 Ready")
	for _, fields := range []string{`"id":"a"`, `"id":"b"`, `"id":"c","confirmWithin":"1m","maxDuration":"2h"`, `"id":"d"`} {
		r.claimed(fields)
	}
	r.wait(9 * time.Second)
	r.claimed(`"id":"a"`)
	r.report("s01", `{"state":"Allocated"}`)
	r.report("s03", fmt.Sprintf(`{"state":"Ready","ifVersion":%q}`, r.set.servers["s03"].Version))
	r.failOver()
	r.wait(time.Second)
	portdtest.Equal(t, "after confirmWithin", r.states(), "Shutdown:ClaimExpired Allocated Allocated Ready")
	portdtest.Equal(t, "the claim of the one that ended", r.set.servers["s00"].Claim.ID, "a")

	r.report("s02", `{"state":"Allocated"}`)
	portdtest.Equal(t, "a further claim", r.claimed(`"selectors":[{"gameServerState":"Allocated"}]`), "s01")
	r.wait(time.Hour - 11*time.Second)
	portdtest.Equal(t, "before maxDuration", r.states(), "Shutdown:ClaimExpired Allocated Allocated Ready")
	r.wait(time.Second)
	portdtest.Equal(t, "after it", r.states(), "Shutdown:ClaimExpired Shutdown:MaxDuration Allocated Ready")
	portdtest.Equal(t, "the allocations", r.set.answer().Status.Allocations, 5)
}

func TestOnlyAMadeUpIDIsForgotten(t *testing.T) {
	r := newRig(t, `"replicas":3`)
	r.addAll("3 Ready")
	claimBoth := func() []string { return []string{r.claimed(`"id":"own"`), r.claimed(`"id":"auto/x"`)} }
	claimBoth()
	r.wait(autoIDLifetime - time.Second)
	portdtest.Equal(t, "in time", claimBoth(), []string{"s00", "s01"})
	r.wait(time.Second)
	portdtest.Equal(t, "later", claimBoth(), []string{"s00", "s02"})
}

func TestAForgottenIDStaysWithItsNextServer(t *testing.T) {
	r := newRig(t, `"replicas":3`)
	r.addAll("3 Ready")
	const id = `"id":"auto/x"`
	r.claimed(id)
	r.failOver()
	r.wait(autoIDLifetime / 2)
	r.claimed(`"id":"auto/later"`)
	portdtest.Equal(t, "after a failover", r.claimed(id), "s00")
	r.wait(autoIDLifetime / 2)
	portdtest.Equal(t, "once it is forgotten", r.claimed(id), "s02")
	r.failOver()
	portdtest.Equal(t, "after another failover", r.claimed(id), "s02")
	r.report("s00", `{"state":"Shutdown"}`)
	portdtest.Equal(t, "once its first server has ended", r.claimed(id), "s02")
	portdtest.Equal(t, "an id that was made up later", r.claimed(`"id":"auto/later"`), "s01")
}

func TestAnIDThatHadARecordCanBeStoredInAServer(t *testing.T) {
	r := newRig(t, `"replicas":2`)
	r.addAll("2 Ready")
	const id = `"id":"auto/x"`
	r.supports = func(int) bool { return false }
	r.claimed(id)
	r.failOver()
	portdtest.Equal(t, "the records at feature level 1", r.log.View().CountRecords(string(claimKind)), 1)
	portdtest.Equal(t, "the repeat", r.claimed(id), "s00")

	r.report("s00", `{"state":"Shutdown"}`)
	portdtest.Equal(t, "the next claim", r.claimed(id), "s01")
	r.failOver()
	portdtest.Equal(t, "the records at level 2", r.log.View().CountRecords(string(claimKind)), 0)
	portdtest.Equal(t, "its repeat", r.claimed(id), "s01")
}

func TestWhichServerAClaimMatches(t *testing.T) {
	expression := func(key, operator, values string) string {
		return fmt.Sprintf(`"selectors":[{"matchExpressions":[{"key":%q,"operator":%q,"values":[%s]}]}]`, key, operator, values)
	}
	for fields, want := range map[string]string{
		`"lists":{"l":{"addValues":["a","b"]}}`:                                                                                         "s01",
		`"lists":{"l":{"addValues":["set0","set1","a"]}}`:                                                                               "s00",
		`"lists":{"l":{"addValues":["a","b","c","d"]}}`:                                                                                 "",
		`"counters":{"c":{"action":"Increment","amount":3}}`:                                                                            "s02",
		`"counters":{"c":{"action":"Decrement","amount":99}}`:                                                                           "s00",
		`"scheduling":"Distributed","priorities":[{"type":"Counter","key":"c"}]`:                                                        "s00",
		`"priorities":[{"type":"Counter","key":"absent"},{"type":"Counter","key":"c","order":"Descending"}],"scheduling":"Distributed"`: "s02",
		`"priorities":[{"type":"List","key":"l","order":"Descending"}]`:                                                                 "s01",
		`"scheduling":"Distributed"`:                                                                                                    "s02",
		`"selectors":[{"matchLabels":{"agones.dev/fleet":"lobby","mode":"team"}}]`:                                                      "s01",
		`"selectors":[{"matchLabels":{"agones.dev/gameserverset":"other"}}]`:                                                            "",
		expression("mode", "In", `"x","team"`):                                                                                          "s01",
		expression("mode", "NotIn", `"duel","team"`):                                                                                    "s02",
		expression("mode", "Exists", ``):                                                                                                "s00",
		expression("mode", "DoesNotExist", ``):                                                                                          "s02",
		expression("agones.dev/fleet", "NotIn", `"lobby"`):                                                                              "",
	} {
		r := newRig(t, `"replicas":4`)
		mode := func(value string) func(*server) { return func(s *server) { s.Labels = api.Labels{"mode": value} } }
		r.add("a", api.ServerReady, withList("l", 2, 3), withCounter("c", 9, 10), mode("duel"))
		r.add("a", api.ServerReady, withList("l", 0, 3), withCounter("c", 8, 10), mode("team"))
		r.add("b", api.ServerReady, withList("l", 3, 3), withCounter("c", 0, 10))
		r.add("a", api.ServerAllocated)
		portdtest.Equal(t, fields, r.claimed(fields), want)
	}
}

func TestTheOldestWaiterThatMatchesGetsTheServer(t *testing.T) {
	r := newRig(t, `"replicas":3`)
	r.addAll("3 Starting")
	r.lifetime = endedContext() // so that an expiry or a hang-up is not sent to the controller, which has no inbox
	waiters := map[string]*waiter{}
	for name, w := range map[string]struct {
		age    time.Duration
		fields string
		gone   context.Context
	}{
		"hung up": {4, ``, endedContext()},
		"choosy":  {3, `,"selectors":[{"matchLabels":{"mode":"duel"}}]`, context.Background()},
		"old":     {2, ``, context.Background()},
		"young":   {1, ``, context.Background()},
	} {
		request := claimRequest{Set: "lobby", Waiter: name, Claim: parse[api.ClaimRequest](t, `{"sets":["lobby"]`+w.fields+`}`)}
		waiters[name] = &waiter{waitingClaim{request, epoch.Add(-w.age)}, make(chan struct{}), w.gone}
		r.joinLine(waiters[name])
	}
	r.report("s00", `{"state":"Ready"}`)
	portdtest.Equal(t, "the offers", r.set.offered, map[string]string{"old": "s00"})
	portdtest.Equal(t, "a claim that has not waited", r.claimed(""), "")

	r.withdrawOffer(r.set, "old")
	r.report("s01", `{"state":"Ready","labels":{"mode":"duel"}}`)
	portdtest.Equal(t, "the offers once that one is not used", r.set.offered, map[string]string{"young": "s00", "choosy": "s01"})
	portdtest.Equal(t, "what a waiter takes", portdtest.Must(r.claim(waiters["choosy"].claimRequest))(t).Name, "s01")
	portdtest.Equal(t, "the offers that are left", len(r.set.offers), 1)
}

// lineUp puts a claim with some fields in line, behind those before it.
func (r *rig) lineUp(name, fields string) *waiter {
	r.lifetime = endedContext()
	request := claimRequest{Set: "lobby", Waiter: name, Claim: parse[api.ClaimRequest](r.t, `{"sets":["lobby"]`+fields+`}`)}
	r.serials++
	w := &waiter{waitingClaim{request, epoch.Add(time.Duration(r.serials))}, make(chan struct{}), context.Background()}
	r.joinLine(w)
	return w
}

func TestEveryCopyOfAWaitingClaimEndsWithTheFirst(t *testing.T) {
	r := newRig(t, `"replicas":1`)
	r.addAll("Starting")
	copies := []*waiter{r.lineUp("a", `,"id":"m"`), r.lineUp("b", `,"id":"m"`), r.lineUp("c", `,"id":"m"`)}
	r.report("s00", `{"state":"Ready"}`)
	portdtest.Must(r.claim(copies[0].claimRequest))(t)
	portdtest.Equal(t, "whether the others are served", []bool{copies[1].isServed(), copies[2].isServed()}, []bool{true, true})
	portdtest.Equal(t, "the lines", len(r.lines), 0)
}

func TestAWaiterWhosePlaceALateCallTakesIsWoken(t *testing.T) {
	r := newRig(t, `"replicas":0`)
	live := r.lineUp("a", ``)
	r.joinLine(&waiter{live.waitingClaim, make(chan struct{}), t.Context()})
	portdtest.Equal(t, "whether it is woken", live.isServed(), true)
}

func TestTheOldestWaiterGoesFirstThoughItRejoinsLast(t *testing.T) {
	r := newRig(t, `"replicas":1`)
	r.addAll("Ready")
	r.rejoining = true
	young := r.lineUp("young", ``)
	r.joinLine(&waiter{waitingClaim{claimRequest{Set: "lobby", Waiter: "old", Claim: young.Claim}, epoch}, make(chan struct{}), context.Background()})
	r.startOffers()
	portdtest.Equal(t, "the offers", r.set.offered, map[string]string{"old": "s00"})
}

func TestAWaiterIsOfferedRoomInAMatch(t *testing.T) {
	r := newRig(t, `"replicas":1`)
	r.add("a", api.ServerAllocated, withCounter("c", 1, 1))
	r.lineUp("ready", ``)
	r.lineUp("room", `,"selectors":[{},{"gameServerState":"Allocated"}],"counters":{"c":{"action":"Increment"}}`)
	portdtest.Equal(t, "the offers while it is full", len(r.set.offered), 0)
	r.report("s00", `{"counters":{"c":{"action":"Decrement"}}}`)
	portdtest.Equal(t, "the offers then", r.set.offered, map[string]string{"room": "s00"})
}

func TestAnOfferThatIsPassedOnServesAWaiterOnce(t *testing.T) {
	r := newRig(t, `"replicas":2`)
	r.addAll("Ready")
	first := r.lineUp("first", `,"selectors":[{"matchExpressions":[{"key":"k","operator":"DoesNotExist"}]}]`)
	r.report("s00", `{"labels":{"k":"v"}}`)
	r.joinLine(&waiter{first.waitingClaim, make(chan struct{}), context.Background()})
	r.lineUp("second", ``)
	r.set.replace(nil, &server{Server: api.Server{Name: "s01", State: api.ServerReady, Node: "n1", Revision: 1}})
	r.offerAll(r.set)
	portdtest.Equal(t, "the offers", r.set.offered, map[string]string{"first": "s01", "second": "s00"})
}

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestABallotKeepsOtherCopiesFromTakingAServer(t *testing.T) {
	r := newRig(t, `"replicas":2`)
	r.addAll("2 Ready")
	prepare := func(number uint64, sets ...string) promise {
		return r.prepare(ballotRequest{"lobby", "m", ballot{Number: number, Sets: sets}})
	}
	take := func(number uint64) (*api.Server, error) {
		return r.claim(claimRequest{Set: "lobby", Ballot: number, Claim: &api.ClaimRequest{ID: "m"}})
	}
	prepare(5, "lobby", "a")
	r.failOver()
	portdtest.Equal(t, "what a higher ballot learns", prepare(7, "lobby", "b").Before, ballot{Number: 5, Sets: []string{"lobby", "a"}})
	portdtest.Equal(t, "what a lower one learns", prepare(6, "lobby").Before, ballot{Number: 7, Sets: []string{"lobby", "b", "a"}})
	for _, number := range []uint64{0, 5, 6} {
		_, err := take(number)
		portdtest.Equal(t, fmt.Sprint("whether the ballot ", number, " is contested"), isContested(err), true)
	}
	portdtest.Equal(t, "what the highest takes", portdtest.Must(take(7))(t).Name, "s00")
	portdtest.Equal(t, "what any copy gets then", []string{portdtest.Must(take(0))(t).Name, prepare(9, "lobby").Held.Name}, []string{"s00", "s00"})
}

func TestAnEndedMatchIsNotReplacedBeforeTheAutoscalerHasSeenIt(t *testing.T) {
	r := newRig(t, `"replicas":3`)
	r.lifetime = endedContext()
	r.addAll("2 Allocated, Ready")
	r.set.matches.awaited = true
	r.report("s00", `{"state":"Shutdown"}`)
	r.report("s01", `{"state":"Shutdown"}`)
	r.settle()
	portdtest.Equal(t, "new servers, before", r.set.count[unplaced], 0)
	r.judgeMatches(r.set, 1)
	r.settle()
	portdtest.Equal(t, "new servers, once it has kept the replicas after one match", r.set.count[unplaced], 1)
}
