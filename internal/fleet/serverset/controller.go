package serverset

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// A set controller holds its shard's sets in memory, and works in batches: it runs
// the jobs that have arrived, one after another, then a pass of each set that has
// changed, and commits all that as one transaction. So claims share a commit instead
// of colliding, and none can cross with a scale-down.
//
// Nobody else writes these records, so the transaction has one condition: the
// fence, which a controller rewrites before it reads them. No job is answered until
// its batch has committed. If one fails, memory is ahead of the log, and a new
// controller starts from the log.

const (
	// batchJobs bounds a batch. Its requests, its events and its passes may each write batchBytes.
	batchJobs  = 1024
	batchBytes = 256 << 10
	// A claim waits for the batch before it, so background work yields for claimsLinger after a claim.
	// Events and passes then write only yieldingBytes each. After a batch in which they
	// wrote much, they rest for yieldFactor times as long as they took.
	claimsLinger  = 100 * time.Millisecond
	yieldingBytes = 32 << 10
	yieldFactor   = 4
	// maxRest keeps one slow commit from holding back the news of dead nodes and ended leases.
	maxRest = 100 * time.Millisecond
	// overloadPause is the wait for room in the shard's queue, which is cheaper than a new controller.
	overloadPause = 5 * time.Millisecond
)

var fenceRecord = raftfsm.Record{Kind: "epoch", Name: "keeper"}

// job is work for a controller.
type job struct {
	object.Ticket
	// run may return false if the batch fills, and is then called again in the next.
	run func(*controller) (finished bool)
	// actor is who asked for it.
	actor raftfsm.Actor
	// background says that no user waits for it.
	background bool
	started    bool
}

// controllers has a member's set controller for each shard. One runs while the member leads its shard.
type controllers struct {
	cluster *cluster.Cluster
	shards  []*shardController
	// supports reports whether the cluster has a feature level.
	supports func(level int) bool
	// api and scheduler are for what a controller asks beside its batches.
	api        *Sets
	scheduler  *scheduler.Scheduler
	loads      cluster.Query[[]string, []int]
	nodeExists cluster.Query[string, bool]

	hostWatchers hostWatchers
	endings      *prometheus.CounterVec
	waiting      atomic.Int64
}

// shardController is the part of a controller that outlasts its failures.
type shardController struct {
	*controllers
	group cluster.Group
	loop  *object.Controller
	inbox *object.Inbox[*job]
}

func newControllers(c *cluster.Cluster, leases *scheduler.Scheduler, log *slog.Logger) *controllers {
	all := &controllers{
		cluster: c, supports: c.Supports, scheduler: leases, loads: cluster.NewQuery(c, "set.loads", countLeases), nodeExists: cluster.NewQuery(c, "set.nodeExists", nodeExists),
		hostWatchers: hostWatchers{bySet: map[string]map[string][]chan struct{}{}}, endings: newEndingCounter(),
	}
	for _, group := range c.Shards() {
		s := &shardController{controllers: all, group: group}
		s.loop = object.NewController(c, group, "sets", log, s.start)
		s.inbox = object.NewInbox[*job](s.loop.Wakeup, api.Errorf(api.ErrUnavailable, "%s cannot commit in time; nothing was changed, so try again", group))
		all.shards = append(all.shards, s)
	}
	return all
}

// submit has the controller of a replica run a job, and waits for its batch to commit.
func (all *controllers) submit(ctx context.Context, replica *shard.Shard, j *job) error {
	j.actor = cluster.ActorOf(ctx)
	for _, s := range all.shards {
		if all.cluster.Replica(s.group) == replica {
			return s.inbox.Submit(ctx, replica, j)
		}
	}
	return shard.ErrNotLeader
}

// ask is submit for a job that takes one batch. If do fails it must have changed nothing.
func ask[A any](ctx context.Context, all *controllers, replica *shard.Shard, do func(*controller) (A, error)) (none A, _ error) {
	var answer A
	var refusal error
	if err := all.submit(ctx, replica, &job{run: func(c *controller) bool { answer, refusal = do(c); return true }}); err != nil {
		return none, err
	}
	return answer, refusal
}

// newJob returns the task that asks a controller to do something.
func newJob[Q, A any](all *controllers, name string, do func(*controller, Q) (A, error)) cluster.Task[Q, A] {
	return cluster.NewTask(all.cluster, name, func(ctx context.Context, replica *shard.Shard, question Q) (A, error) {
		return ask(ctx, all, replica, func(c *controller) (A, error) { return do(c, question) })
	})
}

// controller lasts from its fence until its first failure.
type controller struct {
	*shardController
	// lifetime ends with the controller.
	lifetime context.Context
	replica  *shard.Shard
	// state returns what the shard has applied, which lacks the present batch.
	state func() *raftfsm.View
	fence raftfsm.Write
	rung  *object.Signal
	// session is nil until the scheduler has listed the shard.
	session *scheduler.Session
	// restore names the restore that made the shard, if one did.
	restore string

	sets map[string]*setState
	// setsOn has the sets that have servers on each node.
	setsOn map[string]map[*setState]struct{}
	// These are by the name of a set, which need not exist.
	removed   map[string]*removedServers
	frontends frontends
	lines     map[string]*line
	// rejoining says that the lines may still lack waiters of the last controller.
	rejoining bool
	// ballots are by the names of their records.
	ballots    map[string]ballot
	recoveries map[serverRef]*recovery

	// jobs have been taken from the inbox, and are not finished.
	jobs []*job
	// actor is that of the job that is running.
	actor raftfsm.Actor
	// needPass are the sets that have changed since their last pass, in the order of their turns.
	needPass []*setState
	recounts recounts
	// lapsedClaims are the names of claim records that no longer hold.
	lapsedClaims         []string
	lastClaim, restUntil time.Time
	// scratch is for encoding a record.
	scratch []byte
	batch
}

func (s *shardController) start(ctx context.Context) (object.Pass, error) {
	c := &controller{shardController: s, lifetime: ctx, replica: s.cluster.Replica(s.group)}
	if c.replica == nil {
		return nil, shard.ErrNotLeader
	}
	view, err := c.replica.Read(ctx)
	if err != nil {
		return nil, err
	}
	c.restore = restoreOf(view)
	fence := raftfsm.Write{Record: fenceRecord, Blind: true}
	fence.Value = c.restore
	// Proposals stay on this replica and in order, so none of an earlier controller lands after this.
	results, err := c.replica.Propose(ctx, raftfsm.Txn{fence})
	if err != nil {
		return nil, err
	}
	c.fence = raftfsm.Write{Record: fenceRecord, OnlyCheck: true}
	c.fence.Version = results[0].Version
	c.state = c.replica.Local
	c.load(c.state())
	c.awaitRejoins()
	c.rung = s.loop.Follow(ctx, raftfsm.RecordsTopic(raftfsm.RungKind, ""))
	return c.runBatch, nil
}

// later has this controller do something, unless it ends first. It may be called from any goroutine but the controller's.
func (c *controller) later(do func(*controller)) {
	run := func(present *controller) bool {
		if present == c {
			do(c)
		}
		return true
	}
	for c.submit(c.lifetime, c.replica, &job{run: run}) != nil && retry.Sleep(c.lifetime, overloadPause) {
		continue
	}
}

// find returns a server and its set, as far as they exist.
func (c *controller) find(ref serverRef) (*setState, *server) {
	if set := c.sets[ref.Set]; set != nil {
		return set, set.servers[ref.Server]
	}
	return nil, nil
}

func (c *controller) runBatch(ctx context.Context) (again bool, err error) {
	if c.rung.Take() {
		c.answerAlarms()
	}
	arrived, more := c.inbox.Take(batchJobs - len(c.jobs))
	c.jobs = append(c.jobs, arrived...)
	finished := c.runJobs(false)
	began, requestBytes := time.Now(), c.bytes
	resting, yielding := began.Before(c.restUntil), began.Sub(c.lastClaim) < claimsLinger
	if !resting {
		finished = append(finished, c.runBackground(yielding)...)
	}
	backgroundBytes := c.bytes - requestBytes

	if err := c.commit(ctx, len(finished) > 0); err != nil {
		for _, j := range slices.Concat(finished, c.jobs) {
			if j.started {
				j.Finish(err)
			} else {
				j.Finish(shard.ErrNotLeader)
			}
		}
		return false, err
	}
	for _, j := range finished {
		j.Finish(nil)
	}
	if yielding && backgroundBytes >= yieldingBytes/2 {
		rest := restAfter(time.Since(began), requestBytes, backgroundBytes)
		c.restUntil, resting = time.Now().Add(rest), true
		time.AfterFunc(rest, c.loop.Wake)
	}
	if resting {
		return more || slices.ContainsFunc(c.jobs, func(j *job) bool { return !j.background }), nil
	}
	return more || len(c.jobs)+len(c.needPass)+len(c.lapsedClaims) > 0, nil
}

// restAfter returns how long background work rests after a batch. Its share of the batch's time is that of its bytes.
func restAfter(took time.Duration, requestBytes, backgroundBytes int) time.Duration {
	share := took * time.Duration(backgroundBytes) / time.Duration(requestBytes+backgroundBytes)
	return min(yieldFactor*share, maxRest)
}

// runBackground does the work that no user waits for, and returns the jobs that have finished.
func (c *controller) runBackground(yielding bool) []*job {
	share := batchBytes
	if yielding {
		share = yieldingBytes
	}
	c.allow(share)
	finished := c.runJobs(true)
	c.allow(share)
	c.passAll()
	c.allow(share)
	c.dropLapsedClaims()
	return finished
}

// runJobs runs the background jobs or the others, while the batch has room. It returns those that have finished.
func (c *controller) runJobs(background bool) (finished []*job) {
	c.jobs = slices.DeleteFunc(c.jobs, func(j *job) bool {
		if j.background != background || c.full() {
			return false
		}
		j.started, c.actor = true, j.actor
		done := j.run(c)
		c.announceRevised()
		c.actor = raftfsm.Actor{}
		if done {
			finished = append(finished, j)
		}
		return done
	})
	return finished
}

// commit ends the batch, and then does what follows from it.
func (c *controller) commit(ctx context.Context, hasAnswers bool) (err error) {
	ended := c.endBatch()
	switch {
	case len(ended.txn) > 1:
		err = c.propose(ctx, ended.txn)
	case hasAnswers:
		err = c.checkFence(ctx) // the answers rest on memory, which holds only if no other controller has taken over
	}
	if err != nil {
		return err
	}
	for _, stop := range ended.stops {
		c.session.Stop(stop)
	}
	for set := range ended.wanting {
		// A set that has gone must not withdraw the want of a later one of its name.
		c.session.Want(cmp.Or(c.sets[set.Name], set).want())
	}
	for _, want := range ended.wants {
		c.session.Want(want)
	}
	c.hostWatchers.wake(ended.changedHosts)
	for _, do := range ended.onCommit {
		do()
	}
	return nil
}

func (c *controller) propose(ctx context.Context, txn raftfsm.Txn) error {
	for {
		results, err := c.replica.Propose(ctx, txn)
		if err == nil && !results[0].Changed {
			return shard.ErrNotLeader
		}
		if !errors.Is(err, shard.ErrOverloaded) || !retry.Sleep(ctx, overloadPause) {
			return err
		}
	}
}

func (c *controller) checkFence(ctx context.Context) error {
	err := c.replica.ConfirmLead(ctx)
	if err == nil && !c.holds(c.fence) {
		return shard.ErrNotLeader
	}
	return err
}
