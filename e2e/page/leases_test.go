package page

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestThePageOfANewServerAndItsLeases(t *testing.T) {
	t.Parallel()
	page := open(t, portdtest.Serve(t), "")
	page.step("a new server says what to do next", newServer)
	page.step("a node that nobody registered is neutral", unregisteredNode)
	page.step("a full node says why", fullNodes)
	page.step("a search gives its answer", searches)
	page.step("the address holds the search", addresses)
	page.step("users' text stays text", markup)
	page.step("the history says who held a port", history)
	page.step("teams show their use", teams)
	page.step("after a restore no port is called free", restored)
}

// runShown runs a command that the page offers to copy.
func runShown(page tab, selector string) {
	page.t.Helper()
	path := "PATH=" + filepath.Dir(portdtest.Binary(page.t)) + ":" + os.Getenv("PATH")
	shell := portdtest.Command{Program: portdtest.Program(page.t, "sh"), Args: []string{"-c", page.text(selector)}, Env: []string{path}}
	if exit := shell.Start(page.t).Wait(); exit.Code != 0 {
		page.t.Fatalf("%q ended with %+v", shell.Args[1], exit)
	}
}

func newServer(_ *testing.T, page tab) {
	page.waitFor("#start", "Nothing is here yet", "portd allocate", "portd agent")
	page.shoot("new")
	page.enter("#start button")
	page.waitFor("#start button", "Copied")
	runShown(page, "#start code")
	page.waitFor("#leases", "demo n1 game 7000/UDP")
	page.waitFor("body", "!Nothing is here yet")

	page.enter("nav a[href*=services]")
	page.waitFor("#services", "No service yet")
	runShown(page, "#services code")
	page.waitFor("#services", "voice", "No backends")

	page.visit("view=set&set=typo")
	page.waitFor("main", "There is no set named typo.", "!PUT")
}

func unregisteredNode(t *testing.T, page tab) {
	page.send("PUT", "nodes/broken", `{"ready":false}`)
	page.visit("")
	page.waitFor(row("nodes", "broken")+" .bad", "not ready")
	page.waitFor(row("nodes", "n1"), "unregistered", "!not ready")
	page.waitFor("#nodes", "known only from its leases")
	portdtest.Equal(t, "its colors", page.evaluate("document.querySelectorAll(%q).length", row("nodes", "n1")+" :is(.good, .warn, .bad)"), "0")

	page.enter("#summary a[href*=not_ready]")
	page.waitFor("#nodes table", "broken", "!n1")
	page.enter(row("nodes", "broken") + " a")
	page.waitFor("#node", `marked "ready": false`)
}

func fullNodes(_ *testing.T, page tab) {
	page.send("PUT", "ranges/voice", `{"ports":"9000-9003","cooldown":"10h"}`)
	page.send("PUT", "nodes/by-reserved", `{"reserved":"7000-8000"}`)
	page.send("PUT", "nodes/by-capacity", `{"capacity":1}`)
	page.send("POST", "allocate", `{"node":"by-capacity","id":"a","ports":[{}]}`)
	page.send("POST", "allocate", `{"node":"by-cooldown","id":"a","ports":[{"range":"voice","count":4}]}`)
	page.send("POST", "free", `{"node":"by-cooldown","id":"a"}`)
	page.visit("view=nodes")
	page.waitFor(row("nodes", "by-reserved"), "Full", "1,001 reserved")
	page.waitFor(row("nodes", "by-capacity"), "Full", "1 lease, at a capacity of 1")
	page.waitFor(row("nodes", "by-cooldown"), "Full", "4 cooling", "voice")
	page.waitFor("#nodes tbody tr:nth-child(4)", "n1", "<1%")
	page.shoot("full")

	page.enter(row("nodes", "by-cooldown") + " a")
	page.waitFor(row("node", "voice"), "voice 4 0 0 4 0 Full")
	page.shoot("node")
}

func searches(t *testing.T, page tab) {
	page.send("POST", "allocate", `{"node":"n1","id":" spaced","ports":[{"hostPort":7500}]}`)
	page.visit("")
	page.waitFor("#leases", "demo")
	for _, search := range []struct {
		port, node, id string
		want           []string
	}{
		{"7000", "n11", "", []string{"There is no node named n11.", "!free"}},
		{"7000", "N1", "", []string{"Port 7000 on n1 is held by demo."}},
		{"7001", "n1", "", []string{"Port 7001 on n1 is free."}},
		{"30128", "", "", []string{"held on every node by the service voice.", "!No lease"}},
		{"9000", "by-cooldown", "", []string{"is cooling", "free again in 9h"}},
		{"7000", "by-reserved", "", []string{"is reserved"}},
		{"", "", " spaced", []string{"spaced n1 7500/TCP", "!demo"}},
		{"", "", " demo ", []string{"demo n1", "!spaced"}},
		{"70x", "", "", []string{"is not a port", "!demo"}},
	} {
		page.fill("port", search.port)
		page.fill("node", search.node)
		page.fill("lease", search.id)
		page.waitFor("#leases .content", search.want...)
	}
	portdtest.Equal(t, "fields that hide a member of their form",
		page.evaluate(`[...document.querySelectorAll("form [name]")].map(field => field.name).filter(name => name in HTMLFormElement.prototype)`), "")
}

func addresses(_ *testing.T, page tab) {
	page.visit("")
	page.tabTo("input[name=namePart]")
	page.press("n1")
	page.tabTo("input[name=port]")
	page.press("7500")
	showsSearch := func() {
		page.waitFor("#leases .content", "spaced", "!demo")
		page.waitFor("#nodes table", "n1", "!by-")
		page.waitUntil(`document.querySelector("input[name=port]").value === "7500"`)
	}
	showsSearch()
	page.do(chromedp.Reload())
	showsSearch()

	page.enter(row("nodes", "n1") + " a")
	page.waitFor("main", "Node n1", "demo", "spaced")
	shared := page.evaluate("location.search.slice(1)")
	page.evaluate("history.back()")
	showsSearch()
	page.evaluate("history.back()")
	page.waitFor("#leases .content", "spaced", "demo")
	page.waitFor("#nodes table", "n1", "!by-")

	page.visit(shared)
	page.waitFor("main", "Node n1", "demo", "spaced")
}

func markup(t *testing.T, page tab) {
	const text = `<img src=x onerror=alert(1)>`
	must(page.member.AllocateWith(api.AllocateRequest{Node: "n1", ID: text, Labels: api.Labels{"<b>": "</td><i>x"}, Ports: []api.Port{{}}}))(t)
	for query, want := range map[string]string{"view=leases": text + " n1 7001/TCP <b>=</td><i>x", "view=set&set=<i>x": "Set <i>x"} {
		page.visit(query)
		page.waitFor("main", want)
		portdtest.Equal(t, "elements made of users' text", page.evaluate(`document.querySelectorAll("main :is(img, b, i)").length`), "0")
	}
}

func restored(t *testing.T, page tab) {
	backup, m := filepath.Join(t.TempDir(), "backup"), portdtest.NewMember(t)
	portdtest.Equal(t, "the exit of save", portdtest.Run(t, "snapshot", "save", backup, "--addr", page.member.Addr).Code, 0)
	portdtest.Equal(t, "the exit of restore", portdtest.Run(t, "snapshot", "restore", backup, "--data-dir", m.DataDir).Code, 0)
	m.Restart()
	page.member = m

	page.visit("view=leases&port=7900")
	page.waitFor("header", "Needs attention", "Restored from a backup", "yet to sync", "portd cluster resume")
	page.waitFor("#leases", "is not known", "some node has not synced")
	page.fill("node", "n1")
	page.waitFor("#leases", "is not known", "n1 has not synced")
	page.send("POST", "cluster/resume", "")
	page.waitFor("#leases", "Port 7900 on n1 is free.")
	page.waitFor("header", "Live", "!Restored")
}

func TestThePageFitsAPhoneAndLongNames(t *testing.T) {
	t.Parallel()
	page := open(t, portdtest.Serve(t, "--history", "0"), "")
	long := strings.Repeat("w", 200)
	page.send("PUT", "ranges/"+long, `{"ports":"9000-9009"}`)
	page.send("PUT", "nodes/"+long, fmt.Sprintf(`{"address":%q,"resources":{"cpu":16,"memory":"60Gi"}}`, long))
	page.send("POST", "allocate", fmt.Sprintf(`{"node":%q,"id":%[1]q,"ttl":"1h","labels":{%[1]q:%[1]q},"ports":[{"range":%[1]q}]}`, long))
	page.send("PUT", "sets/"+long, fmt.Sprintf(`{"replicas":1,"template":{"build":%q,"players":{"initialCapacity":8},"ports":[{}]}}`, long[:128]))
	page.send("PUT", "autoscalers/"+long, `{"policy":{"type":"Buffer","buffer":{"bufferSize":1,"maxReplicas":1}}}`)
	page.send("PUT", "services/"+long, `{"type":"LoadBalancer","ports":[{"port":80}]}`)
	awaitServers(page, long, api.ServerStarting, 1)

	for _, view := range []string{"overview", "node", "set", "service"} {
		page.visit(fmt.Sprintf("view=%s&%[1]s=%s", view, long))
		page.waitFor("#status", "Live")
		for _, width := range []int64{narrow, 800, 1030, wide} {
			page.do(chromedp.EmulateViewport(width, 800))
			portdtest.Equal(t, fmt.Sprintf("what is off screen or overflows its box in the %s at %d pixels", view, width),
				page.evaluate(`[...document.querySelectorAll("body, nav a, section, .content, h2, td, dd, input")]
					.filter(e => e.getBoundingClientRect().right > innerWidth || e.nodeName !== "INPUT" && e.scrollWidth > e.clientWidth + 1)
					.map(e => e.nodeName + " " + e.innerText.slice(0, 20))`), "")
		}
		page.shoot("long-" + view)
	}

	page.step("without a history it says so, and is otherwise live", func(_ *testing.T, page tab) {
		for _, query := range []string{"view=set&set=" + long, "view=history&port=9000"} {
			page.visit(query)
			page.waitFor("main", "keeps no history", "!No data", "!Give ")
			page.waitFor("#status", "Live")
		}
	})
}
