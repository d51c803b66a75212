package page

import (
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

func history(t *testing.T, page tab) {
	page.send("POST", "allocate", `{"node":"n1","id":"call-8","ports":[{"hostPort":7600}]}`)
	held := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(held.Add(time.Second))) // the form takes whole seconds
	page.send("POST", "free", `{"node":"n1","id":"call-8"}`)
	page.send("POST", "allocate", `{"node":"n1","id":"call-9","ports":[{"hostPort":7600}]}`)

	const zone, offset = "Asia/Tokyo", 9 * time.Hour
	must(chromedp.Call(page.ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: zone}))(t)
	page.visit("view=leases&node=n1&port=7600")
	page.enter("#leases a[href*=history]")
	page.waitFor("#lease-history", "call-8", "freed", "call-9", "still held", "complete since")

	searchAt := func(at time.Time) string {
		local := at.UTC().Add(offset).Format("2006-01-02T15:04:05")
		page.evaluate(`document.querySelector("input[name=at]").value = %q`, local)
		page.enter("#lease-history button")
		return local
	}
	local := searchAt(held)
	page.waitFor("#lease-history", "call-8", "!call-9")
	page.do(chromedp.Reload())
	page.waitFor("#lease-history", "call-8", "!call-9")
	page.waitUntil(`%q.startsWith(document.querySelector("input[name=at]").value || "?")`, local) // the input leaves out 0 seconds
	searchAt(held.Add(-24 * time.Hour))
	page.waitFor("#lease-history", "before the history begins", "!no such lease")

	page.visit("view=history")
	page.fill("lease", "call-9\r")
	page.waitFor("#lease-history", "call-9 n1 7600/TCP", "!call-8")
}

func teams(_ *testing.T, page tab) {
	page.enter("nav a[href*=teams]")
	page.waitFor("#teams", "No team yet")
	runShown(page, "#teams code")
	page.waitFor(row("teams", "ci"), "0 of 100,000 ports", "no limit", "default", "ci-*")

	page.send("PATCH", "teams/ci", `{"maxPorts":4,"portsPerNode":3}`)
	page.send("PUT", "nodes/runner", `{}`)
	page.send("PUT", "placements/ci-job", `{"ports":[{"count":3}]}`)
	page.waitFor(row("teams", "ci"), "ci 1 75% 3 of 4 ports up to 3")
	page.shoot("teams")
}
