package serverset

import (
	"context"
	"time"

	"github.com/portd/portd/api"
)

// The message of NoNodeFits counts the nodes by what keeps a server off them. Nodes come, go and change
// while the scheduler lets the set's want sleep, so the controller has them counted again. A count takes a look at
// every node. So the waiting sets of a shard take turns, and their number does not raise the cost.

const (
	recountPause = time.Second
	// maxReworded bounds the servers that get the new message in one turn.
	maxReworded = 256
)

// awaitRecount gives a set a turn, if it has servers that no node fits.
func (c *controller) awaitRecount(set *setState) {
	if len(set.noRoom) == 0 {
		set.recounted = ""
		return
	}
	if set.awaitsRecount {
		return
	}
	set.awaitsRecount, c.toRecount = true, append(c.toRecount, set)
	if len(c.toRecount) == 1 {
		c.timeRecount()
	}
}

func (c *controller) timeRecount() {
	c.onCommit = append(c.onCommit, func() { time.AfterFunc(recountPause, func() { c.later((*controller).recount) }) })
}

// recount takes the turn of the first set. That stays in the queue until it has its answer, so only one count runs at a time.
func (c *controller) recount() {
	set := c.toRecount[0]
	want := set.demand()
	c.followUp(func(ctx context.Context) func(*controller) {
		why := c.scheduler.Explain(ctx, want)
		return func(c *controller) {
			if set.awaitsRecount, c.toRecount = false, c.toRecount[1:]; len(c.toRecount) > 0 {
				c.timeRecount()
			}
			if c.sets[set.Name] == set {
				c.reword(set, why)
				c.updateConditions(set)
			}
		}
	})
}

// reword gives a new count to the servers on virtual nodes. The others have the scheduler's refusal, which says more.
func (c *controller) reword(set *setState, why string) {
	if why == "" {
		return
	}
	reworded := 0
	for name := range set.noRoom {
		s := set.servers[name]
		if s.State != api.ServerPending || !s.hasLease() {
			continue
		}
		if set.recounted = why; reworded == maxReworded || c.full() {
			return
		}
		if s.Message != why {
			next := *s
			next.Message = why
			c.save(set, next)
			reworded++
		}
	}
}
