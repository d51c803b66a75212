package serverset

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// A controller holds its shard's sets in memory, and works in batches: it runs the
// jobs that have arrived, one after another, then a pass of each set that has
// changed, and commits all that as one transaction. So claims batch instead of
// colliding, and none can cross with a scale-down.
//
// Nobody else writes these records, so the transaction has one condition: the
// fence, which a controller rewrites before it reads them. No job is answered until
// its batch has committed. If one fails, memory is ahead of the log, and a new
// controller starts from the log.

const (
	// batchJobs and batchBytes bound a batch. Passes have as many bytes again.
	batchJobs  = 1024
	batchBytes = 256 << 10
	// overloadPause is the wait for room in the shard's queue, which is cheaper than a new controller.
	overloadPause = 5 * time.Millisecond
)

var fenceRecord = raftfsm.Record{Kind: "epoch", Name: "keeper"}

// job is work for a controller. If the batch fills, run may return false, and is
// called again in the next.
type job struct {
	object.Ticket
	run     func(*controller) (finished bool)
	started bool
}

// shardController is where a shard's controller works, when this member leads it.
type shardController struct {
	*controllers
	group cluster.Group
	loop  *object.Controller
	inbox *object.Inbox[*job]
}

// controllers are a member's shards, one for each shard.
type controllers struct {
	cluster *cluster.Cluster
	shards  []*shardController
	loads   cluster.Query[[]string, []int]
}

func newControllers(c *cluster.Cluster, log *slog.Logger) *controllers {
	all := &controllers{cluster: c, loads: cluster.NewQuery(c, "set.loads", countLeases)}
	for _, group := range c.Shards() {
		p := &shardController{controllers: all, group: group}
		p.loop = object.NewController(c, group, log.With("controller", "sets", "group", group), p.start)
		p.inbox = object.NewInbox[*job](p.loop, api.Errorf(api.ErrUnavailable, "%s cannot commit in time; nothing was changed, so try again", group))
		all.shards = append(all.shards, p)
	}
	return all
}

// submit has the controller of a replica run a job, and waits for its batch to commit.
func (all *controllers) submit(ctx context.Context, replica *shard.Shard, run func(*controller) (finished bool)) error {
	for _, p := range all.shards {
		if all.cluster.Replica(p.group) == replica {
			return p.inbox.Submit(ctx, replica, &job{run: run})
		}
	}
	return shard.ErrNotLeader
}

// ask is submit for a job that takes one batch. If do fails it must have changed nothing.
func ask[A any](ctx context.Context, all *controllers, replica *shard.Shard, do func(*controller) (A, error)) (none A, _ error) {
	var answer A
	var refusal error
	if err := all.submit(ctx, replica, func(c *controller) bool { answer, refusal = do(c); return true }); err != nil {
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
	fence    raftfsm.Write
	rung     *object.Signal
	// restore names the restore that made the shard, if one did.
	restore string

	sets map[string]*setState
	// jobs have been taken from the inbox, and are not finished.
	jobs []*job
	// needPass are the sets that need a pass.
	needPass map[*setState]struct{}
	// lapsedClaims are the names of claim records that no longer hold.
	lapsedClaims []string
	batch
}

func (p *shardController) start(ctx context.Context) (object.Pass, error) {
	c := &controller{shardController: p, lifetime: ctx, replica: p.cluster.Replica(p.group), sets: map[string]*setState{}, needPass: map[*setState]struct{}{}}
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
	c.beginBatch()
	c.load(c.replica.Local())
	c.rung = p.loop.Follow(ctx, cluster.Subject{Groups: []cluster.Group{p.group}, Topic: raftfsm.RecordsTopic(raftfsm.RungKind, "")})
	return c.runBatch, nil
}

func (c *controller) load(view *raftfsm.View) {
	for stored := range setKind.All(view) {
		p := newSetState(stored.Value)
		for s := range serverKind.Within(view, within(p.Name, ""), "", "") {
			s.Value.unsynced = c.isUnsynced(s.Value)
			p.replace(nil, s.Value)
		}
		c.sets[p.Name], c.needPass[p] = p, struct{}{}
		c.hasChores = c.hasChores || len(p.unplaced)+len(p.unannounced) > 0
	}
	for stored := range claimKind.All(view) {
		set, id, _ := strings.Cut(stored.Name, "/")
		if p, s := c.find(serverRef{set, stored.Value.Server}); s != nil && s.AllocatedAt == stored.Value.AllocatedAt {
			p.remember(id, stored.Value)
		} else {
			c.lapsedClaims = append(c.lapsedClaims, stored.Name)
		}
	}
}

// find returns a server and its set, as far as they exist.
func (c *controller) find(ref serverRef) (*setState, *server) {
	if p := c.sets[ref.Set]; p != nil {
		return p, p.servers[ref.Server]
	}
	return nil, nil
}

func (c *controller) runBatch(ctx context.Context) (again bool, err error) {
	if c.rung.Take() {
		c.answerAlarms()
	}
	arrived, more := c.inbox.Take(batchJobs-len(c.jobs), func(*job) bool { return true })
	c.jobs = append(c.jobs, arrived...)
	finished := 0
	for ; finished < len(c.jobs) && !c.full(); finished++ {
		if c.jobs[finished].started = true; !c.jobs[finished].run(c) {
			break
		}
	}
	c.budget = c.bytes + batchBytes
	c.passAll()
	c.dropLapsedClaims()

	if err := c.commit(ctx, finished > 0); err != nil {
		c.abandon(err)
		return false, err
	}
	for _, j := range c.jobs[:finished] {
		j.Finish(nil)
	}
	c.jobs = slices.Delete(c.jobs, 0, finished)
	return more || len(c.jobs)+len(c.needPass)+len(c.lapsedClaims) > 0, nil
}

// commit ends the batch. If it wrote nothing, but has answers that rest on the
// controller's memory, it makes sure that no other controller has taken over.
func (c *controller) commit(ctx context.Context, hasAnswers bool) error {
	txn := c.endBatch()
	if len(txn) == 1 {
		if !hasAnswers {
			return nil
		}
		view, err := c.replica.Read(ctx)
		if err == nil && view.Record(c.fence.Kind, c.fence.Name).Version != c.fence.Version {
			err = shard.ErrNotLeader
		}
		return err
	}
	for {
		results, err := c.replica.Propose(ctx, txn)
		switch {
		case errors.Is(err, shard.ErrOverloaded) && ctx.Err() == nil:
			time.Sleep(overloadPause)
		case err == nil && !results[0].Changed:
			return shard.ErrNotLeader
		default:
			return err
		}
	}
}

func (c *controller) abandon(cause error) {
	for _, j := range c.jobs {
		if j.started {
			j.Finish(cause)
		} else {
			j.Finish(shard.ErrNotLeader)
		}
	}
}
