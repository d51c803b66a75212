package raftfsm

import (
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm/internal/wire"
)

// Heartbeat says that a node is alive. That of a team counts for the team's own sets only, and not on another team's node.
type Heartbeat struct {
	Node string
	// Sets, if there are any, are the only ones that it speaks for. Only replicas that have [Rules2] know them.
	Sets []string
}

func (Heartbeat) kind() commandKind { return kindHeartbeat }

func (c Heartbeat) appendBody(dst []byte) []byte {
	dst = wire.AppendString(dst, c.Node)
	for _, set := range c.Sets {
		dst = wire.AppendString(dst, set)
	}
	return dst
}

func (f *FSM) heartbeat(body *wire.Reader) Result {
	n := f.lookUp(body.Text())
	var few [4]string
	sets := few[:0]
	for body.More() {
		sets = append(sets, body.Text())
	}
	if body.Close() != nil || slices.Contains(sets, everySet) {
		return refuseMalformed()
	}
	t, err := f.actingTeam()
	counts := true
	if t != nil {
		sets, counts, err = t.speaksFor(n, sets)
	}
	switch {
	case err != nil:
		return refuse(err)
	case n.gone:
		return refuse(NoSuchNode(n.name))
	}
	if counts && n.spec != nil && n.spec.HeartbeatTTL != 0 {
		slices.Sort(sets)
		sets = slices.Compact(sets)
		if t != nil && !t.mayBeHeardFor(&n.readDetails().agents, sets) {
			return refuse(t.overSetShare(n))
		}
		if n.readDetails().agents.countWith(sets) > maxAgents {
			return refuse(api.Invalidf("sets", "would make node %s hear from the agents of more than %d sets; stop some of them", n.name, maxAgents))
		}
		n = f.own(n)
		f.hear(n, sets)
	}
	detail := wire.AppendBool(wire.AppendBool(f.packer[:0], n.isReady()), f.live.NodeNeedsSync(n.name))
	return Result{detail: string(wire.AppendBool(detail, n.isDraining()))}
}

// hear takes a heartbeat for some sets, or with none for all, on a node that f owns.
func (f *FSM) hear(n *node, sets []string) {
	agents := &n.writeDetails().agents
	revived, onlyBefore := n.lapsed, agents.only
	if len(sets) == 0 {
		agents.clear() // it outlasts every earlier one
	} else {
		agents.hear(sets, f.live.clock+time.Duration(n.spec.HeartbeatTTL), n.deadline)
	}
	n.lapsed = false
	f.expectHeartbeat(n, n.spec)
	// An ordinary heartbeat changes nothing that shows, and wakes nobody.
	if revived || agents.only != onlyBefore {
		f.settle(n)
		f.madeRoom(n)
	}
	if revived && n.isReady() {
		f.announceNode(n, api.ActionChanged)
	}
}

func (f *FSM) expectHeartbeat(n *node, spec *nodeSpec) {
	if spec.HeartbeatTTL == 0 || n.lapsed {
		n.deadline = 0
	} else {
		n.deadline = f.live.clock + time.Duration(spec.HeartbeatTTL)
	}
	f.nodeTimers.update(n)
}

// missHeartbeat acts on a deadline of the node's own, or of one of its agents.
func (f *FSM) missHeartbeat(n *node, at time.Duration) {
	agents := &n.writeDetails().agents
	wasReady, onlyBefore := n.isReady(), agents.only
	agents.expire(at)
	if n.deadline == at {
		n.deadline, n.lapsed = 0, true
	}
	switch {
	case n.lapsed:
		f.settle(n)
	case agents.only != onlyBefore:
		f.settle(n)
		f.madeRoom(n) // its new listing lacks the room that it had gained for the other sets
	default:
		f.nodeTimers.update(n)
	}
	if wasReady && n.lapsed {
		f.announceNode(n, api.ActionChanged)
	}
}

// Heartbeat returns the answer to a [Heartbeat] that was not refused.
func (r *Result) Heartbeat() api.HeartbeatResponse {
	detail := wire.NewReader(r.detail)
	return api.HeartbeatResponse{Ready: detail.Bool(), NeedsSync: detail.Bool(), Draining: detail.Bool()}
}

// maxAgents bounds the sets whose heartbeats one node keeps apart.
const maxAgents = 1000

// everySet is the set of a heartbeat that names none. It sorts first.
const everySet = ""

// agents says for which sets a node has had a heartbeat within its TTL.
// It is empty unless the last heartbeat named sets: the node's own deadline then says all.
type agents struct {
	// heard is in order of the sets. The latest of its deadlines is the node's own.
	heard []agent
	// only is [api.Standing.OnlySets], and soonest is the earliest deadline or 0. Both are derived.
	only    string
	soonest time.Duration
}

type agent struct {
	set      string
	deadline time.Duration
}

func (a *agents) find(set string) (index int, found bool) {
	return slices.BinarySearchFunc(a.heard, set, func(heard agent, set string) int { return strings.Compare(heard.set, set) })
}

// admit reports whether a node that is ready is so for a set.
func (a *agents) admit(set string) bool {
	if a.only == "" {
		return true
	}
	_, found := a.find(set)
	return found || strings.Contains(a.only, "*") && !api.Standing{OnlySets: a.only}.LapsedFor(set)
}

// countWith returns how many sets would be heard from, with some more that all differ.
func (a *agents) countWith(sets []string) int {
	count := len(a.heard)
	if _, found := a.find(everySet); found {
		count--
	}
	return count + a.countNew(sets)
}

// countNew returns how many of some sets are not heard from yet.
func (a *agents) countNew(sets []string) (count int) {
	for _, set := range sets {
		if _, found := a.find(set); !found {
			count++
		}
	}
	return count
}

// hear moves the deadline of some sets. nodeDeadline is the node's own until now, or 0.
func (a *agents) hear(sets []string, deadline, nodeDeadline time.Duration) {
	before := len(a.heard)
	if before == 0 && nodeDeadline != 0 {
		a.heard = append(a.heard, agent{everySet, nodeDeadline})
	}
	for _, set := range sets {
		if index, found := a.find(set); found {
			a.heard[index].deadline = deadline
		} else {
			a.heard = slices.Insert(a.heard, index, agent{strings.Clone(set), deadline})
		}
	}
	a.findSoonest()
	if len(a.heard) != before {
		a.listSets()
	}
}

// restart gives one deadline to all that are still heard from. With 0 it forgets them.
func (a *agents) restart(deadline time.Duration) {
	for i := range a.heard {
		a.heard[i].deadline = deadline
	}
	a.expire(0)
}

// expire forgets those whose deadline is not after a time.
func (a *agents) expire(at time.Duration) {
	a.heard = slices.DeleteFunc(a.heard, func(heard agent) bool { return heard.deadline <= at })
	a.findSoonest()
	a.listSets()
}

func (a *agents) clear() { *a = agents{} }

func (a *agents) findSoonest() {
	a.soonest = 0
	for _, heard := range a.heard {
		a.soonest = earlier(a.soonest, heard.deadline)
	}
}

func (a *agents) listSets() {
	var sets []string
	for _, heard := range a.heard {
		if heard.set == everySet {
			break
		}
		sets = append(sets, heard.set)
	}
	a.only = strings.Join(sets, ",")
}

// appendTo appends nothing if a is empty. So it must come last.
func (a *agents) appendTo(dst []byte) []byte {
	for _, heard := range a.heard {
		dst = wire.AppendDuration(wire.AppendString(dst, heard.set), heard.deadline)
	}
	return dst
}

// read takes all that is left of r. nodeDeadline is the node's own.
func (a *agents) read(r *wire.Reader, nodeDeadline time.Duration) {
	for r.More() {
		next := agent{strings.Clone(r.Text()), r.Duration()}
		inOrder := len(a.heard) == 0 || a.heard[len(a.heard)-1].set < next.set
		if !inOrder || next.deadline == 0 || next.deadline > nodeDeadline {
			r.Fail()
		}
		a.heard = append(a.heard, next)
	}
	a.findSoonest()
	a.listSets()
}
