package sets

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// It comes first, so that the other tests run while it waits.
func TestAServerThatNeverStartsIsAnErrorAndIsLaterReplaced(t *testing.T) {
	f, began := serve(t, "n1"), time.Now()
	f.put("lobby", 1, `"startTimeout":"1s"`)
	failed := f.await("lobby", tally{"Error": 1})[0]
	notBefore(t, "the Error", began, time.Second)
	f.refuses(api.ErrConflict, "state", "POST", pathOf(failed), `{"state":"Ready"}`)
	f.put("lobby", 1)

	f.members[0].Kill()
	f.members[0].Restart()
	equal(t, "its next state", must[api.Server](f, "GET", pathOf(failed)+"?wait=55s&after="+failed.Version, "").State, api.ServerShutdown)
	notBefore(t, "the stop", began, 31*time.Second)
	f.await("lobby", tally{"Shutdown": 1, "Starting": 1})
}

func TestServersAreListedByStateNodeAndPage(t *testing.T) {
	f := serve(t, "n1", "n10")
	f.put("lobby2", 1, `"nodeSelector":{"no":"node"}`)
	servers := f.warm("lobby", 6, `"scheduling":"Distributed"`)
	reserved := f.report(f.servers("lobby", "node=n1")[0], `{"state":"reserved","labels":{"state":"Ready","node":"n10"}}`)
	for query, want := range map[string]int{"state=ready": 5, "state=Reserved": 1, "state=Pending": 0, "node=N10": 3, "node=n1&state=Ready": 2, "node=n": 0, "stale=true": 6} {
		equal(t, query, len(f.servers("lobby", query)), want)
	}
	equal(t, "one by its name", f.reread(reserved), reserved)
	portdtest.Contains(t, f.text("GET", "/v1/sets/lobby/servers?node=n", ""), `"items":[]`)

	first := must[api.List[api.Server]](f, "GET", "/v1/sets/lobby/servers?limit=4", "")
	second := must[api.List[api.Server]](f, "GET", "/v1/sets/lobby/servers?limit=4&cursor="+first.Next, "")
	equal(t, "the pages", []any{namesOf(first.Items...), namesOf(second.Items...), second.Next}, []any{namesOf(servers[:4]...), namesOf(servers[4:]...), ""})
	f.refuses(api.ErrNotFound, "", "GET", "/v1/sets/lobby2/servers/"+reserved.Name, "")
	f.refuses(api.ErrNotFound, "", "POST", "/v1/sets/none/servers/"+reserved.Name, `{}`)
}

func TestAChangeIsMadeWholeOrNotAtAll(t *testing.T) {
	f := serve(t, "n1")
	s := f.warm("lobby", 1, `"template":{"labels":{"a":"1"},"ports":[{}],"players":{"initialCapacity":8},"counters":{"c":{"capacity":10}},"lists":{"l":{"capacity":2,"values":["x"]}}}`)[0]
	f.refuses(api.ErrInvalid, "counters.c.count", "POST", pathOf(s), `{"state":"Reserved","labels":{"b":"2"},"counters":{"c":{"count":11}}}`)
	f.refuses(api.ErrConflict, "counters.c.amount", "POST", pathOf(s), `{"labels":{"b":"2"},"counters":{"c":{"action":"Increment","amount":11}}}`)
	f.refuses(api.ErrConflict, "lists.l.addValues", "POST", pathOf(s), `{"labels":{"b":"2"},"lists":{"l":{"addValues":["y","z"]}}}`)
	equal(t, "after a refusal", f.reread(s), s)

	changed := f.report(s, `{"labels":{"b":"2"},"players":{"count":9,"capacity":9},"counters":{"c":{"action":"Increment","amount":10}},"lists":{"l":{"deleteValues":["x"],"addValues":["y","y","z"]}}}`)
	s.Labels["b"], s.Players, s.Version = "2", &api.Counter{Count: 9, Capacity: 9}, changed.Version
	s.Counters["c"], s.Lists["l"] = api.Counter{Count: 10, Capacity: 10}, api.ValueList{Capacity: 2, Values: []string{"y", "z"}}
	equal(t, "the answer", changed, s)
	equal(t, "what is stored", f.reread(s), s)

	f.report(s, `{"annotations":{"kept":"a\nb","gone":""}}`)
	changed = f.report(s, `{"labels":{"a":null,"c":"3"},"annotations":{"gone":null,"absent":null}}`)
	equal(t, "after nulls", []map[string]string{changed.Labels, changed.Annotations}, []map[string]string{{"b": "2", "c": "3"}, {"kept": "a\nb"}})
}

func TestIfVersionKeepsALateRetryHarmless(t *testing.T) {
	f := serve(t, "n1")
	ready := f.warm("lobby", 1)[0]
	increment := fmt.Sprintf(`{"ifVersion":%q,"counters":{"c":{"action":"Increment"}}}`, ready.Version)
	f.report(ready, increment)
	f.refuses(api.ErrConflict, "ifVersion", "POST", pathOf(ready), increment)
	equal(t, "the count", f.reread(ready).Counters["c"].Count, 1)

	first := f.claim(`{"sets":["lobby"]}`)
	f.refuses(api.ErrConflict, "ifVersion", "POST", pathOf(first), `{"state":"Ready"}`)
	f.refuses(api.ErrConflict, "ifVersion", "POST", pathOf(first), `{"state":"Reserved"}`)
	giveBack := fmt.Sprintf(`{"state":"Ready","ifVersion":%q}`, first.Version)
	f.report(first, giveBack)
	second := f.claim(`{"sets":["lobby"]}`)
	f.refuses(api.ErrConflict, "ifVersion", "POST", pathOf(first), giveBack)

	f.claim(`{"sets":["lobby"],"selectors":[{"gameServerState":"Allocated"}]}`)
	f.refuses(api.ErrConflict, "ifVersion", "POST", pathOf(second), fmt.Sprintf(`{"state":"Ready","ifVersion":%q}`, second.Version))
}

func TestReservedReturnsToReadyOnlyAfterReserveFor(t *testing.T) {
	f := serve(t, "n1")
	servers, began := f.warm("lobby", 3), time.Now()
	f.reportAll(servers[:2], `{"state":"Reserved","reserveFor":"2s"}`)
	f.report(servers[0], `{"state":"Reserved"}`)
	f.report(servers[1], `{"state":"Allocated"}`)
	f.report(servers[2], `{"state":"Reserved","reserveFor":"2s"}`)
	f.report(servers[2], `{"labels":{"a":"b"}}`)
	f.awaitState(servers[2], api.ServerReady)
	notBefore(t, "the return", began, 2*time.Second)
	equal(t, "the states", tallyOf(f.servers("lobby", ""), byState), tally{"Reserved": 1, "Allocated": 1, "Ready": 1})
}

func TestAStoppedServerKeepsItsPortsUntilTheyAreFreed(t *testing.T) {
	f := serve(t, "n1")
	servers := f.warm("lobby", 2, `"stopGrace":"1h"`)
	f.report(servers[0], `{"state":"Shutdown"}`)
	portdtest.Contains(t, f.text("GET", "/v1/leases?id="+leaseIDOf(servers[0]), ""), `"stopping":true`)
	f.report(servers[1], `{"state":"Allocated"}`)
	f.report(servers[1], `{"state":"Unhealthy"}`)
	f.await("lobby", tally{"Shutdown": 2, "Starting": 2})
	f.awaitOneToOne("lobby")

	for _, s := range servers {
		for _, state := range []string{"Ready", "Reserved", "Allocated"} {
			f.refuses(api.ErrConflict, "state", "POST", pathOf(s), fmt.Sprintf(`{"state":%q,"ifVersion":%q}`, state, f.reread(s).Version))
		}
		f.refuses(api.ErrPortConflict, "ports[0].hostPort", "POST", "/v1/allocate", fmt.Sprintf(`{"node":"n1","id":"x","ports":[{"hostPort":%d}]}`, s.Ports[0].HostPort))
		f.free(s)
		f.awaitRemoved(s)
	}
	f.await("lobby", tally{"Starting": 2})
}

func TestAStoppedServerGoesWhenStopGraceEnds(t *testing.T) {
	f := serve(t, "n1")
	for _, grace := range []time.Duration{0, time.Second} {
		set := fmt.Sprint("grace", grace)
		s, began := f.warm(set, 1, fmt.Sprintf(`"stopGrace":%q`, grace))[0], time.Now()
		f.scale(set, 0)
		f.awaitRemoved(s)
		notBefore(t, "the end", began, grace)
		equal(t, "the leases", f.leases(""), nil)
	}
}

func TestAServerWhoseLeaseIsGoneIsReplaced(t *testing.T) {
	f := serve(t, "n1")
	f.warm("lobby", 1)
	claimed := f.claim(`{"sets":["lobby"],"id":"match"}`)
	f.text("POST", "/v1/sync", `{"node":"n1","leases":[],"upToSerial":1000}`)
	equal(t, "leases after a sync without it", len(f.leases("")), 1)
	f.free(claimed)
	removed := f.awaitRemoved(claimed)
	equal(t, "what stays of it", fmt.Sprint(removed.State, " ", removed.Reason, " ", removed.Claim.ID), "Shutdown Deleted match")
	f.await("lobby", tally{"Starting": 1})
	f.findsNone(`{"sets":["lobby"],"id":"match"}`)
}

func TestWatchesWakeForTheirSubject(t *testing.T) {
	f := serve(t, "n1")
	servers := f.warm("lobby", 2)
	type versioned struct{ Version string }
	var watches errgroup.Group
	paths := []string{"/v1/sets?", "/v1/sets/lobby?", "/v1/sets/lobby/servers?", "/v1/sets/lobby/servers?state=Shutdown&", pathOf(servers[0]) + "?", "/v1/leases?node=n1&"}
	for _, path := range paths {
		before := must[versioned](f, "GET", path, "")
		equal(t, "after an idle wait on "+path, must[versioned](f, "GET", path+"wait=10ms&after="+before.Version, ""), before)
		watches.Go(func() error {
			after, err := call[versioned](f, "GET", path+"wait=5m&after="+before.Version, "")
			if after == before {
				return fmt.Errorf("%s woke without a change", path)
			}
			return err
		})
	}
	other := make(chan error, 1)
	go func() { other <- f.try("GET", pathOf(servers[1])+"?wait=5m&after="+servers[1].Version, "") }()
	eventually(t, "the watches", float64(len(paths)+1), func() float64 { return f.metrics()["portd_watches"] })

	f.report(servers[0], `{"state":"Shutdown"}`)
	portdtest.NoError(t, watches.Wait())
	f.free(servers[1])
	portdtest.NoError(t, <-other)
	f.refuses(api.ErrNotFound, "", "POST", pathOf(servers[1]), `{"state":"Shutdown"}`)
}

func TestAWatchOfANodeWakesOnlyForItsServers(t *testing.T) {
	f := serve(t, "a", "b")
	f.warm("lobby", 2, `"scheduling":"Distributed"`)
	const path = "/v1/sets/lobby/servers?node=a"
	before := must[api.List[api.Server]](f, "GET", path, "")
	woken := make(chan api.List[api.Server], 1)
	go func() {
		list, _ := call[api.List[api.Server]](f, "GET", path+"&wait=5m&after="+before.Version, "")
		woken <- list
	}()
	eventually(t, "the watches", 1, func() float64 { return f.metrics()["portd_watches"] })
	f.report(f.servers("lobby", "node=b")[0], `{"state":"Allocated"}`)
	equal(t, "after a change on another node", must[api.List[api.Server]](f, "GET", path, ""), before)
	changed := f.report(before.Items[0], `{"state":"Allocated"}`)
	equal(t, "what the watch returns", (<-woken).Items, []api.Server{changed})
	f.refuses(api.ErrNotFound, "", "GET", "/v1/sets/none/servers?node=a", "")
}
