package scheduler

import (
	"fmt"
	"sync"
	"testing"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
)

// steppedPlanner runs a round only when the test says so.
type steppedPlanner struct {
	*planner
	c *testCluster
}

func (c *testCluster) newSteppedPlanner() steppedPlanner {
	c.near.Register(testPrefix, c.kind)
	c.near.started.Store(true)
	return steppedPlanner{newPlanner(c.near.Scheduler, portdtest.Must(c.near.Term(c.t.Context()))(c.t)), c}
}

func (p steppedPlanner) await(what string, happened func() bool) {
	p.c.t.Helper()
	p.c.await(what, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return happened()
	})
}

// startWorker returns once the shard has been listed.
func (p steppedPlanner) startWorker(group cluster.Group) (w *worker) {
	var running sync.WaitGroup
	running.Go(func() {
		for ctx := p.c.t.Context(); ctx.Err() == nil; {
			_ = p.runWorker(ctx, group) // until the shard has a leader
		}
	})
	p.c.t.Cleanup(running.Wait)
	p.await("a listing", func() bool {
		w = p.workers[group]
		return w != nil
	})
	return w
}

func (p steppedPlanner) step() {
	p.c.t.Helper()
	p.await("a want that is ready", func() bool { return len(p.queue.ready) > 0 })
	portdtest.Must(p.runRound(p.c.t.Context()))(p.c.t)
}

func TestRoomThatAStrayLeaseTakesUpIsWaitedFor(t *testing.T) {
	record := keyOn(farShard, "a")
	// Each returns the worker of the node's shard with inOrder held, so that it cannot free the stray.
	causes := map[string]func(p steppedPlanner, node string, overflow bool) *worker{
		"its record's leader changed before the bind": func(p steppedPlanner, node string, overflow bool) *worker {
			p.c.plant(node, record, 1)
			w := p.startWorker(nearShard)
			w.inOrder.Lock()
			p.startWorker(farShard)
			p.c.want(record, node, overflow)
			return w
		},
		"its request had been given up": func(p steppedPlanner, node string, overflow bool) *worker {
			p.c.kind.turnsDown = 1
			w := p.startWorker(nearShard)
			p.startWorker(farShard)
			p.c.want(record, node, overflow)
			p.await("the want", func() bool { return len(p.queue.ready) > 0 })
			p.c.kind.mu.Lock()
			defer p.c.kind.mu.Unlock()
			p.step()
			w.inOrder.Lock()
			return w
		},
	}
	for cause, makeStray := range causes {
		for _, overflow := range []bool{false, true} {
			t.Run(fmt.Sprint(cause, ", overflow ", overflow), func(t *testing.T) {
				c := newTestCluster(t)
				name := keyOn(nearShard, "node")
				node := api.Node{Name: name, Address: "n.example", Labels: api.Labels{"name": name}, Capacity: new(1)}
				portdtest.NoError(t, node.Normalize())
				c.propose(name, &raftfsm.PutNode{Node: node})
				p := c.newSteppedPlanner()
				resume := sync.OnceFunc(makeStray(p, name, overflow).inOrder.Unlock)
				defer resume()

				for range 3 { // a refusal takes two rounds
					p.step()
				}
				resume()
				p.await("the free of the stray", func() bool { return !p.ledger.hasStrays() })
				p.step()
				portdtest.Equal(t, "the node", c.awaitGrant(record).Lease.Node, name)
				portdtest.Equal(t, "the refusals", locked(c.kind, func() []*api.Error { return c.kind.refused }), nil)
			})
		}
	}
}
