package scheduler

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/btree"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// queue has the wants. Each is ready to be planned, or in flight, or asleep
// because no node fits it. A want that sleeps costs nothing until room appears on
// a node that it could use.
type queue struct {
	entries  map[string]*entry // by name
	ready    []*entry
	sleeping int
	// room waits here until the present round has ended, as that may put more wants to sleep.
	room []raftfsm.RoomChanges

	classes map[string]*class
	// byLabel has each class under one label of its selector, or under the zero label.
	byLabel map[label]map[*class]struct{}
	bySet   map[string]*entry
	// awaitingSync were refused because some node needs a sync. Any room may be that sync.
	awaitingSync []*entry
	// teams says whose each want is. overQuota has, by team, those that its maxPorts holds back.
	teams     *raftfsm.View
	overQuota map[string]map[*entry]struct{}
}

type label struct{ key, value string }

type entry struct {
	Want
	class *class
	// team is the one whose names match the want's, if any.
	team string
	// inFlight counts the round that plans it, and its grants that its kind has yet to handle.
	inFlight int
	isReady  bool
	// again says that once its flight is over it is planned again, instead of sleeping.
	again bool
	// explain says that its next round is to find out why no node fits.
	explain bool
	// searchPinned says that its move asks the shards for nodes that have its own numbers free.
	// Until a grant to it or to an older move has failed, it just tries the nodes of its class.
	searchPinned bool
}

// class is the wants that the same nodes fit, apart from nodes that are kept for
// certain sets. Room wakes the oldest of them, and then twice as many after each
// round that still finds room. So the work is in proportion to the room.
type class struct {
	demand  raftfsm.Demand
	key     string
	label   label
	members int
	asleep  *btree.BTreeG[*entry]
	// lastWoken is where the waking has come to, and nextWake is 0 once it has ended.
	lastWoken Want
	nextWake  int
}

func newQueue() *queue {
	return &queue{
		entries: map[string]*entry{}, classes: map[string]*class{}, byLabel: map[label]map[*class]struct{}{}, bySet: map[string]*entry{},
		teams: new(raftfsm.View), overQuota: map[string]map[*entry]struct{}{},
	}
}

func (q *queue) hasWork() bool { return len(q.ready)+len(q.room) > 0 }

// put adds, replaces or withdraws a want.
func (q *queue) put(want Want) {
	e := cmp.Or(q.entries[want.Name], new(entry))
	if e.class != nil {
		q.leaveClass(e)
	}
	q.entries[want.Name], e.Want, e.again = e, want, true
	if len(want.IDs) > 0 {
		q.joinClass(e)
	}
	q.settle(e)
}

// answered withdraws a want that takes a lease back, unless another has replaced it.
func (q *queue) answered(p *plan) {
	if e := p.entry; p.Node != "" && e.Node == p.Node && e.Token == p.Token {
		q.put(Want{Name: p.Name})
	}
}

// release ends one part of a want's flight.
func (q *queue) release(e *entry, again bool) {
	e.inFlight--
	e.again = e.again || again
	q.settle(e)
}

func (q *queue) settle(e *entry) {
	switch {
	case e.inFlight > 0 || e.isReady:
	case e.class == nil:
		delete(q.entries, e.Name)
	case e.again:
		e.isReady, q.ready = true, append(q.ready, e)
	default:
		e.class.asleep.Set(e)
		q.sleeping++
	}
}

func (q *queue) joinClass(e *entry) {
	var demand raftfsm.Demand
	e.team = teamOf(q.teams, e.Name)
	if e.Node == "" {
		demand = e.demand()
		demand.Overflow, demand.Team = e.Overflow, e.team
	}
	for i := range demand.Ports {
		demand.Ports[i].Name, demand.Ports[i].ContainerPort = "", 0
	}
	if demand.Set != "" {
		demand.Set, q.bySet[e.Set] = "*", e
	}
	key, _ := json.Marshal(demand) // strings and numbers cannot fail
	if e.class = q.classes[string(key)]; e.class == nil {
		e.class = q.addClass(string(key), demand)
	}
	e.class.members++
}

func (q *queue) addClass(key string, demand raftfsm.Demand) *class {
	older := func(a, b *entry) bool { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Name, b.Name)) < 0 }
	c := &class{demand: demand, key: key, asleep: btree.NewBTreeGOptions(older, btree.Options{NoLocks: true})}
	// The label that the fewest classes are under, so that a node's labels lead to few.
	for key, value := range demand.Selector {
		if other := (label{key, value}); c.label == (label{}) || len(q.byLabel[other]) < len(q.byLabel[c.label]) {
			c.label = other
		}
	}
	if q.byLabel[c.label] == nil {
		q.byLabel[c.label] = map[*class]struct{}{}
	}
	q.classes[key], q.byLabel[c.label][c] = c, struct{}{}
	return c
}

func (q *queue) leaveClass(e *entry) {
	c := e.class
	if _, slept := c.asleep.Delete(e); slept {
		q.sleeping--
	} else if e.isReady {
		q.wakeMore(c) // it may have been woken to find out whether there is room for the others
	}
	e.class = nil
	delete(q.overQuota[e.team], e)
	if q.bySet[e.Set] == e {
		delete(q.bySet, e.Set)
	}
	if c.members--; c.members > 0 {
		return
	}
	delete(q.classes, c.key)
	if delete(q.byLabel[c.label], c); len(q.byLabel[c.label]) == 0 {
		delete(q.byLabel, c.label)
	}
}

func (q *queue) wake(e *entry) {
	if e == nil || e.class == nil {
		return
	}
	if _, slept := e.class.asleep.Delete(e); slept {
		q.sleeping--
		e.again = true
		q.settle(e)
	}
}

func (q *queue) wakeMore(c *class) {
	var next []*entry
	c.asleep.Ascend(&entry{Want: c.lastWoken}, func(e *entry) bool {
		if len(next) < c.nextWake && e.Name != c.lastWoken.Name {
			next = append(next, e)
		}
		return len(next) < c.nextWake
	})
	c.nextWake = min(2*len(next), maxLeases)
	for _, e := range next {
		c.lastWoken = Want{Name: e.Name, Since: e.Since}
		q.wake(e)
	}
}

// wakeForRoom wakes the wants that the room which has appeared could help.
func (q *queue) wakeForRoom() {
	helped := map[*class]struct{}{}
	for _, room := range q.room {
		for _, e := range q.awaitingSync {
			q.wake(e)
		}
		q.awaitingSync = nil
		if room.Everywhere {
			q.wakeAll()
		}
		for _, team := range room.Teams {
			q.wakeTeam(team)
		}
		for _, node := range room.Nodes {
			q.findHelped(node, helped)
		}
	}
	q.room = nil
	for c := range helped {
		c.lastWoken, c.nextWake = Want{}, 1
		q.wakeMore(c)
	}
}

func (q *queue) wakeAll() {
	for _, c := range q.classes {
		for _, e := range c.asleep.Items() {
			q.wake(e)
		}
	}
}

func (q *queue) findHelped(node raftfsm.NodeRoom, helped map[*class]struct{}) {
	wakeIfMatched := func(e *entry) {
		if e != nil && node.Labels.Match(e.Selector) {
			q.wake(e)
		}
	}
	for _, pattern := range node.Sets {
		if !strings.HasSuffix(pattern, "*") {
			wakeIfMatched(q.bySet[pattern])
			continue
		}
		for set, e := range q.bySet {
			if api.NameMatches(pattern, set) {
				wakeIfMatched(e)
			}
		}
	}
	find := func(under label) {
		for c := range q.byLabel[under] {
			if (node.AnySet || c.demand.Set == "") && node.Labels.Match(c.demand.Selector) {
				helped[c] = struct{}{}
			}
		}
	}
	find(label{})
	for key, value := range node.Labels {
		find(label{key, value})
	}
}

// nextRound takes the wants that have been ready for longest. isUp says whether a node's shard is.
func (q *queue) nextRound(isUp func(node string) bool) *round {
	q.wakeForRoom()
	r := &round{shared: map[*class]*demand{}}
	for ; len(q.ready) > 0 && !r.full(); q.ready = q.ready[1:] {
		e := q.ready[0]
		if e.isReady = false; e.class == nil {
			q.settle(e)
			continue
		}
		needed := cmp.Or(e.Node, e.From)
		r.add(e, needed == "" || isUp(needed))
		e.inFlight, e.again, e.explain = 1, false, false
	}
	return r
}

// endRound takes what a round has decided, and puts its wants where they now belong.
func (q *queue) endRound(r *round) {
	for _, p := range r.plans {
		// A set that has just overflowed is likely to do so again, and is spared the round that would ask why.
		p.entry.explain = p.needsExplaining || p.why != ""
		if p.refusal != nil && p.refusal.Code == api.ErrNeedsSync {
			q.awaitingSync = append(q.awaitingSync, p.entry)
		}
		if p.overQuota != nil {
			q.awaitQuota(p.entry)
		}
		q.release(p.entry, p.again || p.needsExplaining || p.deferred)
	}
	for c, shared := range r.shared {
		if len(shared.offer.Real)+len(shared.offer.Avoided) == 0 {
			c.nextWake = 0
		}
		q.wakeMore(c)
	}
}
