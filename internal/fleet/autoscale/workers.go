package autoscale

import (
	"context"
	"sync"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/wakeup"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// shardWorkers runs a worker for each autoscaler of a shard, while this member leads that shard.
type shardWorkers struct {
	*dependencies
	cluster    *cluster.Cluster
	group      cluster.Group
	controller *object.Controller
	running    sync.WaitGroup

	mu sync.Mutex
	// triggered has the names of the autoscalers to run at the next pass.
	triggered map[string]bool
}

// worker is the goroutine that runs one revision of an autoscaler.
type worker struct {
	revision revision
	// version is that of the record when it was last looked at.
	version   uint64
	scaler    *scaler
	triggered chan struct{}
	stop      context.CancelFunc
	stopped   chan struct{}
}

func newShardWorkers(c *cluster.Cluster, group cluster.Group, deps *dependencies) *shardWorkers {
	workers := &shardWorkers{dependencies: deps, cluster: c, group: group, triggered: map[string]bool{}}
	workers.controller = object.NewController(c, group, "autoscalers", deps.log, workers.start)
	return workers
}

func (c *shardWorkers) run(ctx context.Context) error {
	defer c.running.Wait()
	return c.controller.Run(ctx)
}

// trigger makes an autoscaler run soon, although it has not changed.
func (c *shardWorkers) trigger(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.triggered[name] = true
	c.controller.Wake()
}

func (c *shardWorkers) takeTriggered() (names map[string]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	names, c.triggered = c.triggered, map[string]bool{}
	return names
}

func (c *shardWorkers) start(term context.Context) (object.Pass, error) {
	changed := c.controller.Follow(term, raftfsm.RecordsTopic(string(kind), ""))
	var workers map[string]*worker
	return func(ctx context.Context) (bool, error) {
		// A name without a worker needs no trigger, as a new worker runs at once.
		for name := range c.takeTriggered() {
			if w := workers[name]; w != nil {
				w.trigger()
			}
		}
		if !changed.Take() {
			return false, nil
		}
		replica := c.cluster.Replica(c.group)
		if replica == nil {
			return false, shard.ErrNotLeader
		}
		// The local state may be stale, but a worker reads its record again before it acts.
		workers = c.syncWorkers(ctx, replica.Local(), workers)
		return false, nil
	}, nil
}

// syncWorkers returns a worker for each autoscaler in a view, and stops all others. It decodes
// only the records that have changed.
func (c *shardWorkers) syncWorkers(ctx context.Context, view *raftfsm.View, before map[string]*worker) map[string]*worker {
	workers := make(map[string]*worker, len(before))
	for raw := range view.Records(string(kind), "") {
		w := before[raw.Name]
		if w == nil || w.version != raw.Version {
			if written := kind.Get(view, raw.Name).Value; w == nil || w.revision != written.revision() {
				w = c.startWorker(ctx, written, w)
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

// startWorker starts a worker. If it replaces one for an earlier revision, it waits for that to
// stop and takes over its scaler, so that the history of results is kept.
func (c *shardWorkers) startWorker(ctx context.Context, written record, earlier *worker) *worker {
	w := &worker{revision: written.revision(), scaler: &scaler{dependencies: c.dependencies}, triggered: make(chan struct{}, 1), stopped: make(chan struct{})}
	var handedOver <-chan struct{}
	if earlier != nil && earlier.revision.uid == w.revision.uid {
		w.scaler, handedOver = earlier.scaler, earlier.stopped
	}
	ctx, w.stop = context.WithCancel(ctx)
	c.running.Go(func() {
		defer close(w.stopped)
		if handedOver != nil {
			<-handedOver
		}
		w.scaler.loop(ctx, written, w.triggered)
	})
	return w
}

func (w *worker) trigger() { wakeup.Send(w.triggered) }
