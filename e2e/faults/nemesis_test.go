package faults

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/portd/portd/internal/portdtest"
)

type fault struct {
	name string
	// inject harms the victims, and returns how to undo that.
	inject  func(n *nemesis, victims []int) (repair func())
	victims victims
	// suspends says that a victim keeps its requests, but cannot work on them.
	suspends bool
	// partial says that a victim still reaches a majority, so Raft alone would let it keep leading.
	partial bool
}

// victims says which members a fault harms.
type victims int

const (
	aMinority victims = iota
	everyone
	// aPair is harmed only in what passes between the two.
	aPair
	noMember
)

// faults are dealt like cards, so that even the shortest run has each of them.
var faults = []fault{
	{name: "kill", inject: kill},
	{name: "kill all", inject: kill, victims: everyone},
	{name: "kill agents", inject: killAgents, victims: noMember},
	{name: "terminate", inject: terminate},
	{name: "freeze", inject: freeze, suspends: true},
	{name: "black hole", inject: cutOff(blackHole, blackHole)},
	{name: "reset", inject: cutOff(reset, reset)},
	{name: "lost answers", inject: cutOff(answersLost, intact), partial: true},
	{name: "one-way cut", inject: cutOneWay, partial: true},
	{name: "cut link", inject: cutLink, victims: aPair, partial: true},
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
	*round
	// awaitProgress waits until some members serve.
	awaitProgress func(members []int)
	// deck is the faults that are left of the present deal.
	deck  []int
	dealt int
}

func newNemesis(r *round, awaitProgress func(members []int)) *nemesis {
	awaitProgress(r.everyMember())
	return &nemesis{round: r, awaitProgress: awaitProgress}
}

// inflictNext inflicts some faults, and leaves the cluster repaired and serving.
func (n *nemesis) inflictNext(count int) {
	for range count {
		if len(n.deck) == 0 {
			n.deck = n.random.Perm(len(faults))
		}
		f := faults[n.deck[0]]
		lasts := shortestFault + time.Duration(n.random.Int64N(int64(longestFault-shortestFault)))
		lingers := n.dealt >= len(faults) && n.random.IntN(5) == 0
		if lingers {
			lasts += lingeringTime
		}
		untilServed := lingers
		if f.partial {
			// The released version does not get round these.
			untilServed = !slices.ContainsFunc(n.cluster, func(m *portdtest.Member) bool { return m.Program != "" })
		}
		n.inflict(f, lasts, untilServed)
		n.deck, n.dealt = n.deck[1:], n.dealt+1
		n.awaitProgress(n.everyMember())
	}
}

// inflictUntil inflicts at least one fault, and more until the history has a length.
func (n *nemesis) inflictUntil(length time.Duration) {
	n.inflictNext(1)
	for n.history.now() < length && !n.t.Failed() {
		n.inflictNext(1)
	}
}

// inflict repairs a fault after a time, or with untilServed only once the unharmed members serve in spite of it.
func (n *nemesis) inflict(f fault, lasts time.Duration, untilServed bool) {
	victims := n.chooseVictims(f)
	// Two of five members can be the majority of a shard's three replicas.
	untilServed = untilServed && (len(victims) == 1 || f.victims == aPair)
	n.inflictOn(f, victims, func() {
		time.Sleep(lasts)
		if untilServed {
			n.awaitProgress(slices.DeleteFunc(n.everyMember(), func(member int) bool { return slices.Contains(victims, member) }))
		}
	})
}

// inflictOn injects a fault, runs what is to happen meanwhile, and repairs it.
func (n *nemesis) inflictOn(f fault, victims []int, meanwhile ...func()) {
	e := episode{fault: f, victims: victims}
	e.from = n.history.now()
	n.t.Logf("%6.2fs: %v", e.from.Seconds(), e)
	repair := f.inject(n, victims)
	for _, do := range meanwhile {
		do()
	}
	repair()
	e.to = n.history.now()
	n.history.addEpisode(e)
}

// chooseVictims prefers a leader, and that of the meta group most, as it runs the controllers.
// It draws the same random numbers whoever leads, so that the seed alone decides the later faults.
func (n *nemesis) chooseVictims(f fault) []int {
	order := n.random.Perm(len(n.cluster))
	switch f.victims {
	case everyone:
		return order
	case noMember:
		return nil
	}
	gauge := fmt.Sprintf(`portd_shard_leader{shard="%d"}`, n.random.IntN(shards))
	if n.random.IntN(2) == 0 {
		gauge = "portd_meta_leader"
	}
	if n.random.IntN(5) > 0 {
		at := slices.Index(order, n.leaderBy(gauge))
		order[0], order[at] = order[at], order[0]
	}
	if f.victims == aPair {
		return order[:2]
	}
	minority := (len(n.cluster) - 1) / 2
	return order[:1+n.random.IntN(minority)]
}

// leaderBy returns a member that has a gauge of leadership set.
func (n *nemesis) leaderBy(gauge string) (member int) {
	portdtest.Eventually(n.t, func() error {
		member = slices.IndexFunc(n.cluster, func(m *portdtest.Member) bool {
			metrics, _ := m.Metrics() // a member that does not answer does not count
			return metrics[gauge] == 1
		})
		if member < 0 {
			return fmt.Errorf("no member has %s", gauge)
		}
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

func killAgents(n *nemesis, _ []int) func() {
	n.host.killAgents()
	return n.host.startAgents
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
		return n.cut(func(r route) damage {
			switch from, to := slices.Contains(victims, r.dialler), slices.Contains(victims, r.listener); {
			case from == to:
				return intact
			case to:
				return inbound
			default:
				return outbound
			}
		})
	}
}

func cutOneWay(n *nemesis, victims []int) func() {
	d := []damage{blackHole, reset}[n.random.IntN(2)]
	if n.random.IntN(2) == 0 {
		return cutOff(d, intact)(n, victims)
	}
	return cutOff(intact, d)(n, victims)
}

// cutLink parts two members, which both still reach all others.
func cutLink(n *nemesis, victims []int) func() {
	d := []damage{blackHole, reset}[n.random.IntN(2)]
	return n.cut(func(r route) damage {
		if slices.Contains(victims, r.dialler) && slices.Contains(victims, r.listener) {
			return d
		}
		return intact
	})
}

func (n *nemesis) cut(c cut) (repair func()) {
	n.network.impose(c)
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
