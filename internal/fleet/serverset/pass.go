package serverset

import (
	"fmt"
	"time"

	"github.com/portd/portd/api"
)

// passAll gives each set that has changed one pass, as far as the batch has room.
// A pass that does anything changes its set, so another follows. One that the
// limits hold back entirely can gain nothing before the next change.
func (c *controller) passAll() {
	for range len(c.needPass) {
		if c.full() {
			return
		}
		set := c.needPass[0]
		c.needPass, set.needsPass = c.needPass[1:], false
		c.pass(set)
	}
}

func (c *controller) queuePass(set *setState) {
	if !set.needsPass {
		c.needPass, set.needsPass = append(c.needPass, set), true
	}
}

func (c *controller) pass(set *setState) {
	if set.Deleting && len(set.servers) == 0 {
		c.removeSet(set)
		return
	}
	c.judgeSilence(set)
	c.refreshStale(set)
	c.resize(set)
	c.markSurplus(set)
	c.followRollout(set)
	c.pruneRevisions(set)
	c.updateConditions(set)
}

func (c *controller) removeSet(set *setState) {
	for node := range set.nodes {
		c.erase(string(nodeKind), within(set.Name, node))
	}
	for key := range set.timers {
		c.stopTimer(set, key)
	}
	for revision := range set.revisions {
		c.dropRevision(set, revision)
	}
	c.announceRevised()
	c.emit(api.ActionRemoved, new(set.answer()))
	delete(c.sets, set.Name)
	delete(c.changed, set)
	c.erase(string(setKind), set.Name)
	c.changedHosts[hostRef{Set: set.Name}] = struct{}{}
}

// markAllStale has the next passes look at each server and node that a change to the set could affect.
func (set *setState) markAllStale() {
	for name, s := range set.servers {
		if s.State.Protected() || s.Delayed {
			set.staleServers.put(name, true)
		}
	}
	for node := range set.lapsedNodes {
		set.staleNodes.put(node, true)
	}
}

// refreshStale makes the changes that follow from others, as far as the batch has room. One change to a set can affect all its servers.
func (c *controller) refreshStale(set *setState) {
	drain := func(names nameSet, refresh func(name string)) {
		for name := range names {
			if c.full() {
				c.queuePass(set)
				return
			}
			delete(names, name)
			refresh(name)
		}
	}
	drain(set.staleNodes, func(node string) { c.syncLostTimer(set, node) })
	drain(set.staleServers, func(name string) {
		switch s := set.servers[name]; {
		case s == nil:
		case set.isLost(s):
			c.lose(set, s)
		case s.role == unplaced && set.refusal != "" && s.Message != set.refusal:
			next := *s
			next.Reason, next.Message = api.ReasonNoNodeFits, set.refusal
			c.save(set, next)
		case !set.hasRightOverflow(s), s.Delayed && !c.awaitsBalancers(set, s):
			c.save(set, *s)
		}
	})
}

// resize stops and adds servers, as the plan says.
func (c *controller) resize(set *setState) {
	d := plan(set.count, &set.setRecord, len(set.noRoom) > 0)
	d.add = max(0, d.add-set.matches.unjudged())
	stopsSome := func(stops, of int) bool { return 0 < stops && stops < of }
	switch {
	case d.stops() == d.stopDoomed && !d.partial && set.count.old() == 0 && set.surplusWanted() == 0:
		set.hasLoads = false
	case !stopsSome(d.stopCandidates, set.count.candidates()-set.count.old()) && !stopsSome(d.stopOldReady, set.count[oldReady]):
	case !c.knowsLoads(set):
		d = decision{stopDoomed: d.stopDoomed} // until their order is known
	}

	stopped, added := 0, 0
	for ; stopped < d.stops() && !c.full(); stopped++ {
		list := scaleDownList
		if stopped >= d.stops()-d.stopOldReady {
			list = oldList
		}
		s := set.hosts.first(list)
		c.shutDown(set, s.ended(set.whyStopped(s)))
	}
	if d.add > 0 {
		added = c.addServers(set, d.add)
	}
	if stopped > 0 {
		c.note(set, api.Normal, "SuccessfulDelete", "stopped "+countServers(stopped))
	}
	if added > 0 {
		c.note(set, api.Normal, "SuccessfulCreate", "created "+countServers(added))
	}
	if stopped < d.stops() || added < d.add {
		c.queuePass(set)
	}
}

// whyStopped returns the reason and the message for a server that a pass stops, unless it has ended before.
func (set *setState) whyStopped(s *server) (api.ServerReason, string) {
	switch node := set.nodes[s.Node]; {
	case set.Deleting:
		return api.ReasonDeleted, "its set was deleted"
	case s.Stranded && node.Drain != "":
		return api.ReasonReplaced, "its node is draining"
	case s.Stranded && node.Lapse != nil:
		return api.ReasonNodeLost, "its agent has stopped sending heartbeats"
	case s.Stranded:
		return api.ReasonNodeLost, "its node is not ready"
	case s.outdated:
		return api.ReasonReplaced, fmt.Sprintf("its set has moved on to revision %d", set.Revision)
	case node.Failures.evicts(s):
		return api.ReasonReplaced, "servers keep failing on its node"
	case s.role == doomed:
		return api.ReasonReplaced, "its set's nodeSelector has changed"
	default:
		return api.ReasonScaledDown, fmt.Sprintf("its set has more servers than its %d replicas", set.wanted())
	}
}

// addServers returns how many fitted in the batch. They share their maps, which are never changed.
func (c *controller) addServers(set *setState, count int) (added int) {
	s, sharedName := newServer(&set.Set, "", time.Now()), randomNamePart()
	s.Restore = c.restore
	for added < count && !c.full() {
		s.Name = newServerName(set.Name, sharedName)
		if set.servers[s.Name] == nil {
			c.saveWithAlarm(set, s, nil)
			added++
		}
	}
	return added
}

func countServers(n int) string {
	if n == 1 {
		return "1 server"
	}
	return fmt.Sprintf("%d servers", n)
}
