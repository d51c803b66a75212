package serverset

import (
	"context"
	"time"
)

// The message of NoNodeFits counts the nodes by what keeps a server off them. Nodes come, go and change
// while the scheduler lets the set's want sleep, so the controller has them counted again. A count takes a look at
// every node. So the waiting sets of a shard take turns, and their number does not raise the cost.

const (
	// The pause between turns doubles while they find nothing new.
	shortestRecountPause, longestRecountPause = time.Second, 8 * time.Second
	// maxReworded bounds the servers that get the new message in one turn.
	maxReworded = 256
)

// recounts is a controller's queue of sets that have servers on virtual nodes.
type recounts struct {
	sets  []*setState
	pause time.Duration
}

// recount is a set's part of that.
type recount struct {
	isQueued bool
	// message is the newest, if the nodes have been counted again. isEverywhere says that all the servers have got it.
	message      string
	isEverywhere bool
}

// awaitRecount gives a set a turn, if it has servers on virtual nodes.
func (c *controller) awaitRecount(set *setState) {
	switch {
	case set.count[virtual] == 0:
		set.recount = recount{isQueued: set.recount.isQueued}
	case !set.recount.isQueued:
		set.recount.isQueued, c.recounts.sets = true, append(c.recounts.sets, set)
		if len(c.recounts.sets) == 1 {
			c.timeRecount()
		}
	}
}

func (c *controller) timeRecount() {
	pause := max(c.recounts.pause, shortestRecountPause)
	c.onCommit = append(c.onCommit, func() { time.AfterFunc(pause, func() { c.later((*controller).countNodes) }) })
}

// countNodes takes the turn of the first set. That stays in the queue until it has its answer, so only one count runs at a time.
func (c *controller) countNodes() {
	set := c.recounts.sets[0]
	want := set.demand()
	c.followUp(func(ctx context.Context) func(*controller) {
		why := c.scheduler.Explain(ctx, want)
		return func(c *controller) {
			exists, r := c.sets[set.Name] == set, &c.recounts
			r.pause = min(2*max(r.pause, shortestRecountPause), longestRecountPause)
			if exists && why != "" && (why != set.recount.message || !set.recount.isEverywhere) {
				set.recount.message, set.recount.isEverywhere, r.pause = why, c.reword(set, why), 0
			}
			if set.recount.isQueued, r.sets = false, r.sets[1:]; len(r.sets) > 0 {
				c.timeRecount()
			}
			if exists {
				c.updateConditions(set)
			}
			if len(r.sets) == 0 {
				r.pause = 0
			}
		}
	})
}

// reword gives a message to servers on virtual nodes, and reports whether all have it.
func (c *controller) reword(set *setState, why string) (finished bool) {
	reworded := 0
	for name := range set.noRoom {
		if s := set.servers[name]; s.role == virtual && s.Message != why {
			if reworded++; reworded > maxReworded || c.full() {
				return false
			}
			next := *s
			next.Message = why
			c.save(set, next)
		}
	}
	return true
}
