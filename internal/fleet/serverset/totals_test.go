package serverset

import (
	"fmt"
	"math"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestStatus(t *testing.T) {
	const largest = math.MaxInt64
	r := newRig(t, `"template":{"players":{}}`)
	var allocated *server
	for _, row := range []struct {
		state                       api.ServerState
		count, capacity, listLength int64
	}{
		{api.ServerShutdown, 7, 9, 3}, {api.ServerReady, 15, 30, 0}, {api.ServerStarting, 20, 30, 1}, {api.ServerReserved, 10, 15, 1}, {api.ServerAllocated, 5, 10, 2},
	} {
		allocated = r.add("n1", row.state, withCounter("rooms", row.count, row.capacity), withCounter("huge", largest, largest),
			withList("guests", row.listLength, row.capacity), func(s *server) { s.Players = &api.Counter{Count: row.count, Capacity: row.capacity} })
	}
	portdtest.Equal(t, "the status", r.set.answer().Status, api.SetStatus{
		Replicas: 4, ReadyReplicas: 1, ReservedReplicas: 1, AllocatedReplicas: 1, ShutdownReplicas: 1,
		StartingReplicas: 1, UpdatedReplicas: 4, Rollout: completeRollout(1, 0),
		Players: &api.Counter{Count: 30, Capacity: 55},
		Counters: map[string]api.Total{
			"rooms": {Count: 50, Capacity: 85, AllocatedCount: 5, AllocatedCapacity: 10},
			"huge":  {Count: largest, Capacity: largest, AllocatedCount: largest, AllocatedCapacity: largest},
		},
		Lists: map[string]api.Total{"guests": {Count: 4, Capacity: 85, AllocatedCount: 2, AllocatedCapacity: 10}},
	})

	for _, s := range r.set.withRole(doomed, ignored) {
		if s != allocated {
			r.drop(s.Lease)
		}
	}
	r.report(allocated.Name, `{"counters":{"huge":{"capacity":3}}}`)
	portdtest.Equal(t, "a sum that had overflowed", r.set.answer().Status.Counters["huge"], api.Total{Count: 3, Capacity: 3, AllocatedCount: 3, AllocatedCapacity: 3})
}

func TestStatusHasTheKeysOfTheTemplateAndOfAnyServer(t *testing.T) {
	r := newRig(t, `"template":{"counters":{"rooms":{}},"lists":{"guests":{}}}`)
	empty := api.SetStatus{Rollout: completeRollout(1, 0), Counters: map[string]api.Total{"rooms": {}}, Lists: map[string]api.Total{"guests": {}}}
	portdtest.Equal(t, "without servers", r.set.answer().Status, empty)

	s := r.add("n1", api.ServerReady, withCounter("own", 1, 2))
	portdtest.Equal(t, "the counters", r.set.answer().Status.Counters, map[string]api.Total{"rooms": {Capacity: 1000}, "own": {Count: 1, Capacity: 2}})
	r.drop(s.Lease)
	portdtest.Equal(t, "once it has gone", r.set.answer().Status, empty)
}

func TestTheKeysOfAllServersTogetherAreBounded(t *testing.T) {
	for _, field := range []string{"counters", "lists"} {
		r := newRig(t, `"replicas":2`)
		r.addAll("2 Ready")
		for i := range api.MaxKeys {
			r.report(fmt.Sprint("s0", i%2), fmt.Sprintf(`{%q:{"k%d":{}}}`, field, i))
			r.beginBatch()
		}
		oneMore := fmt.Sprintf(`%q:{"another":{}}`, field)
		portdtest.Fails(t, portdtest.ErrorOf(r.tryChange("s00", "{"+oneMore+"}")), api.ErrInvalid, field, "1000 different keys")
		portdtest.Fails(t, portdtest.ErrorOf(r.tryClaim(oneMore)), api.ErrInvalid, field)
		portdtest.Equal(t, "writes of the refusals", r.flush(), 0)
		r.report("s00", fmt.Sprintf(`{%q:{"k1":{}}}`, field))
	}
}
