package page

import (
	"fmt"
	"strings"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestThePageStaysSmallWithTenThousandNodes(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t)
	for thousand := range 10 {
		var ops []api.BatchOp
		for i := thousand * 1000; i < (thousand+1)*1000; i++ {
			ops = append(ops, api.BatchOp{Allocate: &api.AllocateRequest{Node: fmt.Sprint("n", i), ID: "a", Ports: []api.Port{{Count: 1 + i/9999}}}})
		}
		must(m.Batch(ops...))(t)
	}
	page := open(t, m, "")
	page.waitFor("#nodes", "The fullest 12 of 10,000")
	page.waitFor("#nodes tbody tr", "n9999")
	page.waitFor("#summary", "Leases 10,000")
	page.fetchedLittle()
	page.enter("#nodes [data-action=more]")
	page.waitFor("#nodes", "The fullest 48 of 10,000")
	page.fill("namePart", "N4321")
	page.waitFor("#nodes", "n4321", "!n9999")

	// All of these backends would take more than 16 KiB.
	for i := range 60 {
		page.send("PUT", fmt.Sprint("nodes/backend-", i), fmt.Sprintf(`{"address":%q}`, strings.Repeat("a", 240)))
	}
	page.send("PUT", "services/web", `{"ports":[{"port":80}]}`)
	page.visit("view=service&service=web")
	page.waitFor("#service", "Backends (more than 20)")
	page.fetchedLittle()
	page.enter("#service [data-action=more]")
	page.waitFor("#service", "Backends (60)", "!Show more")
}

func (p tab) fetchedLittle() {
	p.t.Helper()
	portdtest.Equal(p.t, "answers over 16 KiB", p.evaluate(`performance.getEntriesByType("resource").filter(r => r.decodedBodySize > 16384).length`), "0")
}

func TestThePageFollowsShortPages(t *testing.T) {
	t.Parallel()
	m := portdtest.Serve(t, "--shards", "32") // which leaves each a small share of a page
	var ops []api.BatchOp
	for i := range 100 {
		labels := api.Labels{"text": strings.Repeat("v ", 2000)}
		ops = append(ops, api.BatchOp{Allocate: &api.AllocateRequest{Node: "n1", ID: fmt.Sprintf("lease-%02d", i), Ports: []api.Port{{}}, Labels: labels}})
	}
	must(m.Batch(ops...))(t)
	portdtest.Equal(t, "the first page is short", must(m.LeasePage(""))(t).Next != "", true)
	page := open(t, m, "view=leases")
	page.waitFor("#leases", "lease-49", "!lease-50")
	page.enter("#leases [data-action=more]")
	page.waitFor("#leases", "lease-00", "lease-99", "!Show more")
}
