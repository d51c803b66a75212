package history

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// serveWithTokens returns an admin named ops, an agent named relay, an app named matchmaker, and a reader.
func serveWithTokens(t *testing.T) (ops, relay, matchmaker, reader user) {
	t.Parallel()
	tokens := filepath.Join(t.TempDir(), "tokens")
	portdtest.NoError(t, os.WriteFile(tokens, []byte("t-ops admin name=ops\nt-relay agent n* NAME=Relay\r\nt-mm app name=matchmaker\nt-read read\n"), 0o600))
	m := portdtest.Serve(t, "--token-file", tokens)
	return user{t, m, "t-ops"}, user{t, m, "t-relay"}, user{t, m, "t-mm"}, user{t, m, "t-read"}
}

func TestEachChangeIsOneEventWithItsToken(t *testing.T) {
	ops, relay, matchmaker, reader := serveWithTokens(t)
	for range 2 { // a repeat changes nothing
		ops.do("PUT", "/v1/ranges/voice", `{"ports":"9000-9009"}`)
		relay.do("PUT", "/v1/nodes/n1", `{"address":"10.0.0.1"}`)
		relay.do("POST", "/v1/allocate", `{"node":"n1","id":"call","ttl":"1h","labels":{"app":"relay"},"ports":[{"range":"voice","count":2}]}`)
		matchmaker.do("PUT", "/v1/placements/spot", `{"ports":[{}]}`)
		ops.do("PUT", "/v1/autoscalers/other", `{"policy":{"type":"Buffer","buffer":{"bufferSize":1,"maxReplicas":2}}}`)
		ops.do("PUT", "/v1/services/web", `{"ports":[{"port":80,"nodePort":30080}]}`)
		ops.do("PUT", "/v1/sets/empty", `{"template":{"ports":[{}],"env":{"KEY":"secret"}}}`)
	}
	relay.do("POST", "/v1/renew", `{"node":"n1","ids":["call"]}`)
	relay.do("POST", "/v1/nodes/n1/heartbeat", "")
	ops.do("PATCH", "/v1/ranges/voice", `{"cooldown":"1s"}`)
	ops.do("PATCH", "/v1/sets/empty", `{"scheduling":"Distributed"}`)
	ops.do("PATCH", "/v1/services/web", `{"labels":{"app":"web"}}`)
	ops.do("POST", "/v1/free", `{"node":"n1","id":"call"}`)
	matchmaker.do("DELETE", "/v1/placements/spot", "")
	for _, path := range []string{"ranges/voice", "autoscalers/other", "services/web", "sets/empty"} {
		ops.do("DELETE", "/v1/"+path, "")
	}
	reader.await("kind=set&action=removed")
	relay.do("PATCH", "/v1/nodes/n1", `{"heartbeatTTL":"1s"}`)
	portdtest.Eventually(t, func() error {
		if events := reader.events("", "kind=node"); len(events) < 3 || events[2].Object.(*api.Node).Status.Ready {
			return fmt.Errorf("the node's events are %q", brief(events))
		}
		return nil
	})
	ops.do("DELETE", "/v1/nodes/n1", "")

	for filter, want := range map[string][]string{
		"id=call":                      {"lease granted by relay", "lease ended freed by ops"},
		"port=9001":                    {"lease granted by relay", "lease ended freed by ops"},
		"label=app=relay&node=N1":      {"lease granted by relay", "lease ended freed by ops"},
		"id=placement/spot":            {"lease granted by matchmaker", "lease ended released by matchmaker"},
		"kind=placement&node=n1":       {"placement created by matchmaker", "placement removed by matchmaker"},
		"kind=Range":                   {"range created by ops", "range changed by ops", "range removed by ops"},
		"name=n1":                      {"node created by relay", "node changed by relay", "node changed", "node removed by ops"},
		"set=other":                    {"autoscaler created by ops", "autoscaler removed by ops"},
		"port=30080":                   {"service created by ops", "service changed by ops", "service removed by ops"},
		"name=empty":                   {"set created by ops", "set changed by ops", "set changed by ops", "set removed"},
		"node=n2":                      nil,
		"kind=range&node=n1":           nil,
		"until=2020-01-01T00:00Z":      nil,
		"since=2999-01-01T00:00+02:00": nil,
	} {
		portdtest.Equal(t, filter, brief(reader.events("", filter+"&limit=2")), want)
	}
	all := reader.events("", "limit=3")
	portdtest.Equal(t, "the number of all events", len(all), 22)
	portdtest.Equal(t, "the last", brief(must(reader.page("last=2&kind=node"))(t).Items), []string{"node changed", "node removed by ops"})
	for u, want := range map[user]string{reader: api.Hidden, matchmaker: api.Hidden, relay: "secret"} {
		portdtest.Equal(t, "the env for "+u.token, u.await("kind=set").Object.(*api.Set).Template.Env["KEY"], want)
	}
}

func TestAClaimsEventsTellWhyItsMatchEnded(t *testing.T) {
	ops, relay, matchmaker, reader := serveWithTokens(t)
	relay.do("PUT", "/v1/nodes/n1", `{}`)
	ops.do("PUT", "/v1/sets/arena", `{"replicas":1,"stopGrace":"0s","template":{"ports":[{}],"counters":{"goals":{"capacity":100}}}}`)
	name := reader.await("kind=server&node=n1").Object.(*api.Server).Name
	path := "/v1/sets/arena/servers/" + name
	relay.do("POST", path, `{"state":"Ready"}`)
	matchmaker.do("POST", "/v1/claim", `{"sets":["arena"],"id":"match-7"}`)

	// Many of these share a commit.
	cursor := reader.now()
	var reports errgroup.Group
	for range 40 {
		reports.Go(func() error {
			return portdtest.ErrorOf(try[api.Server](relay, "POST", path, `{"counters":{"goals":{"action":"Increment","amount":1}}}`))
		})
	}
	portdtest.NoError(t, reports.Wait())
	events := reader.events(cursor, "")
	portdtest.Equal(t, "the events of the reports", brief(events), slices.Repeat([]string{"server changed Allocated by relay"}, 40))
	for i, e := range events {
		portdtest.Equal(t, "the goals", e.Object.(*api.Server).Counters["goals"].Count, int64(i+1))
	}

	relay.do("POST", path, `{"state":"Unhealthy","reason":"Crashed","exitCode":139,"output":"segfault"}`)
	last := ops.await("claim=match-7&action=removed").Object.(*api.Server)
	portdtest.Equal(t, "the end", fmt.Sprint(last.Reason, " ", *last.ExitCode, " ", last.Output), "Crashed 139 segfault")
	portdtest.Equal(t, "the output for a reader", reader.await("claim=match-7&action=removed").Object.(*api.Server).Output, api.Hidden)
	portdtest.Equal(t, "its life", slices.Compact(brief(reader.events("", "name="+name))), []string{
		"server created Pending", "server changed Starting", "server changed Ready by relay", "server changed Allocated by matchmaker",
		"server changed Allocated by relay", "server changed Unhealthy by relay", "server changed Shutdown", "server removed Shutdown",
	})
	portdtest.Equal(t, "its lease", brief(reader.events("", "set=arena&id=set/arena/"+name)), []string{"lease granted", "lease ended released"})
}

func TestAWaiterIsAnsweredOnlyForWhatMatches(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t)
	u := user{t: t, member: m}
	cursor, answered := u.now(), make(chan []api.ChangeEvent)
	go func() {
		page, _ := u.page("wait=1m&label=wanted=yes&after=" + cursor)
		answered <- page.Items
	}()
	awaitWaiter(t, m)
	for i := range 20 {
		u.do("POST", "/v1/allocate", fmt.Sprintf(`{"node":"n%d","id":"a","ports":[{}],"labels":{"wanted":"no"}}`, i))
	}
	u.do("POST", "/v1/allocate", `{"node":"n1","id":"b","ports":[{}],"labels":{"wanted":"yes"}}`)
	portdtest.Equal(t, "the answer", brief(<-answered), []string{"lease granted"})

	// A wait that ends has passed over what does not match.
	page := must(u.page("wait=20ms&id=none&after=" + cursor))(t)
	portdtest.Equal(t, "the events after it", brief(append(page.Items, u.events(page.Next, "")...)), nil)
}

func TestHistorySaysWhoHeldAPort(t *testing.T) {
	ops, relay, _, reader := serveWithTokens(t)
	// between returns an instant that is in a millisecond of its own.
	between := func() time.Time {
		time.Sleep(2 * time.Millisecond)
		defer time.Sleep(2 * time.Millisecond)
		return time.Now().Add(time.Nanosecond)
	}
	allocate := func(u user, id string) {
		u.do("POST", "/v1/allocate", `{"node":"n1","id":"`+id+`","ports":[{"hostPort":9000,"count":3}]}`)
	}
	// A shard's history begins with its first commit, which may come just after the member is ready.
	portdtest.Eventually(t, func() error {
		if asked := between(); !reader.history("id=first").CompleteSince.Before(asked) {
			return errors.New("a history has yet to begin")
		}
		return nil
	})
	before := between()
	allocate(relay, "first")
	duringFirst := between()
	ops.do("POST", "/v1/free", `{"node":"n1","id":"first"}`)
	free := between()
	allocate(ops, "second")
	relay.do("POST", "/v1/sync", `{"node":"n1","leases":[],"upToSerial":99}`)
	allocate(relay, "first")
	held := between()

	const first, second, third = "first by relay, freed by ops", "second by ops, synced by relay", "first by relay,  by "
	for query, want := range map[string][]string{
		"port=9002&at=" + param(duringFirst):                         {first},
		"port=9000&at=" + param(held):                                {third},
		"port=9000&at=" + param(free):                                nil,
		"port=9000&at=" + param(before):                              nil,
		"port=9003&at=" + param(duringFirst):                         nil,
		"port=9001&since=" + param(free):                             {second, third},
		"port=9001&since=" + param(before) + "&until=" + param(free): {first},
		"id=first": {first, third},
	} {
		for _, node := range []string{"", "&node=n1"} {
			var got []string
			for cursor, more := "", true; more; more = cursor != "" {
				page := reader.history(query + node + "&limit=1&cursor=" + cursor)
				for _, h := range page.Items {
					got = append(got, fmt.Sprintf("%s by %s, %s by %s", h.ID, h.By, h.Reason, h.EndedBy))
					portdtest.Equal(t, "it has endedAt", !h.EndedAt.IsZero(), h.Reason != "")
				}
				portdtest.Equal(t, "it is complete from the start", page.CompleteSince.Before(before), true)
				cursor = page.Next
			}
			portdtest.Equal(t, query+node, got, want)
		}
	}
	createdAt := reader.history("id=second").Items[0].CreatedAt
	portdtest.Equal(t, "the leases at the createdAt of one", len(reader.history("id=second&at="+param(createdAt)).Items), 1)
}

func TestBadQuestionsNameTheirParameter(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t)
	u := user{t: t, member: m}
	cursor := u.now()
	for path, field := range map[string]string{
		"events?after=7": "after", "events?after=" + cursor[1:]: "after", "events?kind=leases": "kind", "events?kind=": "kind", "events?action=freed": "action",
		"events?set=a/b": "set", "events?claim=": "claim", "events?port=0": "port", "events?limit=0": "limit", "events?wait=6m": "wait",
		"events?since=yesterday": "since", "events?since=2027-01-04T14:02": "since", "events?since=2027-01-04T14:02Z&until=2027-01-04T14:01Z": "until",
		"events?last=0": "last", "events?last=1&after=now": "last", "events?nodes=n1": "nodes",
		"history?node=n1": "port", "history?port=1&at=now": "at", "history?port=1&at=2027-01-04T14:02Z&since=2027-01-04T14:02Z": "at", "history?port=1&cursor=x": "cursor",
	} {
		err := api.AsError(portdtest.ErrorOf(try[struct{}](u, "GET", "/v1/"+path, "")))
		portdtest.Equal(t, path, fmt.Sprint(err.Code, " ", err.Field), "invalid "+field)
	}

	m.Stop()
	m.Flags = []string{"--history", "0"}
	m.Restart()
	must(m.Allocate("n1", "a", api.Port{}))(t)
	for _, path := range []string{"/v1/events", "/v1/history?port=7000"} {
		portdtest.Fails(t, portdtest.ErrorOf(try[struct{}](u, "GET", path, "")), api.ErrConflict, "--history 0")
	}

	for _, flags := range []string{"--history -1h", "--history-size 0", "--history-size much"} {
		exit := portdtest.Run(t, append([]string{"serve", "--data-dir", t.TempDir()}, strings.Fields(flags)...)...)
		portdtest.Equal(t, flags, exit.Code, 2)
		portdtest.Contains(t, exit.Stderr, strings.Fields(flags)[0])
	}
}
