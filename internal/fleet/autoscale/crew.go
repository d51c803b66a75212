package autoscale

import (
	"context"
	"sync"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// crew has a worker for each autoscaler of a shard, while this member leads it.
type crew struct {
	*surroundings
	cluster    *cluster.Cluster
	group      cluster.Group
	controller *object.Controller
	running    sync.WaitGroup

	mu sync.Mutex
	// poked are the names that wait for the next pass.
	poked map[string]bool
}

// worker is the goroutine that runs one edition of an autoscaler.
type worker struct {
	edition edition
	// version is that of the record when it was last looked at.
	version uint64
	scaler  *scaler
	poked   chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}
}

func newCrew(c *cluster.Cluster, group cluster.Group, around *surroundings) *crew {
	cr := &crew{surroundings: around, cluster: c, group: group, poked: map[string]bool{}}
	cr.controller = object.NewController(c, group, around.log, cr.start)
	return cr
}

func (c *crew) run(ctx context.Context) error {
	defer c.running.Wait()
	return c.controller.Run(ctx)
}

// poke has an autoscaler run soon, although it has not changed.
func (c *crew) poke(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.poked[name] = true
	c.controller.Wake()
}

func (c *crew) takePokes() (names map[string]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	names, c.poked = c.poked, map[string]bool{}
	return names
}

func (c *crew) start(term context.Context) (object.Pass, error) {
	changed := c.controller.Follow(term, cluster.Subject{Groups: []cluster.Group{c.group}, Topic: raftfsm.RecordsTopic(string(kind), "")})
	var workers map[string]*worker
	return func(ctx context.Context) (bool, error) {
		// A name without a worker needs no poke: a worker starts with a run.
		for name := range c.takePokes() {
			if w := workers[name]; w != nil {
				w.poke()
			}
		}
		if !changed.Take() {
			return false, nil
		}
		replica := c.cluster.Replica(c.group)
		if replica == nil {
			return false, shard.ErrNotLeader
		}
		// The local state will do, as a worker reads afresh before it acts.
		workers = c.muster(ctx, replica.Local(), workers)
		return false, nil
	}, nil
}

// muster returns a worker for each autoscaler of a view, and stops all others.
// It decodes only the records that have changed.
func (c *crew) muster(ctx context.Context, view *raftfsm.View, before map[string]*worker) map[string]*worker {
	workers := make(map[string]*worker, len(before))
	for raw := range view.Records(string(kind), "") {
		w := before[raw.Name]
		if w == nil || w.version != raw.Version {
			if written := kind.Get(view, raw.Name).Value; w == nil || w.edition != written.edition() {
				w = c.hire(ctx, written, w)
			}
			w.version = raw.Version
		}
		workers[raw.Name] = w
	}
	for name, w := range before {
		if workers[name] != w {
			w.stop()
		}
	}
	return workers
}

// hire starts a worker. It takes over the scaler of an earlier edition's, once that has stopped.
func (c *crew) hire(ctx context.Context, written record, earlier *worker) *worker {
	w := &worker{edition: written.edition(), scaler: &scaler{surroundings: c.surroundings}, poked: make(chan struct{}, 1), stopped: make(chan struct{})}
	var handedOver <-chan struct{}
	if earlier != nil && earlier.edition.uid == w.edition.uid {
		w.scaler, handedOver = earlier.scaler, earlier.stopped
	}
	ctx, w.stop = context.WithCancel(ctx)
	c.running.Go(func() {
		defer close(w.stopped)
		if handedOver != nil {
			<-handedOver
		}
		w.scaler.keepRunning(ctx, written, w.poked)
	})
	return w
}

func (w *worker) poke() {
	select {
	case w.poked <- struct{}{}:
	default:
	}
}
