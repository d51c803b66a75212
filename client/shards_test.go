package client

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// ledBy returns a client of the given members that has learnt from the first that leader leads the only shard.
func ledBy(t *testing.T, leader *mockMember, given ...*mockMember) *Client {
	given[0].cluster.Store(&api.Cluster{
		Members: []api.Member{{Name: "leader", Address: strings.TrimPrefix(leader.addr, "http://")}},
		Shards:  []api.Shard{{Leader: "leader"}},
	})
	var addrs []string
	for _, m := range given {
		addrs = append(addrs, m.addr)
	}
	c := trusting(patientClient(t, addrs...))
	c.shards.survey(t.Context())
	return c
}

func TestCallsGoToALeaderOnlyAtAnAddressThatWasGiven(t *testing.T) {
	t.Parallel()
	first, second, leader := newMock(t, replyWith("{}")), newMock(t, replyWith("{}")), newMock(t, replyWith("{}"))
	portdtest.Must(ledBy(t, leader, first, second).Allocate(t.Context(), someAllocate))(t)
	portdtest.Equal(t, "who got the call", []int{len(first.requests()), len(leader.requests()), int(leader.probes.Load())}, []int{1, 0, 0})
	portdtest.Must(ledBy(t, leader, first, leader).Allocate(t.Context(), someAllocate))(t)
	portdtest.Equal(t, "who got the next", []int{len(first.requests()), len(leader.requests())}, []int{1, 1})
}

func TestNoCallWaitsForAProbeOfALeader(t *testing.T) {
	t.Parallel()
	first, leader := newMock(t, replyWith("{}")), newMock(t, replyWith("{}"))
	c := ledBy(t, leader, first, leader)
	c.members[1].answeredAt = time.Time{}
	portdtest.Must(c.Free(t.Context(), blindFree))(t)
	portdtest.Equal(t, "who got the call", []int{len(first.requests()), len(leader.requests()), int(leader.probes.Load())}, []int{1, 0, 0})

	c.shards.survey(t.Context())
	awaitTrue(t, "a survey has probed the leader", func() bool { return leader.probes.Load() > 0 })
}

func TestALeaderThatFailsIsForgotten(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]http.HandlerFunc{"a 503": refuseWith(api.ErrUnavailable, "0"), "a lost connection": dropConnection} {
		first, leader := newMock(t, replyWith("{}")), newMock(t, failure)
		c := ledBy(t, leader, first, leader)
		for range 3 {
			portdtest.Must(c.Allocate(t.Context(), someAllocate))(t)
		}
		portdtest.Equal(t, "the leader's calls after "+name, len(leader.requests()), 1)
		portdtest.Equal(t, "a new read is due", c.shards.outdated.Load(), true)
	}
}

func TestAWriteLeavesAFrozenLeaderBeforeItTimesOut(t *testing.T) {
	t.Parallel()
	first, leader := newMock(t, replyWith("{}")), newFrozenMock(t)
	c := ledBy(t, leader, first, leader)
	r := c.batchable(post("/v1/allocate", someAllocate), "allocate", "n1")
	r.timeout = portdtest.Patience
	result, _ := c.try(t.Context(), 1, r, 0)
	portdtest.Fails(t, result.err, errOvertaken)
}

func TestTheProbesOfASlowLeaderMoveNoOtherCalls(t *testing.T) {
	t.Parallel()
	c := patientClient(t, newMock(t).addr, newFrozenMock(t).addr, newMock(t).addr)
	write, release := c.untilOvertaken(t.Context(), c.members[1])
	defer release()
	<-write.Done()
	portdtest.Equal(t, "the preferred member", c.preferred.Load(), 0)
}

func TestCallsGoAloneIfTheShardsAreRefused(t *testing.T) {
	t.Parallel()
	m := newMock(t, refuseWith(api.ErrForbidden, ""), replyWith("{}"))
	c := patientClient(t, m.addr)
	for range 2 {
		c.shards.survey(t.Context())
		portdtest.Must(c.Allocate(t.Context(), someAllocate))(t)
	}
	var routes []string
	for _, seen := range m.requests() {
		routes = append(routes, seen.URI)
	}
	portdtest.Equal(t, "the routes", routes, []string{"/v1/cluster", "/v1/allocate", "/v1/allocate"})
}
