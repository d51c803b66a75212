package scheduler

import (
	"slices"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

// takeBack tells the session alone, so the kind does not withdraw the want when it is answered.
func (c *testCluster) takeBack(id string, lease api.Lease) {
	c.kind.mu.Lock()
	defer c.kind.mu.Unlock()
	c.kind.sessions[groupOf(id)].Want(Want{Name: id + "/back", IDs: []string{id}, Node: lease.Node, Pinned: lease.Ports})
}

func TestAWantTakesItsNumbersBackOnceOrIsRefusedOnce(t *testing.T) {
	c := newTestCluster(t)
	node, other := c.addNode(farShard), c.addNode(nearShard)
	c.schedule()
	first := c.grant("a", node).Lease
	c.propose(node, RefOf(first).Stop(time.Hour), &raftfsm.PutNode{Node: api.Node{Name: node, Draining: true}})

	c.takeBack(first.ID, first)
	c.await("the end of the replaced lease", func() bool { return slices.Contains(c.ended(), RefOf(first)) })
	second := c.awaitGrant("a").Lease
	portdtest.Equal(t, "the ports", second.Ports, first.Ports)

	c.takeBack(testPrefix+"b", first)
	c.takeBack(testPrefix+"c", api.Lease{Node: "gone", Ports: first.Ports})
	refused := func() (codes []api.Code) {
		for _, err := range locked(c.kind, func() []*api.Error { return slices.Clone(c.kind.refused) }) {
			codes = append(codes, err.Code)
		}
		slices.Sort(codes)
		return codes
	}
	c.await("two refusals", func() bool { return len(refused()) >= 2 })

	// Room would wake a want that had been kept.
	c.free(RefOf(c.grant("d", other).Lease))
	c.grant("e", other)
	portdtest.Equal(t, "the refusals", refused(), []api.Code{api.ErrNotFound, api.ErrPortConflict})
	held, _ := c.held(RefOf(first))
	portdtest.Equal(t, "the lease", held.Lease, second)
	portdtest.Equal(t, "its serial", second.Serial, first.Serial+1)
}

func TestAWantToTakeBackWaitsForTheShardOfItsNode(t *testing.T) {
	q := newQueue()
	q.put(Want{Name: "set/s", Set: "s", IDs: []string{"set/s/new"}})
	q.endRound(q.nextRound(nil))
	q.put(Want{Name: "set/s/lost", Set: "s", IDs: []string{"set/s/lost"}, Node: "n1"})
	r := q.nextRound(func(string) bool { return false })
	portdtest.Equal(t, "nodes while it is down", r.plans[0].nodes, nil)
	q.endRound(r)
	portdtest.Equal(t, "work while it is down", q.hasWork(), false)

	q.room = append(q.room, raftfsm.RoomChanges{Everywhere: true})
	r = q.nextRound(func(string) bool { return true })
	back := r.plans[slices.IndexFunc(r.plans, func(p *plan) bool { return p.Node != "" })]
	portdtest.Equal(t, "nodes once it is up", back.nodes, []string{"n1"})
	q.answered(back)
	q.endRound(r)
	portdtest.Equal(t, "the wants left", len(q.entries), 1)
	portdtest.Equal(t, "the want that room for the set wakes", q.bySet["s"].Name, "set/s")
}

func TestHasRoomOnAMemberThatDoesNotSchedule(t *testing.T) {
	c := newTestCluster(t)
	small, large := keyOn(farShard, "small"), keyOn(nearShard, "large")
	c.propose(small, &raftfsm.PutNode{Node: api.Node{Name: small, Ready: new(true), Resources: api.Resources{CPU: "1"}}})
	c.propose(large, &raftfsm.PutNode{Node: api.Node{Name: large, Ready: new(true), Resources: api.Resources{CPU: "4"}}})
	for name, test := range map[string]struct {
		want Want
		room bool
	}{
		"any node":            {Want{}, true},
		"one is avoided":      {Want{Avoid: []string{large}}, true},
		"both are":            {Want{Avoid: []string{large}, Prefer: []string{small}}, false},
		"the other is small":  {Want{Avoid: []string{large}, Requests: api.Amounts{MilliCPU: 2000}}, false},
		"only a virtual node": {Want{Requests: api.Amounts{MilliCPU: 8000}, Overflow: true}, false},
	} {
		test.want.Ports = normalPorts(t, api.Port{})
		portdtest.Equal(t, name, portdtest.Must(c.far.HasRoom(t.Context(), test.want))(t), test.room)
	}
}
