package agents

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// virtualLoads returns the number of leases of each virtual node, sorted.
func (m member) virtualLoads() (loads []int) {
	m.t.Helper()
	for _, node := range m.nodes() {
		if node.Status.Virtual {
			loads = append(loads, node.Status.Leases)
		}
	}
	slices.Sort(loads)
	return loads
}

func (m member) awaitVirtualLoads(want ...int) {
	m.t.Helper()
	awaitEqual(m.t, "the loads of the virtual nodes", fmt.Sprint(want), func() string { return fmt.Sprint(m.virtualLoads()) })
}

func (m member) awaitBound(name string) (placement api.Placement) {
	m.t.Helper()
	awaitEqual(m.t, "the state of "+name, api.Bound, func() api.PlacementState {
		placement = must(get[api.Placement](m, "/v1/placements/"+name))(m.t)
		return placement.State
	})
	return placement
}

func TestVirtualNodesCountTheMachinesMissing(t *testing.T) {
	m := serve(t, "--range", "default=10-12")
	m.placeEach("any", 4, `{"ports":[{}],"overflow":true,"scheduling":"Distributed"}`)
	m.placeEach("gpu", 2, `{"ports":[{}],"overflow":true,"nodeSelector":{"gpu":"yes"}}`)
	equal(t, "the virtual nodes", m.virtualLoads(), []int{1, 2, 3})
	refusal(t, errorOf(m.tryPlace("strict", onePort)), api.ErrNoNodeFits)
	equal(t, "where a request would fit", m.text("POST", "/v1/fit", onePort), `{"items":[]}`)

	m.delete("/v1/placements/any03")
	equal(t, "the virtual nodes after a delete", m.virtualLoads(), []int{2, 3})
	m.addNodes("plain")
	m.awaitVirtualLoads(2)
	m.patchNode("fancy", `{"labels":{"gpu":"yes"}}`)
	m.awaitVirtualLoads()
	equal(t, "what the labelled node took", idsOf(m.leases("node=fancy")), []string{"placement/gpu00", "placement/gpu01"})
}

func TestAPendingPlacementMovesWhenItsObstacleGoes(t *testing.T) {
	m := serve(t, "--range", "default=10-19")
	for i, test := range []struct{ obstacle, remedy string }{
		{`"cordoned":true`, `{"cordoned":false}`},
		{`"draining":true`, `{"draining":false}`},
		{`"ready":false`, `{"ready":true}`},
		{`"capacity":0`, `{"capacity":1}`},
		{`"reserved":"10-19"`, `{"reserved":null}`},
		{`"ranges":{"default":"99"}`, `{"ranges":null}`},
	} {
		name := numbered("n", i)
		m.patchNode(name, fmt.Sprintf(`{"labels":{"is":%q},%s}`, name, test.obstacle))
		pending := m.place(name, fmt.Sprintf(`{"ports":[{"protocol":"TCPUDP","count":2},{"portPolicy":"Passthrough"},{"hostPort":80}],
			"overflow":true,"nodeSelector":{"is":%q}}`, name))
		equal(t, "the state with "+test.obstacle, pending.State, api.Pending)
		m.patchNode(name, test.remedy)
		equal(t, "the ports after "+test.remedy, m.awaitBound(name).Ports, pending.Ports)
	}
}

func TestARenewalDuringAMoveCountsOnTheNewLease(t *testing.T) {
	m := serve(t)
	const count, ttl, body = 100, time.Hour, `{"ports":[{}],"overflow":true,"ttl":"1h","labels":{"moved":"yes"}}`
	atOnce(t, count, func(i int) (api.Placement, error) { return m.tryPlace(numbered("p", i), body) })
	// Each is renewed only once, as a renewal after the move would make up for a lost one.
	m.addNodes("real")
	renewedAt := make([]time.Time, count)
	var renewals errgroup.Group
	renewals.SetLimit(4)
	for i := range count {
		renewals.Go(func() error {
			renewedAt[i] = time.Now()
			return errorOf(m.tryPlace(numbered("p", i), body))
		})
	}
	portdtest.NoError(t, renewals.Wait())
	m.awaitVirtualLoads()

	// A write brings the shard's clock up to date.
	must(m.Allocate("real", "clock"))(t)
	leases, now := m.leases("node=real&label=moved%3Dyes"), time.Now()
	equal(t, "the leases that have moved", len(leases), count)
	for _, lease := range leases {
		var i int
		must(fmt.Sscanf(lease.ID, api.PlacementPrefix+"p%d", &i))(t)
		const rounding = 2 * time.Millisecond
		if early := renewedAt[i].Add(ttl).Sub(now.Add(time.Duration(lease.ExpiresIn))); early > rounding {
			t.Errorf("%s ends %v early", lease.ID, early)
		}
	}
}

func TestAPendingPlacementWaitsForItsOwnNumbers(t *testing.T) {
	m := serve(t, "--range", "default=10-11")
	m.patchNode("n1", `{"cordoned":true}`)
	m.grant(ask("holder", static(10)))
	first, second := m.place("first", overflowing), m.place("second", overflowing)
	m.patchNode("n1", `{"cordoned":false}`)
	equal(t, "the ports of the second", m.awaitBound("second").Ports, second.Ports)
	equal(t, "the first", m.place("first", overflowing), first)

	m.free("n1", "holder")
	moved := m.awaitBound("first")
	equal(t, "the ports of the first", moved.Ports, first.Ports)
	equal(t, "its repeat", m.place("first", overflowing), moved)
}
