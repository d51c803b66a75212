package faults

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

type fault struct {
	name string
	// inject harms the victims, and returns how to undo that.
	inject func(n *nemesis, victims []int) (repair func())
	// everyone makes all members victims, instead of a minority.
	everyone bool
	// suspends says that a victim keeps its requests, but cannot work on them.
	suspends bool
}

// faults are dealt like cards, so that even the shortest run has each of them.
var faults = []fault{
	{name: "kill", inject: kill},
	{name: "kill", inject: kill, everyone: true},
	{name: "terminate", inject: terminate},
	{name: "freeze", inject: freeze, suspends: true},
	{name: "black-hole", inject: cutOff(blackHole, blackHole)},
	{name: "reset", inject: cutOff(reset, reset)},
	{name: "lose the answers of", inject: cutOff(answersLost, intact)},
	{name: "cut one way", inject: cutOneWay},
}

// A fault lasts about as long as an election, so that it is repaired sometimes
// before one and sometimes after. Once each has been dealt, some outlast a request.
const (
	shortestFault = 600 * time.Millisecond
	longestFault  = 1600 * time.Millisecond
	lingeringTime = 5 * time.Second
)

// nemesis injects one fault at a time, on the test's goroutine.
type nemesis struct {
	t        *testing.T
	cluster  portdtest.Cluster
	network  *network
	workload *workload
	history  *history
	random   *rand.Rand
}

// run leaves the cluster repaired and serving.
func (n *nemesis) run(length time.Duration) {
	n.workload.awaitProgress()
	for deal := 0; ; deal++ {
		for _, card := range n.random.Perm(len(faults)) {
			if deal > 0 && n.history.now() >= length {
				return
			}
			lasts := shortestFault + time.Duration(n.random.Int64N(int64(longestFault-shortestFault)))
			if deal > 0 && n.random.IntN(5) == 0 {
				lasts += lingeringTime
			}
			n.inflict(faults[card], lasts)
			n.workload.awaitProgress()
		}
	}
}

func (n *nemesis) inflict(f fault, lasts time.Duration) {
	e := episode{fault: f, victims: n.chooseVictims(f)}
	e.from = n.history.now()
	n.t.Logf("%6.2fs: %v for %v", e.from.Seconds(), e, lasts.Round(time.Millisecond))
	repair := f.inject(n, e.victims)
	time.Sleep(lasts)
	repair()
	e.to = n.history.now()
	n.history.addEpisode(e)
}

// chooseVictims prefers a leader. It draws the same random numbers whoever
// leads, so that the seed alone decides the later faults.
func (n *nemesis) chooseVictims(f fault) []int {
	order := n.random.Perm(len(n.cluster))
	if f.everyone {
		return order
	}
	if shard := n.random.IntN(shards); n.random.IntN(5) > 0 {
		at := slices.Index(order, n.leaderOf(shard))
		order[0], order[at] = order[at], order[0]
	}
	minority := (len(n.cluster) - 1) / 2
	return order[:1+n.random.IntN(minority)]
}

func (n *nemesis) leaderOf(shard int) (member int) {
	portdtest.Eventually(n.t, func() error {
		status, err := n.cluster[0].Cluster()
		if err != nil {
			return err
		}
		leader := status.Shards[shard].Leader
		if leader == "" {
			return fmt.Errorf("shard %d has no leader", shard)
		}
		member = slices.Index(n.cluster, n.cluster.Named(leader))
		return nil
	})
	return member
}

func (n *nemesis) each(victims []int, do func(*portdtest.Member)) {
	for _, victim := range victims {
		do(n.cluster[victim])
	}
}

func (n *nemesis) signal(victims []int, signal syscall.Signal) {
	n.each(victims, func(m *portdtest.Member) { m.Signal(signal) })
}

func kill(n *nemesis, victims []int) func() {
	n.signal(victims, syscall.SIGKILL)
	return func() {
		n.each(victims, func(m *portdtest.Member) { m.Wait() })
		n.each(victims, (*portdtest.Member).Start)
	}
}

func terminate(n *nemesis, victims []int) func() {
	n.each(victims, (*portdtest.Member).Stop)
	return func() { n.each(victims, (*portdtest.Member).Start) }
}

func freeze(n *nemesis, victims []int) func() {
	n.signal(victims, syscall.SIGSTOP)
	return func() { n.signal(victims, syscall.SIGCONT) }
}

// cutOff damages the connections that the others dial to the victims, and those
// that the victims dial to the others. Clients still reach everyone.
func cutOff(inbound, outbound damage) func(*nemesis, []int) func() {
	return func(n *nemesis, victims []int) func() {
		n.network.impose(func(r route) damage {
			switch from, to := slices.Contains(victims, r.dialler), slices.Contains(victims, r.listener); {
			case from == to:
				return intact
			case to:
				return inbound
			default:
				return outbound
			}
		})
		return func() {
			portdtest.Eventually(n.t, func() error {
				if !n.network.cutHasHit() {
					return errors.New("the cut has stopped nothing: do the members go round the proxies?")
				}
				return nil
			})
			n.network.impose(noCut)
		}
	}
}

func cutOneWay(n *nemesis, victims []int) func() {
	d := []damage{blackHole, reset}[n.random.IntN(2)]
	if n.random.IntN(2) == 0 {
		return cutOff(d, intact)(n, victims)
	}
	return cutOff(intact, d)(n, victims)
}
