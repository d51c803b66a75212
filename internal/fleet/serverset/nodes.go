package serverset

import (
	"fmt"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/scheduler"
)

// What a set notes of a node is stored as SET/NODE. A node in good order has no record.
const nodeKind object.Kind[nodeRecord] = "setnode"

// nodeRecord is never changed in place, nor is what it points to.
type nodeRecord struct {
	// All but Failures are known only while the set has servers on the node.
	MarkedNotReady bool       `json:"markedNotReady,omitzero"`
	NotReady       bool       `json:"notReady,omitzero"`
	Lapse          *lapse     `json:"lapse,omitzero"`
	Drain          drainPhase `json:"drain,omitzero"`
	Failures       failures   `json:"failures,omitzero"`
}

// lapse is a time without heartbeats from the set's agent.
type lapse struct {
	// Spread is about one heartbeat interval. Nodes that lose portd together lapse that far apart, and return that far apart.
	Spread time.Duration `json:"spread,omitzero"`
	// Recent holds for that long, so that the servers of the first are not stopped before the set can tell that it is silent.
	Recent bool `json:"recent,omitzero"`
	// Left is what remained of LostAfter when the lost timer was last started or stopped.
	Left      time.Duration `json:"left"`
	LostAfter api.Duration  `json:"lostAfter"`
	// Lost says that the time is up.
	Lost bool `json:"lost,omitzero"`
}

type drainPhase string

const (
	// drainStarted lasts for the set's startTimeout. Under a strategy, the node's Ready servers wait that long for their replacements.
	drainStarted drainPhase = "started"
	drainOverdue drainPhase = "overdue"
)

// lapseMargin allows for the ticks of the shards' clocks, and for the time that their news takes.
const lapseMargin = 400 * time.Millisecond

// updateNode tells the sets that have servers on a node how it stands.
func (c *controller) updateNode(node scheduler.Node) (finished bool) {
	for set := range c.setsOn[node.Node] {
		// A stranded server is doomed unless its node's record says why it may stay. A pass
		// may come between two servers, so the record is noted before the first, and cleared after the last.
		stranded := !node.ReadyFor(set.Name) || node.Draining
		if stranded {
			c.noteStanding(set, node)
		}
		if !c.updateServers(set, node, stranded) {
			return false
		}
		c.noteStanding(set, node)
	}
	return true
}

func (c *controller) updateServers(set *setState, node scheduler.Node, stranded bool) (finished bool) {
	for _, s := range set.serversOn(node.Node) {
		hasSynced := s.unsynced && !node.NeedsSync
		if s.Stranded == stranded && s.Address == node.Address && !hasSynced {
			continue
		}
		if c.full() {
			return false
		}
		next := *s
		next.Stranded, next.Address = stranded, node.Address
		var alarm *time.Duration
		if hasSynced {
			next.Restore = c.restore
			set.staleServers.put(s.Name, true)
		}
		if hasSynced && s.State == api.ServerStarting {
			alarm = new(timeoutOf(s.State, &set.Set))
		}
		c.saveWithAlarm(set, next, alarm)
	}
	return true
}

func (c *controller) noteStanding(set *setState, node scheduler.Node) {
	name := node.Node
	record := set.nodes[name]
	record.MarkedNotReady, record.NotReady = node.MarkedNotReady, !node.ReadyFor(set.Name)
	switch {
	case !node.Draining:
		record.Drain = ""
	case record.Drain == "":
		record.Drain = drainStarted
		c.startTimer(set, timerKey{drainTimer, name}, time.Duration(set.StartTimeout))
	}
	switch {
	case !node.LapsedFor(set.Name):
		record.Lapse = nil
	case record.Lapse == nil:
		record.Lapse = &lapse{
			Spread: time.Duration(node.HeartbeatTTL)/3 + lapseMargin, Recent: set.hosts.nodeCount() > 1,
			Left: time.Duration(set.LostAfter), LostAfter: set.LostAfter,
		}
		if record.Lapse.Recent {
			c.startTimer(set, timerKey{lapseTimer, name}, record.Lapse.Spread)
		}
		set.staleNodes.put(name, true)
	}
	c.saveNode(set, name, record)
}

// forgetStanding follows the set's last server on a node, after which it hears no more of the node.
func (c *controller) forgetStanding(set *setState, node string) {
	c.saveNode(set, node, nodeRecord{Failures: set.nodes[node].Failures})
}

// saveNode stores a record if it has changed, stops the timers that it no longer needs, and gives the node's servers their new roles.
func (c *controller) saveNode(set *setState, name string, record nodeRecord) {
	if record == set.nodes[name] {
		return
	}
	set.putNode(name, record)
	if record == (nodeRecord{}) {
		c.erase(string(nodeKind), within(set.Name, name))
	} else {
		c.write(nodeKind.Put(object.Stored[nodeRecord]{Name: within(set.Name, name), Value: record}))
	}
	if record.Drain == "" {
		c.stopTimer(set, timerKey{drainTimer, name})
	}
	if record.Lapse == nil {
		c.stopTimer(set, timerKey{lapseTimer, name})
		c.stopTimer(set, timerKey{lostTimer, name})
	}
	if record.Failures.Count == 0 {
		c.stopTimer(set, timerKey{trialTimer, name})
	}
	for _, s := range set.serversOn(name) {
		if set.roleOf(s) != s.role {
			c.replace(set, s, new(*s))
		}
		if s.State.Protected() {
			set.staleServers.put(s.Name, true)
		}
	}
	c.queuePass(set)
}

func (set *setState) putNode(name string, record nodeRecord) {
	set.nodes[name] = record
	if record == (nodeRecord{}) {
		delete(set.nodes, name)
	}
	set.lapsedNodes.put(name, record.Lapse != nil)
	if record.Failures.failing() {
		set.failingNodes.Insert(name)
	} else {
		set.failingNodes.Delete(name)
	}
}

func (c *controller) answerNodeTimer(set *setState, key timerKey) {
	record := set.nodes[key.subject]
	switch key.purpose {
	case drainTimer:
		record.Drain = drainOverdue
	case lapseTimer:
		record.Lapse = new(*record.Lapse)
		record.Lapse.Recent = false
	default:
		record.Lapse = new(*record.Lapse)
		record.Lapse.Lost = true
	}
	c.saveNode(set, key.subject, record)
}

// judgeSilence notes whether most of a set's nodes have lapsed. They have then more likely lost portd than died.
func (c *controller) judgeSilence(set *setState) {
	lapsed := len(set.lapsedNodes)
	silent := lapsed >= 2 && 2*lapsed > set.hosts.nodeCount()
	if silent == set.Silent {
		return
	}
	set.Silent = silent
	if !silent && lapsed > 0 {
		var spread time.Duration
		for node := range set.lapsedNodes {
			spread = max(spread, set.nodes[node].Lapse.Spread)
		}
		c.startTimer(set, returnKey, spread)
	}
	c.reindex(set)
	c.touch(set)
}

// returnKey is the timer that follows a silence. While it runs, the last nodes may yet return, and keep their servers.
var returnKey = timerKey{purpose: returnTimer}

// syncLostTimer makes the lost timer of a lapsed node follow the set's lostAfter, and stand still while the set is silent.
func (c *controller) syncLostTimer(set *setState, node string) {
	record, key := set.nodes[node], timerKey{lostTimer, node}
	running := set.hasTimer(key)
	if record.Lapse == nil || record.Lapse.Lost || running != set.Silent && record.Lapse.LostAfter == set.LostAfter {
		return
	}
	next := *record.Lapse
	if left, isSet := c.state().AlarmRemaining(string(timerKind), key.in(set.Name)); running && isSet {
		next.Left = left
	}
	next.Left += time.Duration(set.LostAfter - next.LostAfter)
	next.LostAfter = set.LostAfter
	record.Lapse = &next
	c.saveNode(set, node, record)
	if set.Silent {
		c.stopTimer(set, key)
	} else {
		c.startTimer(set, key, next.Left)
	}
}

// isLost reports whether a protected server has outlasted its node's heartbeat for long enough.
func (set *setState) isLost(s *server) bool {
	lapse := set.nodes[s.Node].Lapse
	return s.State.Protected() && !s.unsynced && !set.Silent && lapse != nil && lapse.Lost
}

func (set *setState) silenceMessage() string {
	return fmt.Sprintf("%d of the set's %d nodes send no heartbeats; they may only have lost portd, so their servers are neither stopped nor claimed",
		len(set.lapsedNodes), set.hosts.nodeCount())
}
