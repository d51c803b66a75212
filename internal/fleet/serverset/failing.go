package serverset

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/raftfsm"
)

// A node on which a set's servers keep failing is avoided, until a trial there succeeds.
const (
	failuresToAvoid = 3
	// An exit before provenAfter is a failure, and a server that lasts so long is a success.
	provenAfter = 10 * time.Second
	// The pause between trials doubles from the first to the longest.
	firstTrialPause   = time.Minute
	longestTrialPause = 10 * time.Minute
)

// failures is a run of failures of the set's revision on one node.
type failures struct {
	Count int `json:"count"`
	// Since is when the run began, or made the node failing. Only a server that starts later can end it.
	Since time.Time `json:"since"`
	// Last is the message of the last failure.
	Last string `json:"last,omitzero"`
	// Pause is the present wait for a trial. TrialDue says that it has passed, so the next new server goes to this node.
	Pause    time.Duration `json:"pause,omitzero"`
	TrialDue bool          `json:"trialDue,omitzero"`
	// EvictBefore is when another node was last seen to have room for the servers that are not Ready.
	EvictBefore time.Time `json:"evictBefore,omitzero"`
}

func (f failures) failing() bool { return f.Count >= failuresToAvoid }

func (f failures) evicts(s *server) bool {
	return f.failing() && s.State != api.ServerReady && s.PlacedAt.Before(f.EvictBefore)
}

// isFailure reports whether the end of a server speaks against its node.
func isFailure(s *server, now time.Time) bool {
	switch {
	case s.State == api.ServerError:
		return true
	case s.Used || now.Sub(s.StartedAt) >= provenAfter:
		return false
	case s.Reason == api.ReasonRequested:
		return s.State == api.ServerUnhealthy || s.ExitCode != nil
	default:
		return s.hasExited()
	}
}

// judgeEnd counts the end of a server for or against its node.
func (c *controller) judgeEnd(set *setState, s *server) {
	switch now := time.Now(); {
	case s.Node == "" || s.Revision != set.Revision:
	case isFailure(s, now):
		c.noteFailure(set, s, now)
	case s.hasExited() && now.Sub(s.StartedAt) >= provenAfter:
		c.noteSuccess(set, s)
	}
}

func (c *controller) noteFailure(set *setState, s *server, now time.Time) {
	record := set.nodes[s.Node]
	run := &record.Failures
	run.Count++
	run.Last = s.explanation()
	switch run.Count {
	case 1:
		run.Since = now
		c.startTimer(set, timerKey{trialTimer, s.Node}, longestTrialPause)
	case failuresToAvoid:
		run.Since, run.Pause = now, firstTrialPause
		c.startTimer(set, timerKey{trialTimer, s.Node}, run.Pause)
		c.wanting[set] = struct{}{}
		c.note(set, api.Warning, string(api.ConditionNodeFailing), fmt.Sprintf("%d servers in a row have failed on %s; the last: %s", run.Count, s.Node, run.Last))
	}
	c.saveNode(set, s.Node, record)
	if run.failing() {
		set.toEvict.put(s.Node, true)
		c.evictIfRoom(set)
	}
}

// evictIfRoom has the servers that are not Ready on the nodes of toEvict replaced, if another node has room.
func (c *controller) evictIfRoom(set *setState) {
	if set.seekingRoom || len(set.toEvict) == 0 {
		return
	}
	nodes, want, asked := set.toEvict, set.demand(), time.Now()
	set.toEvict, set.seekingRoom = nameSet{}, true
	c.followUp(func(ctx context.Context) func(*controller) {
		hasRoom, _ := c.scheduler.HasRoom(ctx, want) // without an answer they are replaced as on any node
		return func(c *controller) {
			if c.sets[set.Name] != set {
				return
			}
			for node := range nodes {
				if record := set.nodes[node]; hasRoom && record.Failures.failing() {
					record.Failures.EvictBefore = asked
					c.saveNode(set, node, record)
				}
			}
			set.seekingRoom = false
			c.evictIfRoom(set)
		}
	})
}

// canProve reports whether a server's success would end a run of failures.
func (set *setState) canProve(s *server) bool {
	run := set.nodes[s.Node].Failures
	return run.Count > 0 && s.Revision == set.Revision && s.StartedAt.After(run.Since)
}

func (c *controller) noteSuccess(set *setState, s *server) {
	if set.canProve(s) {
		c.forgetFailures(set, s.Node)
	}
}

func (c *controller) forgetFailures(set *setState, node string) {
	record := set.nodes[node]
	record.Failures = failures{}
	c.saveNode(set, node, record)
	c.wanting[set] = struct{}{}
}

// allowTrial follows the pause of a node that has failures. It also checks that the node still exists, since nothing else would end its run.
func (c *controller) allowTrial(set *setState, node string) {
	record := set.nodes[node]
	record.Failures.TrialDue = record.Failures.failing()
	c.saveNode(set, node, record)
	c.startTimer(set, timerKey{trialTimer, node}, longestTrialPause)
	c.wanting[set] = struct{}{}
	c.followUp(func(ctx context.Context) func(*controller) {
		exists, err := c.nodeExists.Ask(ctx, c.cluster.ShardOf(node), node)
		return func(c *controller) {
			if err == nil && !exists && c.sets[set.Name] == set {
				c.forgetFailures(set, node)
			}
		}
	})
}

func nodeExists(view *raftfsm.View, node string) bool {
	_, exists := view.Node(node)
	return exists
}

// noteTrial follows the placing of a server.
func (c *controller) noteTrial(set *setState, node string) {
	if record := set.nodes[node]; record.Failures.TrialDue {
		record.Failures.TrialDue, record.Failures.Pause = false, min(2*record.Failures.Pause, longestTrialPause)
		c.saveNode(set, node, record)
		c.startTimer(set, timerKey{trialTimer, node}, record.Failures.Pause)
	}
}

func (set *setState) failingMessage() string {
	const shown = 10
	var nodes []string
	set.failingNodes.Scan(func(node string) bool {
		nodes = append(nodes, node)
		return len(nodes) < shown
	})
	names := strings.Join(nodes, ", ")
	if more := set.failingNodes.Len() - len(nodes); more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Sprintf("servers keep failing on %s, which the set avoids while another node has room; the last on %s: %s", names, nodes[0], set.nodes[nodes[0]].Failures.Last)
}
