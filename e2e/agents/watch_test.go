package agents

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

const watches = "portd_watches"

// after returns the path that watches another from its present version.
func (m member) after(path string, wait api.Duration) string {
	m.t.Helper()
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	return fmt.Sprintf("%s%safter=%s&wait=%v", path, separator, url.QueryEscape(m.version(path)), wait)
}

// watch returns once the member has this watch, and no other.
func watch[A any](m member, path string) future[A] {
	m.t.Helper()
	cluster{m}.awaitGauge(watches, 0)
	path = m.after(path, api.MaxWait)
	answer := inBackground(func() (A, error) { return get[A](m, path) })
	cluster{m}.awaitGauge(watches, 1)
	return answer
}

type leaseList = api.List[api.Lease]

func TestEveryListAndObjectCanBeWatched(t *testing.T) {
	m := serve(t)
	m.addNodes("n1")
	for _, test := range []struct{ watched, method, path, body string }{
		{"/v1/leases", "POST", "/v1/allocate", `{"node":"n2","id":"a","ports":[{}]}`},
		{"/v1/leases?node=new", "POST", "/v1/allocate", `{"node":"new","id":"a","ports":[{}]}`},
		{"/v1/leases?node=new", "DELETE", "/v1/nodes/new?force=true", ""},
		{"/v1/leases?id=a", "POST", "/v1/free", `{"node":"n2","id":"a"}`},
		{"/v1/ranges", "PUT", "/v1/ranges/voice", `{"ports":"1"}`},
		{"/v1/ranges/voice", "PATCH", "/v1/ranges/voice", `{"cooldown":"1s"}`},
		{"/v1/nodes", "PUT", "/v1/nodes/n3", `{}`},
		{"/v1/nodes", "DELETE", "/v1/nodes/n3", ""},
		{"/v1/nodes/n1", "PATCH", "/v1/nodes/n1", `{"address":"10.0.0.1"}`},
		{"/v1/nodes/n1", "POST", "/v1/allocate", `{"node":"n1","id":"a","ports":[{}]}`},
		{"/v1/nodes/n1", "PUT", "/v1/ranges/voice", `{"ports":"1-2"}`},
		{"/v1/placements", "PUT", "/v1/placements/p", onePort},
		{"/v1/placements", "POST", "/v1/free", `{"node":"n1","id":"placement/p"}`},
	} {
		before := m.text("GET", test.watched, "")
		woken := watch[rawJSON](m, test.watched)
		m.do(test.method, test.path, test.body)
		if string(must(woken())(t)) == before {
			t.Errorf("the watch of %s did not see %s %s", test.watched, test.method, test.path)
		}
	}
}

func TestAWatchOfAnObjectEndsWithIt(t *testing.T) {
	m := serve(t)
	m.addNodes("n1")
	m.place("p", onePort)
	for _, path := range []string{"/v1/placements/p", "/v1/nodes/n1", "/v1/ranges/services"} {
		woken := watch[rawJSON](m, path)
		m.delete(path)
		refusal(t, errorOf(woken()), api.ErrNotFound)
	}
}

func TestAWatchSeesAPlacementBind(t *testing.T) {
	m := serve(t)
	m.place("p", overflowing)
	woken := watch[api.Placement](m, "/v1/placements/p")
	m.addNodes("n1")
	equal(t, "the node", must(woken())(t).Node, "n1")
}

func TestANodesLeasesWakeForThatNodeOnly(t *testing.T) {
	m := serve(t, "--shards", "1")
	m.grant(ask("old"))
	woken := watch[leaseList](m, "/v1/leases?node=n1")
	m.grant(lasting(second, on("n2", ask("neighbour"))))
	m.patchNode("n1", `{"cordoned":true}`)
	m.awaitEnd("neighbour")
	m.grant(ask("new"))
	equal(t, "the leases", idsOf(must(woken())(t).Items), []string{"new", "old"})
}

func TestARenewalOrAHeartbeatWakesNobody(t *testing.T) {
	m := serve(t)
	const timed = `{"ports":[{}],"ttl":"1h"}`
	m.patchNode("n1", `{"heartbeatTTL":"1h"}`)
	lease := m.grant(lasting(forever, ask("a")))
	m.place("p", timed)
	for _, path := range []string{"/v1/leases", "/v1/leases?node=n1", "/v1/nodes", "/v1/nodes/n1", "/v1/placements", "/v1/placements/p"} {
		before := m.version(path)
		m.renew("n1", "a", "placement/p")
		m.grant(ask("a"))
		m.sync(api.SyncRequest{Node: "n1", Leases: []api.Lease{lease}})
		m.place("p", timed)
		m.heartbeat("n1")
		equal(t, "the version of "+path, m.version(path), before)
	}
}

func TestAWatchOfAnotherVersionAnswersAtOnce(t *testing.T) {
	m := serve(t)
	outdated := m.after("/v1/leases", api.MaxWait)
	m.grant(ask("a"))
	for _, path := range []string{outdated, "/v1/leases?after=nonsense&wait=5m"} {
		equal(t, path, idsOf(must(get[leaseList](m, path))(t).Items), []string{"a"})
	}
}

func TestAWatchEndsWithItsWaitAndLeavesItsConnectionUsable(t *testing.T) {
	const wait = second / 5
	m := serve(t)
	m.grant(ask("a"))
	unchanged, path := m.text("GET", "/v1/leases", ""), m.after("/v1/leases", wait)
	connection := must(net.Dial("tcp", m.Addr))(t)
	defer connection.Close()
	portdtest.NoError(t, connection.SetDeadline(time.Now().Add(portdtest.Patience)))
	answers := bufio.NewReader(connection)

	// Several at a time are pipelined, which must not pass for a hang-up.
	for _, count := range []int{1, 1, 2, 1} {
		asked := time.Now()
		must(io.WriteString(connection, strings.Repeat("GET "+path+" HTTP/1.1\r\nHost: localhost\r\n\r\n", count)))(t)
		for range count {
			response, err := http.ReadResponse(answers, nil)
			portdtest.NoError(t, err)
			equal(t, "the answer", strings.TrimSpace(string(must(io.ReadAll(response.Body))(t))), unchanged)
			portdtest.NoError(t, response.Body.Close())
		}
		tookAtLeast(t, "the last answer", asked, api.Duration(count)*wait)
	}
}

func TestAHangUpOrSIGTERMEndsAWatch(t *testing.T) {
	m := serve(t)
	hangUp := m.abandonable("GET", m.after("/v1/leases", api.MaxWait), "")
	cluster{m}.awaitGauge(watches, 1)
	hangUp()

	before := m.version("/v1/leases")
	woken := watch[leaseList](m, "/v1/leases")
	m.Stop()
	equal(t, "the version", must(woken())(t).Version, before)
}

func TestWatchesWorkThroughEveryMemberAndAFailover(t *testing.T) {
	c := serveThree(t, "--shards", "2")
	for i, m := range c {
		for _, query := range []string{"", "&stale=true"} {
			id := fmt.Sprint(i, len(query))
			awaitEqual(t, "the version here", c[0].version("/v1/leases"), func() string { return m.version("/v1/leases?stale=true") })
			woken := watch[leaseList](m, "/v1/leases?id="+url.QueryEscape(id)+query)
			c[(i+1)%len(c)].grant(ask(id))
			equal(t, "the leases", idsOf(must(woken())(t).Items), []string{id})
		}
	}

	leader, followers := c.split(leadsShardZero)
	woken := watch[leaseList](followers[0], "/v1/leases?id=last")
	leader.Kill()
	followers[1].grant(ask("last"))
	equal(t, "the leases after the failover", idsOf(must(woken())(t).Items), []string{"last"})
}

func TestStaleReadsAndWatchesNeedNoQuorum(t *testing.T) {
	c := serveThree(t, "--shards", "2")
	c[0].addNodes("n1")
	placement := c[0].place("p", onePort)
	awaitEqual(t, "the replica's answer", nil, func() error { return c[0].try("GET", "/v1/placements/p?stale=true", "") })
	c[1].Kill()
	c[2].Kill()

	equal(t, "the placement", must(get[api.Placement](c[0], "/v1/placements/p?stale=true"))(t), placement)
	for _, path := range []string{"/v1/leases", "/v1/nodes", "/v1/nodes/n1", "/v1/placements"} {
		path += "?stale=true"
		equal(t, "the watch of "+path, c[0].text("GET", c[0].after(path, second/10), ""), c[0].text("GET", path, ""))
	}
}
