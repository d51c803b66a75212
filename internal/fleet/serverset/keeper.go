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

// A keeper holds its shard's sets in memory, and works in rounds: it runs the
// jobs that have arrived, one after another, then a pass of each set that has
// changed, and commits all that as one transaction. So claims batch instead of
// colliding, and none can cross with a scale-down.
//
// Nobody else writes these records, so the transaction has one condition: the
// fence, which a keeper rewrites before it reads them. No job is answered until
// its round has committed. If one fails, memory is ahead of the log, and a new
// keeper starts from the log.

const (
	// roundJobs and roundBytes bound a round. Passes have as many bytes again.
	roundJobs  = 1024
	roundBytes = 256 << 10
	// overloadPause is the wait for room in the shard's queue, which is cheaper than a new keeper.
	overloadPause = 5 * time.Millisecond
)

var fenceRecord = raftfsm.Record{Kind: "epoch", Name: "keeper"}

// job is work for a keeper. If the round fills, run may return false, and is
// called again in the next.
type job struct {
	object.Ticket
	run     func(*keeper) (finished bool)
	started bool
}

// post is where a shard's keeper works, when this member leads it.
type post struct {
	*keepers
	group      cluster.Group
	controller *object.Controller
	inbox      *object.Inbox[*job]
}

// keepers are a member's posts, one for each shard.
type keepers struct {
	cluster *cluster.Cluster
	posts   []*post
	loads   cluster.Query[[]string, []int]
}

func newKeepers(c *cluster.Cluster, log *slog.Logger) *keepers {
	all := &keepers{cluster: c, loads: cluster.NewQuery(c, "set.loads", countLeases)}
	for _, group := range c.Shards() {
		p := &post{keepers: all, group: group}
		p.controller = object.NewController(c, group, log.With("controller", "sets", "group", group), p.start)
		p.inbox = object.NewInbox[*job](p.controller, api.Errorf(api.ErrUnavailable, "%s cannot commit in time; nothing was changed, so try again", group))
		all.posts = append(all.posts, p)
	}
	return all
}

// submit has the keeper of a replica run a job, and waits for its round to commit.
func (all *keepers) submit(ctx context.Context, replica *shard.Shard, run func(*keeper) (finished bool)) error {
	for _, p := range all.posts {
		if all.cluster.Replica(p.group) == replica {
			return p.inbox.Submit(ctx, replica, &job{run: run})
		}
	}
	return shard.ErrNotLeader
}

// ask is submit for a job that takes one round. If do fails it must have changed nothing.
func ask[A any](ctx context.Context, all *keepers, replica *shard.Shard, do func(*keeper) (A, error)) (none A, _ error) {
	var answer A
	var refusal error
	if err := all.submit(ctx, replica, func(k *keeper) bool { answer, refusal = do(k); return true }); err != nil {
		return none, err
	}
	return answer, refusal
}

// newJob returns the task that asks a keeper to do something.
func newJob[Q, A any](all *keepers, name string, do func(*keeper, Q) (A, error)) cluster.Task[Q, A] {
	return cluster.NewTask(all.cluster, name, func(ctx context.Context, replica *shard.Shard, question Q) (A, error) {
		return ask(ctx, all, replica, func(k *keeper) (A, error) { return do(k, question) })
	})
}

// keeper lasts from its fence until its first failure.
type keeper struct {
	*post
	// lifetime ends with the keeper.
	lifetime context.Context
	replica  *shard.Shard
	fence    raftfsm.Write
	rung     *object.Signal
	// restore names the restore that made the shard, if one did.
	restore string

	pools map[string]*pool
	// jobs have been taken from the inbox, and are not finished.
	jobs []*job
	// unsettled are the sets that need a pass.
	unsettled map[*pool]struct{}
	// lapsedClaims are the names of claim records that no longer hold.
	lapsedClaims []string
	round
}

func (p *post) start(ctx context.Context) (object.Pass, error) {
	k := &keeper{post: p, lifetime: ctx, replica: p.cluster.Replica(p.group), pools: map[string]*pool{}, unsettled: map[*pool]struct{}{}}
	if k.replica == nil {
		return nil, shard.ErrNotLeader
	}
	view, err := k.replica.Read(ctx)
	if err != nil {
		return nil, err
	}
	k.restore = restoreOf(view)
	fence := raftfsm.Write{Record: fenceRecord, Blind: true}
	fence.Value = k.restore
	// Proposals stay on this replica and in order, so none of an earlier keeper lands after this.
	results, err := k.replica.Propose(ctx, raftfsm.Txn{fence})
	if err != nil {
		return nil, err
	}
	k.fence = raftfsm.Write{Record: fenceRecord, OnlyCheck: true}
	k.fence.Version = results[0].Version
	k.beginRound()
	k.load(k.replica.Local())
	k.rung = p.controller.Follow(ctx, cluster.Subject{Groups: []cluster.Group{p.group}, Topic: raftfsm.RecordsTopic(raftfsm.RungKind, "")})
	return k.runRound, nil
}

func (k *keeper) load(view *raftfsm.View) {
	for stored := range setKind.All(view) {
		p := newPool(stored.Value)
		for s := range serverKind.Within(view, within(p.Name, ""), "", "") {
			s.Value.unsynced = k.isUnsynced(s.Value)
			p.replace(nil, s.Value)
		}
		k.pools[p.Name], k.unsettled[p] = p, struct{}{}
		k.hasChores = k.hasChores || len(p.unplaced)+len(p.unannounced) > 0
	}
	for stored := range claimKind.All(view) {
		set, id, _ := strings.Cut(stored.Name, "/")
		if p, s := k.find(serverRef{set, stored.Value.Server}); s != nil && s.AllocatedAt == stored.Value.AllocatedAt {
			p.remember(id, stored.Value)
		} else {
			k.lapsedClaims = append(k.lapsedClaims, stored.Name)
		}
	}
}

// find returns a server and its set, as far as they exist.
func (k *keeper) find(ref serverRef) (*pool, *server) {
	if p := k.pools[ref.Set]; p != nil {
		return p, p.servers[ref.Server]
	}
	return nil, nil
}

func (k *keeper) runRound(ctx context.Context) (again bool, err error) {
	if k.rung.Take() {
		k.answerAlarms()
	}
	arrived, more := k.inbox.Take(roundJobs-len(k.jobs), func(*job) bool { return true })
	k.jobs = append(k.jobs, arrived...)
	finished := 0
	for ; finished < len(k.jobs) && !k.full(); finished++ {
		if k.jobs[finished].started = true; !k.jobs[finished].run(k) {
			break
		}
	}
	k.budget = k.bytes + roundBytes
	k.passAll()
	k.dropLapsedClaims()

	if err := k.commit(ctx, finished > 0); err != nil {
		k.abandon(err)
		return false, err
	}
	for _, j := range k.jobs[:finished] {
		j.Finish(nil)
	}
	k.jobs = slices.Delete(k.jobs, 0, finished)
	return more || len(k.jobs)+len(k.unsettled)+len(k.lapsedClaims) > 0, nil
}

// commit ends the round. If it wrote nothing, but has answers that rest on the
// keeper's memory, it makes sure that no other keeper has taken over.
func (k *keeper) commit(ctx context.Context, hasAnswers bool) error {
	txn := k.endRound()
	if len(txn) == 1 {
		if !hasAnswers {
			return nil
		}
		view, err := k.replica.Read(ctx)
		if err == nil && view.Record(k.fence.Kind, k.fence.Name).Version != k.fence.Version {
			err = shard.ErrNotLeader
		}
		return err
	}
	for {
		results, err := k.replica.Propose(ctx, txn)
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

func (k *keeper) abandon(cause error) {
	for _, j := range k.jobs {
		if j.started {
			j.Finish(cause)
		} else {
			j.Finish(shard.ErrNotLeader)
		}
	}
}
