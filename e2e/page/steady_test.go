package page

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/portd/portd/internal/portdtest"
)

func (p tab) allocate(node, id string) {
	p.t.Helper()
	p.send("POST", "allocate", fmt.Sprintf(`{"node":%q,"id":%q,"ports":[{}]}`, node, id))
}

// centerOf scrolls to an element, and returns where it is.
func (p tab) centerOf(selector string) (x, y float64) {
	p.t.Helper()
	p.evaluate(`document.querySelector(%q).scrollIntoView({block: "center"})`, selector)
	center := func(start, size string) float64 {
		return must(strconv.ParseFloat(p.evaluate("(box => box.%s + box.%s / 2)(document.querySelector(%q).getBoundingClientRect())", start, size, selector), 64))(p.t)
	}
	return center("x", "width"), center("y", "height")
}

// awaitRequests waits until the page has had two more answers from a route. The second was asked for after the call.
func (p tab) awaitRequests(route string) {
	p.t.Helper()
	p.evaluate("performance.clearResourceTimings()")
	p.waitUntil(`performance.getEntriesByType("resource").filter(r => r.name.includes(%q)).length >= 2`, route)
}

func TestThePageHoldsStillForItsUserWhileLeasesChange(t *testing.T) {
	t.Parallel()
	page := open(t, portdtest.Serve(t), "")
	page.allocate("m", "mine")
	page.allocate("k", "other")
	page.waitFor("#leases", "mine", "other")

	page.step("the focus stays on a row that moves", func(t *testing.T, page tab) {
		link := row("nodes", "m") + " a"
		page.tabTo(link)
		page.allocate("m", "second")
		page.waitFor("#nodes tbody tr", "m unregistered 2")
		portdtest.Equal(t, "the focus is on the link", page.evaluate("document.activeElement.matches(%q)", link), "true")
	})

	page.step("a selection stays, and holds its panel rather than go", func(t *testing.T, page tab) {
		page.waitFor("#leases", "second") // or that row could move the columns before the click
		x, y := page.centerOf(row("leases", "m mine") + " bdi")
		page.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
		page.allocate("a", "above")
		page.waitFor("#leases", "above")
		portdtest.Equal(t, "the selection after a grant", page.evaluate("getSelection()"), "mine")

		page.send("POST", "free", `{"node":"m","id":"mine"}`)
		page.waitFor("#leases", "Held for your selection", "mine")
		page.waitFor("#status", "Held")
		portdtest.Equal(t, "the selection after its free", page.evaluate("getSelection()"), "mine")
		page.evaluate("getSelection().empty()")
		page.waitFor("#leases", "!Held", "!mine")
	})

	page.step("updates can be paused, and a search still works", func(_ *testing.T, page tab) {
		page.waitFor("#summary", "Leases 3") // each panel has its own answer, and this one may be behind
		page.enter("#pause")
		page.allocate("a", "unseen")
		page.awaitRequests("readyz")
		page.waitFor("#status", "Paused")
		page.waitFor("#leases", "Paused, as of", "!unseen")
		page.fill("lease", "unseen")
		page.waitFor("#leases .content", "unseen")
		page.waitFor("#summary", "Leases 3")
		page.fill("lease", "")
		page.enter("#pause")
		page.waitFor("#summary", "Leases 4")
		page.waitFor("#status", "Live")
	})

	page.step("a member that hangs is not green", func(_ *testing.T, page tab) {
		page.member.Freeze()
		page.waitFor("header", "Waiting", "slow to answer")
		page.waitFor("#leases", "Old answer, as of", "other")
		page.member.Signal(syscall.SIGCONT)
		page.waitFor("header", "Live", "!slow")
	})

	page.step("a click lands on what was pressed", func(_ *testing.T, page tab) {
		x, y := page.centerOf(row("leases", "k other") + " a")
		page.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
		page.allocate("b", "pushes-down")
		page.awaitRequests("readyz")
		page.awaitRequests("readyz")
		page.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
		page.waitFor("main", "Node k")
	})
}
