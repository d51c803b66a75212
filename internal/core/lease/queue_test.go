package lease

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

// queueTest is the queue of the node n1 on a real state machine. It counts what the queue asks.
type queueTest struct {
	*testing.T
	fsm       raftfsm.FSM
	queue     *queue
	arrivals  uint64
	questions int
}

func newQueueTest(t *testing.T, ranges raftfsm.SetRanges) *queueTest {
	q := &queueTest{T: t}
	q.apply(0, ranges)
	log := q.fsm.Advisor().LogRoom("n1")
	t.Cleanup(log.Close)
	q.queue = newQueue("n1", q, log.Take)
	return q
}

func (q *queueTest) WouldAnswer(request *raftfsm.Allocate) bool {
	q.questions++
	return q.fsm.Advisor().WouldAnswer(request)
}

func (q *queueTest) Blocker(node string, entries []api.Port) (raftfsm.Blocker, bool) {
	q.questions++
	return q.fsm.Advisor().Blocker(node, entries)
}

func (q *queueTest) apply(elapsed time.Duration, command raftfsm.Command) raftfsm.Result {
	entry := raftfsm.NewEntry(raftfsm.LatestRules, time.Time{}, elapsed, raftfsm.AppendCommand(nil, command))
	return q.fsm.Apply(&raft.Log{Data: entry}).([]raftfsm.Result)[0]
}

func (q *queueTest) request(id string, ports ...api.Port) *raftfsm.Allocate {
	request := api.AllocateRequest{Node: "n1", ID: id, Ports: ports}
	portdtest.NoError(q, request.Normalize())
	return (*raftfsm.Allocate)(&request)
}

func (q *queueTest) wait(request *raftfsm.Allocate, since time.Time) *waiter {
	q.arrivals++
	w := &waiter{request: request, since: since, arrival: q.arrivals}
	q.queue.add(w)
	return w
}

// next takes out the oldest waiter that fits, or returns nil.
func (q *queueTest) next() *waiter {
	for {
		if w, more := q.queue.step(); w != nil || !more {
			return w
		}
	}
}

func defaultRange(version uint64, last uint16, cooldown time.Duration) raftfsm.SetRanges {
	return raftfsm.SetRanges{
		Version:   version,
		Ranges:    map[string]api.PortList{api.DefaultRange: {{First: 10, Last: last}}},
		Cooldowns: map[string]time.Duration{api.DefaultRange: cooldown},
	}
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func randomRequest(rng *rand.Rand) *raftfsm.Allocate {
	for {
		request := api.AllocateRequest{Node: "n1", ID: fmt.Sprint(rng.IntN(30)), TTL: api.Duration(oneOf(rng, 0, 0, 5*time.Second))}
		for range oneOf(rng, 1, 1, 2, 3) {
			p := api.Port{
				Protocol: oneOf(rng, api.TCP, api.TCP, api.UDP, api.TCPUDP),
				HostIP:   oneOf(rng, "", "", "10.0.0.1", "10.0.0.2"),
				Count:    oneOf(rng, 0, 0, 2, 3),
			}
			if rng.IntN(2) == 0 {
				p.HostPort = 8 + rng.IntN(10)
			} else {
				p.Align = oneOf(rng, 0, 0, 2)
			}
			request.Ports = append(request.Ports, p)
		}
		if request.Normalize() == nil {
			return (*raftfsm.Allocate)(&request)
		}
	}
}

// randomChange returns a command of any kind that can make room.
func randomChange(rng *rand.Rand, rangesVersion uint64) raftfsm.Command {
	port := uint16(8 + rng.IntN(10))
	switch rng.IntN(40) {
	case 0:
		return defaultRange(rangesVersion+1, oneOf[uint16](rng, 13, 17), oneOf(rng, 0, 2*time.Second))
	case 1:
		node := api.Node{Name: "n1", Reserved: oneOf(rng, "", fmt.Sprint(port))}
		if err := node.Normalize(); err != nil {
			panic(err)
		}
		return &raftfsm.PutNode{Node: node}
	case 2:
		return &raftfsm.Reserve{Holder: "service/web", Ports: oneOf(rng, nil, []uint16{port})}
	case 3:
		return raftfsm.DeleteNode{Node: "n1", Force: true}
	case 4, 5, 6, 7:
		return randomRequest(rng)
	default:
		return &raftfsm.Free{Node: "n1", ID: fmt.Sprint(rng.IntN(30)), Busy: rng.IntN(40) == 0}
	}
}

func TestQueueGivesTheOldestWaiterThatFits(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			rng, q := rand.New(rand.NewPCG(seed, 0)), newQueueTest(t, defaultRange(1, 17, 0))
			var waiting []*waiter // oldest first
			served := 0
			for step := range 1000 {
				if len(waiting) == 20 {
					gone := rng.IntN(len(waiting))
					q.queue.remove(waiting[gone])
					waiting = slices.Delete(waiting, gone, gone+1)
				}
				// One that has waited at an earlier leader is older than its arrival.
				if request := randomRequest(rng); !q.fsm.Advisor().WouldAnswer(request) {
					waiting = append(waiting, q.wait(request, time.Unix(int64(step-oneOf(rng, 0, 0, 10)), 0)))
					slices.SortStableFunc(waiting, func(a, b *waiter) int { return a.since.Compare(b.since) })
				}
				q.apply(oneOf(rng, 0, time.Second), randomChange(rng, q.fsm.View().RangesVersion()))

				for {
					oldest := slices.IndexFunc(waiting, func(w *waiter) bool { return q.fsm.Advisor().WouldAnswer(w.request) })
					if got := slices.Index(waiting, q.next()); got != oldest {
						t.Fatalf("step %d: the queue gave waiter %d, want %d, which asks for %+v", step, got, oldest, waiting[max(got, oldest)].request.Ports)
					}
					if oldest < 0 {
						break
					}
					q.apply(0, waiting[oldest].request)
					waiting = slices.Delete(waiting, oldest, oldest+1)
					served++
				}
			}
			if served < 100 {
				t.Errorf("the workload is too tame: only %d waiters were served", served)
			}

			for _, w := range waiting {
				q.queue.remove(w)
			}
			left := []int{len(q.queue.groups), len(q.queue.byID), q.queue.open.Len(), q.queue.blocked.byPort.Len()}
			portdtest.Equal(t, "what an emptied queue keeps", left, []int{0, 0, 0, 0})
		})
	}
}

func TestAHandOverAsksTheSameHoweverManyWait(t *testing.T) {
	const handOvers = 10
	// The range is the one port 10. Another lease has all ports from 100 on, in UDP, and never ends.
	for name, portsOf := range map[string]func(waiter, waiters int) []api.Port{
		"one pick":        func(int, int) []api.Port { return []api.Port{{}} },
		"one static port": func(int, int) []api.Port { return []api.Port{{HostPort: 10}} },
		"a pick and a port of its own": func(i, _ int) []api.Port {
			return []api.Port{{}, {HostPort: 100 + i}}
		},
		"blocks of different lengths": func(i, _ int) []api.Port { return []api.Port{{HostPort: 10, Count: 1 + i}} },
		"older ones that want other ports": func(i, waiters int) []api.Port {
			if i < waiters-handOvers {
				return []api.Port{{HostPort: 100 + i, Protocol: api.UDP}}
			}
			return []api.Port{{}}
		},
		"older ones that want more": func(i, waiters int) []api.Port {
			if i < waiters-handOvers {
				return []api.Port{{Count: 2}, {HostPort: 100 + i}}
			}
			return []api.Port{{}}
		},
		"older ones that want two picks": func(i, waiters int) []api.Port {
			if i < waiters-handOvers {
				return []api.Port{{Name: fmt.Sprint("p", i)}, {}}
			}
			return []api.Port{{}}
		},
	} {
		questionsWith := func(waiters int) int {
			q := newQueueTest(t, defaultRange(1, 10, 0))
			holder := q.request("first", api.Port{})
			q.apply(0, holder)
			q.apply(0, q.request("lasting", api.Port{HostPort: 100, Count: 60000, Protocol: api.UDP}))
			for i := range waiters {
				q.wait(q.request(fmt.Sprint(i), portsOf(i, waiters)...), time.Time{})
				portdtest.Equal(t, name+": a waiter that fits", q.next(), nil)
			}
			for round := range handOvers {
				if round == 1 { // the first may move each waiter to its last group
					q.questions = 0
				}
				q.apply(0, &raftfsm.Free{Node: "n1", ID: holder.ID})
				holder = q.next().request
				portdtest.Equal(t, name+": granted", q.apply(0, holder).Changed, true)
				portdtest.Equal(t, name+": a second waiter that fits", q.next(), nil)
			}
			return q.questions
		}
		portdtest.Equal(t, name+": the questions with ten times the waiters", questionsWith(1000), questionsWith(100))
	}
}
