package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

// role is how a client behaves.
type role struct {
	choose   func(*workload, *rand.Rand, *target) request
	writes   bool
	pause    time.Duration // between requests
	patience time.Duration
	// repeats sends a request that it gave up on once more, through another member.
	repeats bool
}

// Each member has one client of each of these roles for each shard, so a shard
// or a member that stalls leaves the others under load.
var roles = []role{
	// With no pause, every fault finds writes in flight.
	{choose: (*workload).chooseWrite, writes: true, patience: portdtest.Patience},
	// A reader that soon gives up keeps asking a leader that is frozen or cut
	// off, so some reads begin after its successor has answered writes.
	{choose: (*workload).chooseRead, pause: 20 * time.Millisecond, patience: 200 * time.Millisecond},
}

// Every request in flight can double the checker's work, so a shard has a fixed number of these.
var (
	// repeater goes from member to member. What it gives up on may land long after its repeat.
	repeater      = role{choose: (*workload).chooseWrite, writes: true, repeats: true, pause: 20 * time.Millisecond, patience: 400 * time.Millisecond}
	patientReader = role{choose: (*workload).chooseRead, pause: 10 * time.Millisecond, patience: portdtest.Patience}
)

const patientReaders = 3

// failurePause keeps the clients of a dead member from spinning.
const failurePause = 20 * time.Millisecond

type client struct {
	role
	id, member int
	lane       *lane
	random     *rand.Rand
	answered   atomic.Int64
}

// workload is the clients of a cluster.
type workload struct {
	t          *testing.T
	cluster    portdtest.Cluster
	history    *history
	lanes      []*lane
	clients    []*client
	lastOrigin atomic.Uint64
	// wait is that of the allocates that wait.
	wait time.Duration
	// stop waits for the requests in flight. It may be called again.
	stop func()
}

func newWorkload(t *testing.T, cluster portdtest.Cluster, history *history, random *rand.Rand) *workload {
	w := &workload{t: t, cluster: cluster, history: history, wait: shortWait, stop: func() {}}
	add := func(role role, member int, lane *lane) {
		own := rand.New(rand.NewPCG(random.Uint64(), 0))
		w.clients = append(w.clients, &client{role: role, id: len(w.clients), member: member, lane: lane, random: own})
	}
	for shard := range shards {
		l := &lane{shard: shard}
		w.lanes = append(w.lanes, l)
		add(repeater, 0, l)
		for i := range patientReaders {
			add(patientReader, (shard+i)%len(cluster), l)
		}
		for member := range cluster {
			for _, role := range roles {
				add(role, member, l)
			}
		}
	}
	return w
}

// start may be called again after stop.
func (w *workload) start() {
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	for _, c := range w.clients {
		running.Go(func() { w.run(ctx, c) })
	}
	w.stop = func() {
		cancel()
		running.Wait()
	}
}

func (w *workload) run(ctx context.Context, c *client) {
	for ctx.Err() == nil {
		if c.repeats {
			c.member = c.random.IntN(len(w.cluster))
		}
		target := c.lane.next()
		o := w.perform(c, target, c.choose(w, c.random, target))
		if c.repeats && errors.Is(o.err, context.DeadlineExceeded) {
			o = w.repeatElsewhere(c, target, o.request)
		}
		switch {
		case o.err == nil:
			c.answered.Add(1)
			time.Sleep(c.pause)
		case notApplied(o.err), inDoubt(o.err):
			time.Sleep(failurePause)
		default:
			w.t.Errorf("no fault excuses this answer: %v", o)
			return
		}
	}
}

func (w *workload) repeatElsewhere(c *client, target *target, r request) operation {
	if a, ok := r.(allocate); ok {
		a.origin = origin(w.lastOrigin.Add(1)) // both may land, and the model tells leases apart by this
		r = a
	}
	elsewhere := &client{role: role{writes: true, patience: portdtest.Patience}, id: c.id, member: (c.member + 1) % len(w.cluster)}
	o := w.perform(elsewhere, target, r)
	w.history.noteIf("repeated_elsewhere", o.err == nil)
	return o
}

func (w *workload) chooseWrite(random *rand.Rand, target *target) request {
	id := leaseID(random.IntN(leaseIDs))
	var wait time.Duration
	if random.IntN(4) == 0 {
		wait = w.wait
	}
	switch roll := random.IntN(100); {
	case roll < 35:
		return allocate{id: id, wait: wait, origin: origin(w.lastOrigin.Add(1))}
	case roll < 55:
		return allocate{id: id, port: anyPort(random), wait: wait, origin: origin(w.lastOrigin.Add(1))}
	case roll < 80:
		return free{id: id}
	default:
		return free{id: id, serial: target.seenSerials[id].Load()}
	}
}

func (*workload) chooseRead(random *rand.Rand, _ *target) request {
	if random.IntN(3) == 0 {
		return lookup{port: anyPort(random)}
	}
	return list{}
}

// anyPort returns a port of the range, or the one after it.
func anyPort(random *rand.Rand) int { return firstPort + random.IntN(rangeSize+1) }

func notApplied(err error) bool {
	return errors.Is(err, api.ErrUnavailable) || errors.Is(err, api.ErrOverloaded) || errors.Is(err, errNotSent)
}

func inDoubt(err error) bool {
	return errors.Is(err, api.ErrOutcomeUnknown) || errors.Is(err, errNoAnswer)
}

// perform sends a request once, and records it.
func (w *workload) perform(c *client, target *target, r request) operation {
	ctx, cancel := context.WithTimeout(context.Background(), c.patience)
	defer cancel()
	o := operation{client: c.id, member: c.member, node: target.node, request: r}
	o.from = w.history.now()
	reply, err := r.send(ctx, w.cluster[c.member].Client, target.node)
	o.to, o.err = w.history.now(), err

	switch {
	case err == nil:
		o.answer = reply
	case c.writes && !notApplied(err):
		o.answer = unknown{}
	}
	target.learn(o.answer)
	w.history.addOperation(o)
	return o
}

// awaitProgress waits until every shard has answered new writes through each of the members.
func (w *workload) awaitProgress(members []int) {
	w.t.Helper()
	const writes = 5
	wanted := map[*client]int64{}
	for _, c := range w.clients {
		if c.writes && !c.repeats && slices.Contains(members, c.member) {
			wanted[c] = c.answered.Load() + writes
		}
	}
	portdtest.Eventually(w.t, func() error {
		for c, count := range wanted {
			switch name := portdtest.NameOf(c.member); {
			case w.cluster[c.member].Exited():
				w.t.Fatalf("member %s has exited by itself", name)
			case c.answered.Load() < count:
				return fmt.Errorf("%w through member %s: shard %d takes no writes", errNotServing, name, c.lane.shard)
			}
		}
		return nil
	})
}

// readLeases returns a list of each node that the clients have used, as an operation that is yet to be recorded.
func (w *workload) readLeases(via *portdtest.Client) (lists []operation) {
	w.t.Helper()
	for _, lane := range w.lanes {
		for _, target := range lane.targets {
			o := operation{client: len(w.clients), node: target.node, request: list{}}
			portdtest.Eventually(w.t, func() (err error) {
				o.from = w.history.now()
				o.answer, err = o.request.send(w.t.Context(), via, o.node)
				o.to = w.history.now()
				return err
			})
			lists = append(lists, o)
		}
	}
	return lists
}
