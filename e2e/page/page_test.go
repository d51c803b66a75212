package page

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

var screenshots = flag.String("screenshots", "", "write light.png and dark.png to this `directory`")

func send(t *testing.T, m *portdtest.Member, method, path, body string) {
	t.Helper()
	portdtest.NoError(t, must(m.Send(method, "/v1/"+path, body))(t).Err())
}

func furnish(t *testing.T, m *portdtest.Member) {
	send(t, m, "PUT", "ranges/default", `{"ports":"7000-7199"}`)
	for i, name := range []string{"eu-1", "eu-2", "us-1", "us-2"} {
		send(t, m, "PUT", "nodes/"+name, fmt.Sprintf(`{"address":"10.0.0.%d","cordoned":%t,"resources":{"cpu":16,"memory":"60Gi"}}`, i+1, i == 3))
		for port := 7000; port < 7190; port += []int{11, 14, 32, 90}[i] {
			send(t, m, "POST", "allocate", fmt.Sprintf(`{"node":%q,"id":"call-%d","ports":[{"name":"rtp","protocol":"UDP","hostPort":%[2]d,"count":10}]}`, name, port))
		}
	}
	send(t, m, "PUT", "sets/lobby", `{"scheduling":"Distributed","template":{"ports":[{"name":"game","protocol":"UDP"}],"players":{"initialCapacity":8},
		"build":"1.4.2","resources":{"requests":{"cpu":"500m","memory":"1Gi"}}}}`)
	send(t, m, "PUT", "sets/ranked", `{"replicas":1,"strategy":{},"template":{"ports":[],"build":"2.0","resources":{"requests":{"cpu":32}}}}`)
	send(t, m, "PATCH", "sets/ranked", `{"template":{"build":"2.1"}}`)
	send(t, m, "PUT", "autoscalers/lobby", `{"policy":{"type":"Buffer","buffer":{"bufferSize":4,"maxReplicas":50}}}`)
	send(t, m, "PUT", "services/voice", `{"ports":[{"protocol":"UDP","port":5004}]}`)
	portdtest.Eventually(t, func() error {
		servers := must(portdtest.Call[api.List[api.Server]](m.Client, "GET", "/v1/sets/lobby/servers?state=Starting", ""))(t).Items
		if len(servers) != 4 {
			return fmt.Errorf("%d servers are Starting", len(servers))
		}
		for _, server := range servers {
			send(t, m, "POST", "sets/lobby/servers/"+server.Name, `{"state":"Ready"}`)
		}
		return nil
	})
	send(t, m, "POST", "claim", `{"sets":["lobby"]}`)
}

func TestThePageShowsALiveCluster(t *testing.T) {
	c := portdtest.ServeCluster(t, 3)
	m := c[0]
	furnish(t, m)
	page := open(t, m)
	page.waitFor("#cluster", c[2].Addr, "up", "!down")
	page.waitFor("#ranges", "7000-7199", "90%")
	page.waitFor("#nodes tbody tr", "eu-1", "180 of 200")
	page.waitFor("#nodes", "0 of 16\t0 of 60Gi", "Gi of 60Gi")
	page.waitFor("#sets tbody tr", "lobby", "SuccessfulCreate", "0 of 32\t1\t1.4.2", "Complete")
	page.waitFor("#sets tbody tr + tr", "ranked\t1\t0\t0\t0\t1\t0\t0\t\t2\t2.1", "Progressing", "NoNodeFits")
	page.tabTo("[data-key='servers/ranked']")
	page.press("\r")
	page.waitFor("#servers", "Pending", "2\t2.1", "NoNodeFits")
	page.tabTo("[data-key='servers/lobby']")
	page.press("\r")
	page.waitFor("#servers", "Allocated", "0 of 8\t1\t1.4.2", "!Pending")
	page.waitFor("#autoscalers", "Buffer", "AutoScalingSet")
	page.waitFor("#services", "5004/UDP at 30128")
	page.waitFor("#leases", "call-7000")
	portdtest.Contains(t, page.evaluate(`document.querySelector("#nodes path").getAttribute("d")`), "M0 0h10v1h-10zM11 0h10")

	backgrounds := map[string]bool{}
	for _, scheme := range []string{"dark", "light"} {
		page.prefer(scheme)
		if backgrounds[page.evaluate("getComputedStyle(document.body).backgroundColor")] = true; *screenshots != "" {
			portdtest.NoError(t, os.WriteFile(filepath.Join(*screenshots, scheme+".png"), must(chromedp.Run(page.ctx, chromedp.FullScreenshot(100)))(t), 0o600))
		}
	}
	portdtest.Equal(t, "the backgrounds of light and dark", len(backgrounds), 2)

	// What the keyboard has opened stays open, and in focus, while the page changes.
	page.tabTo("#sets [data-key=lobby]")
	page.press("\r")
	page.waitFor("#sets", "created 4 servers")
	send(t, m, "POST", "claim", `{"sets":["lobby"]}`)
	page.waitFor("#sets", "\t2\t2\t0\t", "created 4 servers")
	portdtest.Equal(t, "the focus", page.evaluate("document.activeElement.tagName"), "SUMMARY")

	const markup = `<img src=x onerror=alert(1)>`
	must(m.AllocateWith(api.AllocateRequest{Node: "a-new", ID: markup, Labels: api.Labels{"<b>": "</td><i>x"}, Ports: []api.Port{{HostPort: 443}}}))(t)
	page.waitFor("#leases", markup, "<b>=</td><i>x")
	portdtest.Equal(t, "elements made of users' text", page.evaluate(`document.querySelectorAll("main img, main b, main i").length`), "0")

	page.tabTo("input[name=port]")
	page.press("30128")
	page.waitFor("#leases", "held on every node by service/voice", "No lease")
	page.press("\b\b\b\b\b443")
	page.waitFor("#leases", "a-new", "!call-", "!service/voice")
	page.press("x")
	page.waitFor("#leases .bad", "port")
	page.tabTo("[data-key='leases/us-2']")
	page.press("\r")
	page.waitFor("#leases", "us-2", "!eu-1", "!a-new")

	portdtest.Equal(t, "requests to elsewhere",
		page.evaluate(`performance.getEntriesByType("resource").map(r => r.name).filter(name => !name.startsWith(origin))`), "")

	c[1].Kill()
	c[2].Kill()
	page.waitFor("#cluster", "down", "No leader")
	page.waitFor("#services", "voice")
	m.Kill()
	page.waitFor("#status", "Cannot reach")
}

func TestThePageAsksForAToken(t *testing.T) {
	tokens := filepath.Join(t.TempDir(), "tokens")
	portdtest.NoError(t, os.WriteFile(tokens, []byte("right read\n"), 0o600))
	page := open(t, portdtest.Serve(t, "--token-file", tokens))
	page.waitFor("body", "needs a token", "!7000-8000")
	page.press("wrong\r")
	page.waitFor("body", "does not know that token")
	page.press("right\r")
	page.waitFor("body", "7000-8000", "!needs a token")
	page.do(chromedp.Reload())
	page.waitFor("body", "7000-8000")
	page.tabTo("#forget")
	page.press("\r")
	page.waitFor("body", "forgotten", "!7000-8000")
}

func TestThePageStaysSmallWithTenThousandNodes(t *testing.T) {
	m := portdtest.Serve(t)
	for thousand := range 10 {
		var ops []api.BatchOp
		for i := thousand * 1000; i < (thousand+1)*1000; i++ {
			ops = append(ops, api.BatchOp{Allocate: &api.AllocateRequest{Node: fmt.Sprint("n", i), ID: "a", Ports: []api.Port{{Count: 1 + i/9999}}}})
		}
		must(m.Batch(ops...))(t)
	}
	page := open(t, m)
	page.waitFor("#nodes", "The fullest 12 of 10,000")
	page.waitFor("#nodes tbody tr", "n9999")
	portdtest.Equal(t, "answers over 16 KiB", page.evaluate(`performance.getEntriesByType("resource").filter(r => r.decodedBodySize > 16384).length`), "0")
	page.tabTo("#nodes [data-key='/more']")
	page.press("\r")
	page.waitFor("#nodes", "The fullest 48 of 10,000")
	page.tabTo("input[name=contains]")
	page.press("N4321")
	page.waitFor("#nodes", "n4321", "!n9999")
}

func TestThePageFollowsShortPages(t *testing.T) {
	m := portdtest.Serve(t, "--shards", "32") // which leaves each a small share of a page
	var ops []api.BatchOp
	for i := range 100 {
		labels := api.Labels{"text": strings.Repeat("v ", 2000)}
		ops = append(ops, api.BatchOp{Allocate: &api.AllocateRequest{Node: "n1", ID: fmt.Sprintf("lease-%02d", i), Ports: []api.Port{{}}, Labels: labels}})
	}
	must(m.Batch(ops...))(t)
	portdtest.Equal(t, "the first page is short", must(m.LeasePage(""))(t).Next != "", true)
	page := open(t, m)
	for _, last := range []string{"lease-11", "lease-47"} {
		page.waitFor("#leases", last)
		page.tabTo("#leases [data-key='/more']")
		page.press("\r")
	}
	page.waitFor("#leases", "lease-00", "lease-99", "!Show more")
}
