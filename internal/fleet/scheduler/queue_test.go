package scheduler

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

// workload makes random changes to a simulation.
type workload struct {
	*simulation
	rng *rand.Rand
	// variety bounds the choices for each trait. The lower it is, the more wants are alike.
	variety int
}

func oneOf[T any](w workload, choices ...T) T {
	return choices[w.rng.IntN(min(len(choices), w.variety))]
}

func (w workload) labels() api.Labels {
	return oneOf(w, nil, api.Labels{"zone": "a"}, api.Labels{"zone": "a", "disk": "ssd"}, api.Labels{"zone": "b"}, api.Labels{"disk": "ssd"})
}

func (w workload) setName() string { return fmt.Sprint("s", w.rng.IntN(6)) }

func (w workload) nodeName() string { return fmt.Sprint("n", w.rng.IntN(6)) }

func (w workload) changeWant() {
	want, leases := Want{Name: fmt.Sprint("placement/p", w.rng.IntN(40))}, 1
	if w.rng.IntN(3) == 0 {
		want.Set, leases = w.setName(), 1+w.rng.IntN(5)
		want.Name = "set/" + want.Set
		want.Requests = oneOf(w, api.Amounts{}, api.Amounts{MilliCPU: 1000}, api.Amounts{MilliCPU: 500, MemoryBytes: 1 << 30})
		want.Avoid = oneOf(w, nil, nil, []string{w.nodeName()}, []string{w.nodeName(), w.nodeName()})
		want.Prefer = oneOf(w, nil, nil, []string{w.nodeName()})
	}
	if w.rng.IntN(6) == 0 {
		leases = 0
	}
	want.Selector, want.Overflow = w.labels(), w.rng.IntN(3) > 0
	want.Scheduling = oneOf(w, api.Packed, api.Packed, api.Distributed)
	want.Ports = normalPorts(w.t, oneOf(w, []api.Port{{}}, []api.Port{{}}, []api.Port{{}, {}}, []api.Port{{HostPort: 80}})...)
	w.want(want, leases)
}

func (w workload) changeNode() {
	node := api.Node{Name: w.nodeName(), Labels: w.labels(), Cordoned: w.rng.IntN(5) == 0}
	node.Resources = oneOf(w, api.Resources{}, api.Resources{CPU: "2"}, api.Resources{CPU: "3", Memory: "1Gi"})
	node.HeartbeatTTL = oneOf(w, 0, 0, api.Duration(5*time.Second))
	if w.rng.IntN(2) == 0 {
		node.Capacity = new(w.rng.IntN(5))
	}
	if w.rng.IntN(3) == 0 {
		node.Sets = map[string]bool{w.setName(): true, w.setName(): true}
	}
	w.putNode(node)
}

func (w workload) change() {
	switch n := w.rng.IntN(23); {
	case n < 9:
		w.changeWant()
	case n < 11:
		w.changeNode()
	case n < 15:
		onRealNodes := slices.DeleteFunc(slices.Clone(w.leases), func(l LeaseRef) bool { return strings.HasPrefix(l.Node, "virtual-") })
		if len(onRealNodes) > 0 {
			w.free(onRealNodes[w.rng.IntN(len(onRealNodes))])
		}
	case n < 16:
		w.setDown(&w.shards[w.rng.IntN(2)], w.rng.IntN(4) == 0)
	case n < 18:
		w.readRoom()
	case n < 21:
		node := w.nodeName()
		w.elapse(node, time.Second, raftfsm.Heartbeat{Node: node, Sets: oneOf(w, []string{w.setName(), w.setName()}, []string{w.setName()}, nil)})
	default:
		w.handleGrants()
	}
}

func (w workload) changeSome() {
	for range w.rng.IntN(4) {
		w.change()
	}
}

// checkAsleep is for a quiet simulation, in which nothing could be granted to any want that is left.
func (s *simulation) checkAsleep() {
	s.t.Helper()
	portdtest.Equal(s.t, "the wants asleep", s.queue.sleeping, len(s.wants))
	for name, want := range s.wants {
		if s.allUp() && want.Overflow && want.Moves < len(want.IDs) {
			s.t.Fatalf("%s sleeps, though it may overflow", name)
		}
		demand := raftfsm.Demand{Ports: want.Ports, Selector: want.Selector, Set: want.Set, Requests: want.Requests, Count: 1}
		if want.Pinned != nil {
			if demand.Ports = want.Pinned; s.shardOf(want.From).down {
				continue
			}
		}
		for i := range s.shards {
			if nodes := s.shards[i].Advisor().Offer(demand).Real; !s.shards[i].down && len(nodes) > 0 {
				s.t.Fatalf("%s sleeps, though it fits on %s", name, nodes[0].Node)
			}
		}
	}
}

func TestAWantSleepsOnlyWhileNoNodeFits(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := workload{newSimulation(t, 6), rand.New(rand.NewPCG(seed, 0)), 1 + int(seed%5)}
			for range 30 {
				for range w.rng.IntN(6) {
					w.changeSome()
					w.runRound(w.changeSome)
				}
				w.runUntilQuiet()
				w.checkAsleep()
			}
			if len(w.bound) == 0 {
				t.Error("the workload bound no lease")
			}

			for _, name := range slices.Sorted(maps.Keys(w.wants)) {
				w.put(Want{Name: name})
			}
			w.runUntilQuiet()
			q := w.queue
			portdtest.Equal(t, "what is left in the queue", map[string]int{
				"entries": len(q.entries), "ready": len(q.ready), "sleeping": q.sleeping, "classes": len(q.classes), "byLabel": len(q.byLabel), "bySet": len(q.bySet),
			}, map[string]int{"entries": 0, "ready": 0, "sleeping": 0, "classes": 0, "byLabel": 0, "bySet": 0})
		})
	}
}

func TestWakingGoesOnWhenTheWokenAreWithdrawn(t *testing.T) {
	s := newSimulation(t, 100)
	for i := range 10 {
		s.want(Want{Name: fmt.Sprint("placement/p", i)}, 1)
	}
	s.runUntilQuiet()
	s.putNode(api.Node{Name: "n1"})
	s.readRoom()
	s.runRound(func() {})
	woken := slices.Clone(s.queue.ready)
	for _, e := range woken {
		s.put(Want{Name: e.Name})
	}
	s.runUntilQuiet()
	portdtest.Equal(t, "the withdrawn and the bound", []int{len(woken), len(s.bound)}, []int{2, 8})
}

func TestRoomOnOneNodePlansFewOfTheWantsThatSleep(t *testing.T) {
	zoneA := api.Labels{"zone": "a"}
	for name, test := range map[string]struct {
		node api.Node
		// prefix begins the names of the wants that the node could help.
		prefix string
	}{
		"a placement":         {api.Node{Labels: api.Labels{"for": "placements"}}, "placement/alike"},
		"any set":             {api.Node{Labels: zoneA}, "set/alike"},
		"one set":             {api.Node{Labels: zoneA, Sets: map[string]bool{"alike7": true}}, "set/alike7"},
		"one of the selector": {api.Node{Labels: api.Labels{"zone": "b", "rack": "7"}}, "set/rack7"},
	} {
		var plans []int
		for _, sleeping := range []int{30, 300} {
			s := newSimulation(t, 100)
			for i := range sleeping {
				alike, rack := fmt.Sprint("alike", i), fmt.Sprint("rack", i)
				s.want(Want{Name: "placement/" + alike, Selector: api.Labels{"for": "placements"}}, 1)
				s.want(Want{Name: "set/" + alike, Set: alike, Selector: zoneA}, 1)
				s.want(Want{Name: "set/" + rack, Set: rack, Selector: api.Labels{"zone": "b", "rack": fmt.Sprint(i)}}, 1)
			}
			s.runUntilQuiet()
			s.planned = nil

			test.node.Name, test.node.Capacity = "n1", new(1)
			s.putNode(test.node)
			s.runUntilQuiet()
			portdtest.Equal(t, "leases on a node for "+name, len(s.bound), 1)
			plans = append(plans, len(s.planned))
			portdtest.Equal(t, "the plans that a node for "+name+" cannot help",
				slices.DeleteFunc(s.planned, func(want string) bool { return strings.HasPrefix(want, test.prefix) }), nil)
		}
		if plans[0] != plans[1] || plans[1] > 8 {
			t.Errorf("a node for %s led to %d plans among 30 wants that are alike, and to %d among 300", name, plans[0], plans[1])
		}
	}
}
