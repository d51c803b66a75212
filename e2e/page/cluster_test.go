package page

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/e2e/internal/plant"
	"github.com/portd/portd/internal/portdtest"
)

// furnish makes the cluster that the manual's picture shows.
func furnish(page tab) {
	page.send("PUT", "ranges/default", `{"ports":"7000-7199","cooldown":"30s"}`)
	for i, name := range []string{"eu-1", "eu-2", "us-1", "us-2"} {
		page.send("PUT", "nodes/"+name, fmt.Sprintf(`{"address":"10.0.0.%d","cordoned":%t,"resources":{"cpu":16,"memory":"60Gi"}}`, i+1, i == 3))
		for port := 7000; port < 7190; port += []int{11, 14, 32, 90}[i] {
			page.send("POST", "allocate", fmt.Sprintf(`{"node":%q,"id":"call-%d","ports":[{"name":"rtp","protocol":"UDP","hostPort":%[2]d,"count":10}]}`, name, port))
		}
	}
	page.send("PATCH", "nodes/us-2", `{"reserved":"7030-7069"}`)
	page.send("PUT", "sets/lobby", `{"replicas":4,"scheduling":"Distributed","template":{"ports":[{"name":"game","protocol":"UDP"}],
		"players":{"initialCapacity":8},"build":"1.4.2","resources":{"requests":{"cpu":"500m","memory":"1Gi"}}}}`)
	page.send("PUT", "sets/ranked", `{"replicas":2,"template":{"ports":[],"build":"2.1","resources":{"requests":{"cpu":32}}}}`)
	page.send("PUT", "services/voice", `{"ports":[{"protocol":"UDP","port":5004,"nodePort":30128}]}`)
	for _, server := range awaitServers(page, "lobby", api.ServerStarting, 4) {
		page.send("POST", "sets/lobby/servers/"+server.Name, `{"state":"Ready"}`)
	}
	page.send("POST", "claim", `{"sets":["lobby"],"id":"match-1"}`)
	page.send("PUT", "autoscalers/lobby", `{"policy":{"type":"Buffer","buffer":{"bufferSize":3,"maxReplicas":50}}}`)
}

func awaitServers(page tab, set string, state api.ServerState, count int) (servers []api.Server) {
	page.t.Helper()
	page.eventually(func() error {
		path := fmt.Sprintf("/v1/sets/%s/servers?state=%s", set, state)
		list, err := portdtest.Call[api.List[api.Server]](page.member.Client, "GET", path, "")
		if err != nil {
			return err
		}
		if servers = list.Items; len(servers) != count {
			return fmt.Errorf("%d servers are %s, want %d", len(servers), state, count)
		}
		return nil
	})
	return servers
}

func TestThePageFollowsAClusterFromItsStartToItsLoss(t *testing.T) {
	t.Parallel()
	c := portdtest.NewCluster(t, 3)
	c[0].Start()
	portdtest.Eventually(t, func() error { return portdtest.ErrorOf(c[0].Send("GET", "/livez", "")) })
	page := open(t, c[0], "port=7000&node=eu-1")

	page.step("while it forms, the data is missing", func(_ *testing.T, page tab) {
		page.waitFor("header", "Not current", "stale or missing", "!Live")
		page.waitFor("#leases", "No data", "!free", "!No lease")
		page.waitFor("body", "!Nothing is here yet")
		page.shoot("forming")
	})

	c[1].Start()
	c[2].Start()
	for _, m := range c {
		m.WaitReady()
	}
	furnish(page)

	page.step("the overview shows it all", func(t *testing.T, page tab) {
		page.waitFor("#leases", "Port 7000 on eu-1 is held by call-7000.")
		page.visit("")
		page.waitFor("#status.good", "Live")
		page.waitFor("#summary", "Leases 47", "Nodes 4 3 ready, 1 cordoned")
		page.waitFor("#cluster", c[2].Addr, "up", "!down")
		page.waitFor(row("ranges", "default"), "7000-7199", "414", "90%")
		page.waitFor("#nodes tbody tr", "eu-1", "of 200 ports held", "of 16", "of 60Gi")
		page.waitFor(row("sets", "lobby"), "build 1.4.2 Healthy 4 3 1 0 0 0 0 of 32")
		page.waitFor(row("autoscalers", "lobby"), "Able Buffer 4 4")
		page.waitFor(row("services", "voice"), "Active", "5004/UDP at 30128")
		portdtest.Contains(t, page.evaluate(`document.querySelector("#nodes .ports .held").getAttribute("d")`), "M0 0h1")
		page.shoot("overview")

		page.prefer("dark")
		dark := page.evaluate("getComputedStyle(document.body).backgroundColor")
		page.prefer("light")
		page.waitUntil("getComputedStyle(document.body).backgroundColor !== %q", dark)
		portdtest.Equal(t, "requests to elsewhere",
			page.evaluate(`performance.getEntriesByType("resource").map(r => r.name).filter(name => !name.startsWith(origin))`), "")
	})

	page.step("a service's port counts once, whatever the number of nodes", func(_ *testing.T, page tab) {
		page.waitFor(row("ranges", "services"), "30000-32767 0 1 <1%")
	})

	page.step("with a member down it is not green", func(_ *testing.T, page tab) {
		c[2].Kill()
		page.waitFor("header", "Needs attention", "A member is down: c.", "Too few live replicas in 4 shards.", "!Live")
	})

	page.step("without a quorum no port is called free", func(_ *testing.T, page tab) {
		c[1].Kill()
		page.waitFor("header", "Not current", "stale or missing", "cannot reach a quorum for 4 shards", "down: b, c")
		page.fill("node", "eu-1")
		page.fill("port", "7011")
		page.waitFor("#leases", "May be stale", "held by call-7011")
		page.fill("node", "us-2")
		page.waitFor("#leases", "May be stale", "is not known", "!free")
		page.waitFor("#cluster", "No leader")
		page.waitFor("#services", "May be stale", "voice")
		page.shoot("stale")
	})

	page.step("without its member the notice stays in sight, and old answers are marked", func(t *testing.T, page tab) {
		page.fill("node", "eu-1")
		page.waitFor("#leases", "held by call-7011")
		c[0].Kill()
		page.waitFor("header", "Offline", "Cannot reach portd")
		page.waitFor("#leases", "Old answer, as of", "call-7011")
		page.waitUntil(`[...document.querySelectorAll("section:not([hidden]) .mark")].every(mark => mark.innerText.startsWith("Old answer"))`)
		for _, width := range []int64{narrow, wide} {
			page.do(chromedp.EmulateViewport(width, 600))
			page.evaluate("scrollTo(0, document.body.scrollHeight)")
			portdtest.Equal(t, "the notice is in sight at the end of the page", page.evaluate(`(notice => {
				const box = notice.getBoundingClientRect();
				return scrollY > 300 && notice === document.elementFromPoint(box.x + 20, box.y + 5);
			})(document.querySelector("#notices .bad"))`), "true")
		}
		page.fill("port", "7022")
		page.waitFor("#leases", "No data", "!call-7011")
		page.shoot("offline")
	})

	page.step("it recovers by itself", func(_ *testing.T, page tab) {
		c.Start()
		page.waitFor("#status.good", "Live")
		page.waitFor("#leases", "held by call-7022", "!stale", "!Old answer")
		page.waitFor("#notices", "!portd")
	})

	page.step("a difference between replicas is not green", func(t *testing.T, page tab) {
		c[2].Kill()
		plant.Divergence(t, c[2], 4)
		c[2].Start()
		page.eventually(func() error {
			if err := c[0].Verify(); err == nil || !strings.Contains(err.Error(), "differs") {
				return fmt.Errorf("verify finds no difference: %w", err)
			}
			return nil
		})
		page.waitFor("header", "Needs attention", "found a difference between replicas", "!down")
		page.waitFor("#cluster", "shard-0 differs")
	})
}
