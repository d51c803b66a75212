package serverset

import (
	"math"
	"math/bits"

	"github.com/portd/portd/api"
)

// sum has 128 bits, so that a term can be taken out again however large the total was.
type sum struct{ high, low uint64 }

func (s *sum) add(term int64) {
	var carry uint64
	s.low, carry = bits.Add64(s.low, uint64(term), 0)
	s.high += carry + uint64(term>>63)
}

func (s sum) capped() int64 {
	if s.high != 0 || s.low > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(s.low)
}

// counterSum is one counter or list, over the servers that have it.
type counterSum struct {
	servers         int64
	count, capacity sum
}

// add counts a counter in with the sign 1, and out with -1.
func (c *counterSum) add(counter api.Counter, sign int64) {
	c.servers += sign
	c.count.add(sign * counter.Count)
	c.capacity.add(sign * counter.Capacity)
}

type keyedSums map[string]struct{ all, allocated counterSum }

func (k keyedSums) add(key string, counter api.Counter, state api.ServerState, sign int64) {
	sums := k[key]
	if sums.all.add(counter, sign); state == api.ServerAllocated {
		sums.allocated.add(counter, sign)
	}
	if k[key] = sums; sums.all.servers == 0 {
		delete(k, key)
	}
}

// checkNewKeys bounds a set's status, which is written with every change to a server.
func checkNewKeys[C any](field string, sums keyedSums, changes map[string]C) error {
	added := 0
	for key := range changes {
		if _, known := sums[key]; !known {
			added++
		}
	}
	if added > 0 && len(sums)+added > api.MaxKeys {
		return api.Invalidf(field, "would give the set's servers more than %d different keys; let servers share their keys", api.MaxKeys)
	}
	return nil
}

// totalsOf has the keys of the sums and of the template.
func totalsOf[T any](sums keyedSums, template map[string]T) map[string]api.Total {
	totals := make(map[string]api.Total, len(sums))
	for key := range template {
		totals[key] = api.Total{}
	}
	for key, s := range sums {
		totals[key] = api.Total{
			Count: s.all.count.capped(), Capacity: s.all.capacity.capped(),
			AllocatedCount: s.allocated.count.capped(), AllocatedCapacity: s.allocated.capacity.capped(),
		}
	}
	return totals
}

// totals keeps a set's status as its servers change, without a look at the others.
type totals struct {
	states          map[api.ServerState]int
	players         counterSum
	counters, lists keyedSums
}

func newTotals() totals {
	return totals{states: map[api.ServerState]int{}, counters: keyedSums{}, lists: keyedSums{}}
}

func (t *totals) add(s *api.Server, sign int64) {
	if t.states[s.State] += int(sign); s.State == api.ServerShutdown {
		return
	}
	if s.Players != nil && s.State.Serving() {
		t.players.add(*s.Players, sign)
	}
	for key, counter := range s.Counters {
		t.counters.add(key, counter, s.State, sign)
	}
	for key, list := range s.Lists {
		t.lists.add(key, list.Counter(), s.State, sign)
	}
}

func (t *totals) status(template *api.Template) api.SetStatus {
	status := api.SetStatus{
		ReadyReplicas: t.states[api.ServerReady], ReservedReplicas: t.states[api.ServerReserved],
		AllocatedReplicas: t.states[api.ServerAllocated], ShutdownReplicas: t.states[api.ServerShutdown],
		PendingReplicas: t.states[api.ServerPending], StartingReplicas: t.states[api.ServerStarting],
		Counters: totalsOf(t.counters, template.Counters), Lists: totalsOf(t.lists, template.Lists),
	}
	for state, servers := range t.states {
		if state != api.ServerShutdown {
			status.Replicas += servers
		}
	}
	if template.Players != nil || t.players.servers > 0 {
		status.Players = &api.Counter{Count: t.players.count.capped(), Capacity: t.players.capacity.capped()}
	}
	return status
}
