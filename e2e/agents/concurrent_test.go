package agents

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// awaitOneToOne waits until placements and the leases of portd's own pair off.
func (m member) awaitOneToOne() {
	m.t.Helper()
	portdtest.Eventually(m.t, func() error {
		var placed, leased []string
		for _, p := range m.placements() {
			placed = append(placed, fmt.Sprint(p.Name, p.Serial, p.Ports))
		}
		for _, lease := range m.leases("") {
			if name, own := strings.CutPrefix(lease.ID, api.PlacementPrefix); own {
				leased = append(leased, fmt.Sprint(name, lease.Serial, lease.Ports))
			}
		}
		slices.Sort(placed)
		slices.Sort(leased)
		if diff := cmp.Diff(placed, leased); diff != "" {
			return fmt.Errorf("-placements +leases:\n%s", diff)
		}
		return nil
	})
}

func TestTheSamePutToEveryMemberAtOnceMakesOnePlacement(t *testing.T) {
	const names = 30
	// With no port to spare, a second grant for any name would get another refused.
	c := serveThree(t, "--range", "default=10-19")
	c[0].addNodes("a", "b", "c")
	answers := atOnce(t, names*len(c), func(i int) (api.Placement, error) {
		return c[i%len(c)].tryPlace(numbered("p", i/len(c)), distributed)
	})
	for i, placement := range c[0].placements() {
		equal(t, "the answers for "+placement.Name, answers[i*len(c):][:len(c)], slices.Repeat([]api.Placement{placement}, len(c)))
	}
	c[0].awaitOneToOne()
	equal(t, "the number of leases", len(c[0].leases("")), names)
}

func TestConcurrentDistributedPlacementsStayEven(t *testing.T) {
	// Placing goes on without a shard that is slow to change its leader, so one member has all four.
	m := serve(t)
	for i := range 10 {
		m.addNodes(numbered("n", i))
	}
	atOnce(t, 1000, func(i int) (api.Placement, error) { return m.tryPlace(numbered("p", i), distributed) })
	m.awaitOneToOne()
	total := 0
	for _, node := range m.nodes() {
		if total += node.Status.Leases; node.Status.Leases > 150 {
			t.Errorf("%s has %d of the placements", node.Name, node.Status.Leases)
		}
	}
	equal(t, "the leases in all", total, 1000)
}

func TestConcurrentOverflowMakesNoMoreVirtualNodesThanNeeded(t *testing.T) {
	c := serveThree(t, "--range", "default=10-19")
	c[0].patchNode("real", `{"capacity":7}`)
	// Requests that differ still share virtual nodes.
	bodies := []string{overflowing, `{"ports":[{"name":"game","protocol":"UDP"}],"overflow":true,"scheduling":"Distributed"}`}
	atOnce(t, 7+50, func(i int) (api.Placement, error) {
		return c[i%len(c)].tryPlace(numbered("p", i), bodies[i%len(bodies)])
	})
	c[0].awaitOneToOne()
	equal(t, "the leases of the real node", c[0].node("real").Status.Leases, 7)
	equal(t, "the virtual nodes", c[0].virtualLoads(), []int{10, 10, 10, 10, 10})

	c[1].addNodes("a", "b", "c", "d", "e")
	c[0].awaitVirtualLoads()
	c[0].awaitOneToOne()
	equal(t, "the number of placements", len(c[0].placements()), 57)
}

func TestDeletesDuringAMoveLeaveNothing(t *testing.T) {
	const count = 60
	m := serve(t)
	atOnce(t, count, func(i int) (api.Placement, error) { return m.tryPlace(numbered("p", i), overflowing) })
	m.addNodes("n1")
	answers := atOnce(t, count, func(i int) (api.DeleteResponse, error) {
		return call[api.DeleteResponse](m, "DELETE", "/v1/placements/"+numbered("p", i), "")
	})
	equal(t, "the answers", answers, slices.Repeat([]api.DeleteResponse{{Deleted: true}}, count))
	equal(t, "the placements", m.placements(), nil)
	m.awaitOneToOne()
}

// churn makes placements and deletes every other one, until it is told to stop.
// It returns those that it kept, as they were answered.
func churn(m member, prefix string, made *atomic.Int64, stop *atomic.Bool) (kept []api.Placement, _ error) {
	for i := 0; !stop.Load(); i++ {
		placement, err := m.tryPlace(numbered(prefix, i), distributed)
		if err == nil && i%2 == 1 {
			err = m.try("DELETE", "/v1/placements/"+placement.Name, "")
		} else {
			kept = append(kept, placement)
		}
		if err != nil {
			return nil, err
		}
		made.Add(1)
	}
	return kept, nil
}

func TestKillingTheSchedulerUnderLoadLeavesOneLeaseEach(t *testing.T) {
	c := serveThree(t, "--range", "default=1-60000")
	c[0].addNodes("a", "b", "c", "d", "e")
	scheduler, others := c.split(leadsMeta)

	var made atomic.Int64
	var stop atomic.Bool
	defer stop.Store(true)
	var workers []future[[]api.Placement]
	for i := range 16 {
		workers = append(workers, inBackground(func() ([]api.Placement, error) {
			return churn(others[i%len(others)], numbered("w", i)+"-", &made, &stop)
		}))
	}
	awaitProgress := func() {
		goal := made.Load() + 100
		awaitEqual(t, "whether placing goes on", true, func() bool { return made.Load() >= goal })
	}
	awaitProgress()
	scheduler.Kill()
	awaitProgress()
	stop.Store(true)

	var promised []api.Placement
	for _, kept := range workers {
		promised = append(promised, must(kept())(t)...)
	}
	slices.SortFunc(promised, func(a, b api.Placement) int { return strings.Compare(a.Name, b.Name) })
	scheduler.Restart()
	scheduler.awaitOneToOne()
	equal(t, "the placements", scheduler.placements(), promised)
	portdtest.Eventually(t, scheduler.Verify)
}
