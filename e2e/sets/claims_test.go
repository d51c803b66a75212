package sets

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestAClaimTakesOnlyAReadyServer(t *testing.T) {
	f := serve(t, "n1")
	f.put("lobby", 4)
	servers := f.await("lobby", tally{"Starting": 4})
	for i, state := range []string{"Reserved", "Error", "Ready"} {
		f.report(servers[i], fmt.Sprintf(`{"state":%q}`, state))
	}
	claimed, want := f.claim(`{"sets":["Lobby"]}`), servers[2]
	want.State, want.Version, want.Claim = api.ServerAllocated, claimed.Version, &api.ServerClaim{At: claimed.Claim.At}
	equal(t, "the answer", claimed, want)
	equal(t, "what is stored", f.reread(claimed), want)
	f.findsNone(`{"sets":["lobby"]}`)
}

func TestSetsAreTriedInOrder(t *testing.T) {
	f := serve(t, "n1")
	f.warm("green", 1)
	f.warm("blue", 2)
	claim := func(id string) string { return fmt.Sprintf(`{"sets":["missing","green","blue"],"id":%q}`, id) }
	first, second := f.claim(claim("first")), f.claim(claim("second"))
	equal(t, "the sets", []string{first.Set, second.Set}, []string{"green", "blue"})

	f.release(first)
	equal(t, "a repeat, now that an earlier set has a server", f.claim(claim("second")), second)
	equal(t, "the id of a server that was given back", f.claim(claim("first")).Set, "green")
	equal(t, "the last", f.claim(claim("third")).Set, "blue")
	f.findsNone(claim("fourth"))
}

func TestCopiesOfAClaimGetOneServer(t *testing.T) {
	f := serve(t, "n1")
	f.warm("green", 1)
	f.warm("blue", 5)
	for id, sets := range []string{`"green","blue"`, `"blue"`} {
		var copies errgroup.Group
		answers := make([]api.Server, 20)
		for i := range answers {
			copies.Go(func() (err error) {
				answers[i], err = call[api.Server](f, "POST", "/v1/claim", fmt.Sprintf(`{"sets":[%s],"id":"match/%d","counters":{"c":{"action":"Increment"}}}`, sets, id))
				return err
			})
		}
		portdtest.NoError(t, copies.Wait())
		equal(t, "the servers", len(namesOf(answers...)), 1)
		equal(t, "the count", f.reread(answers[0]).Counters["c"].Count, 1)
	}
	equal(t, "blue", tallyOf(f.servers("blue", ""), byState), tally{"Ready": 4, "Allocated": 1})
}

func TestSelectorsAreTriedInOrder(t *testing.T) {
	f := serve(t, "n1")
	servers := f.warm("lobby", 4, `"template":{"ports":[{}],"counters":{"rooms":{"capacity":10}},"lists":{"guests":{"capacity":3}}}`)
	f.report(servers[1], `{"labels":{"mode":"duel"},"counters":{"rooms":{"count":3}}}`)
	f.report(servers[2], `{"counters":{"rooms":{"count":10}},"lists":{"guests":{"addValues":["ada"]}}}`)
	f.report(servers[3], `{"lists":{"guests":{"addValues":["x","y"],"capacity":2}}}`)
	for selectors, want := range map[string]int{
		`{"matchLabels":{"mode":"duel"}},{}`:                             1,
		`{"matchLabels":{"mode":"team"}},{}`:                             0,
		`{"gameServerState":"allocated"},{"gameServerState":"ready"}`:    0,
		`{"counters":{"rooms":{"minCount":3,"maxCount":3}}}`:             1,
		`{"counters":{"rooms":{"minCount":4,"maxCount":0}}}`:             2,
		`{"counters":{"rooms":{"minAvailable":7,"maxAvailable":7}}}`:     1,
		`{"lists":{"guests":{"containsValue":"ada","minAvailable":2}}}`:  2,
		`{"lists":{"guests":{"maxAvailable":1}}}`:                        3,
		`{"counters":{"rooms":{"minAvailable":11}}},{"lists":{"no":{}}}`: -1,
	} {
		body := `{"sets":["lobby"],"selectors":[` + selectors + `]}`
		if want < 0 {
			f.findsNone(body)
			continue
		}
		claimed := f.claim(body)
		equal(t, selectors, claimed.Name, servers[want].Name)
		f.release(claimed)
	}
}

func TestClaimsFillTheRoomsOfOneServerBeforeTheNext(t *testing.T) {
	f := serve(t, "n1")
	f.warm("lobby", 3, `"template":{"ports":[{}],"counters":{"rooms":{"capacity":4}}}`)
	const room = `{"sets":["lobby"],"id":"%d","selectors":[{"gameServerState":"Allocated","counters":{"rooms":{"minAvailable":1}}},{}],
		"labels":{"open":"yes"},"counters":{"rooms":{"action":"Increment"}},"lists":{"matches":{"addValues":["%[1]d"]}}}`
	var claims errgroup.Group
	for i := range 16 {
		claims.Go(func() error { return f.try("POST", "/v1/claim", fmt.Sprintf(room, i%8)) })
	}
	portdtest.NoError(t, claims.Wait())
	equal(t, "the servers", tallyOf(f.servers("lobby", ""), func(s api.Server) string {
		return fmt.Sprint(s.State, " ", s.Labels["open"], " ", s.Counters["rooms"].Count, len(s.Lists["matches"].Values))
	}), tally{"Allocated yes 4 4": 2, "Ready  0 0": 1})
}

func TestAClaimSetsCapacityFirstAndStaysWithinIt(t *testing.T) {
	f := serve(t, "n1")
	f.warm("lobby", 1, `"template":{"ports":[{}],"counters":{"up":{"count":1,"capacity":2},"down":{"count":1}},"lists":{"l":{"capacity":1,"values":["a"]}}}`)
	f.refuses(api.ErrInvalid, "counters.up.count", "POST", "/v1/claim", `{"sets":["lobby"],"counters":{"up":{"count":3}}}`)
	f.findsNone(`{"sets":["lobby"],"counters":{"up":{"action":"Increment","amount":2}}}`)
	f.findsNone(`{"sets":["lobby"],"lists":{"l":{"addValues":["a","b"]}}}`)
	s := f.claim(`{"sets":["lobby"],"counters":{"up":{"action":"Increment","amount":4,"capacity":5},"down":{"action":"Decrement","amount":9}},
		"lists":{"l":{"addValues":["a","b","b","c"],"capacity":3}}}`)
	equal(t, "the counters", s.Counters, map[string]api.Counter{"up": {Count: 5, Capacity: 5}, "down": {Capacity: 1000}})
	equal(t, "the list", s.Lists["l"], api.ValueList{Capacity: 3, Values: []string{"a", "b", "c"}})
}

func TestPackedClaimsFillANodeAndDistributedOnesSpread(t *testing.T) {
	f := serve(t)
	for node, capacity := range map[string]int{"a": 2, "b": 3, "c": 2} {
		f.patchNode(node, fmt.Sprintf(`{"capacity":%d}`, capacity))
	}
	f.warm("lobby", 7, `"priorities":[{"type":"Counter","key":"c"}]`)
	preferred := f.report(f.servers("lobby", "node=b")[2], `{"counters":{"c":{}}}`)
	for _, scheduling := range []struct{ patch, want string }{{`{}`, "bbbaacc"}, {`{"scheduling":"Distributed"}`, "bacbacb"}} {
		f.text("PATCH", "/v1/sets/lobby", scheduling.patch)
		var claimed []api.Server
		var nodes string
		for i := range 7 {
			claimed = append(claimed, f.claim(`{"sets":["lobby"]}`))
			nodes += claimed[i].Node
		}
		equal(t, "the first server", claimed[0].Name, preferred.Name)
		equal(t, "the nodes", nodes, scheduling.want)
		for _, s := range claimed {
			f.release(s)
		}
	}
}
