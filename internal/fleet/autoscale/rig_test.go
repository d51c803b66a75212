package autoscale

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/fleet/serverset"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm"
)

// rig is a shardWorkers on a bare state machine and a simulated clock, which starts at
// midnight UTC on 2000-01-01. It has one set, lobby, whose writes can be made to fail.
type rig struct {
	t            *testing.T
	shardWorkers *shardWorkers
	workers      map[string]*worker
	endTerm      context.CancelFunc
	term         context.Context
	// afterScale comes between the write of the set and that of the status.
	afterScale func()
	// sync is that of the autoscalers that are stored.
	sync api.AutoscalerSync

	mu  sync.Mutex
	fsm raftfsm.FSM
	set *api.Set
	// scaleErr fails every Scale.
	scaleErr error
	// answer is every webhook's, after delay.
	answer                    result
	answerErr                 error
	delay                     time.Duration
	censuses, scales, commits int
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, set: &api.Set{Name: "lobby", UID: "first", Replicas: new(3), Status: api.SetStatus{Replicas: 3, AllocatedReplicas: 2}}}
		r.shardWorkers = &shardWorkers{dependencies: &dependencies{
			sets: r, read: r.read, write: r.write, ask: r.ask, metrics: newMetrics(), log: slog.New(slog.DiscardHandler),
		}}
		r.term, r.endTerm = context.WithCancel(t.Context())
		test(r)
	})
}

// with is for every access by the test to what the workers use.
func (r *rig) with(access func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	access()
}

func (r *rig) read(_ context.Context, name string) (object.Stored[record], error) {
	return kind.Get(r.fsm.View(), name), nil
}

func (r *rig) write(ctx context.Context, write raftfsm.Write) (written bool, _ error) {
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	r.with(func() {
		r.commits++
		written = r.fsm.Execute(time.Now(), raftfsm.Txn{write})[0].Changed
	})
	return written, nil
}

func (r *rig) Census(context.Context, serverset.CensusRequest) (census serverset.Census, err error) {
	r.with(func() {
		if r.censuses++; r.set == nil {
			err = api.Errorf(api.ErrNotFound, "no set")
		} else {
			census.Set = *r.set
		}
	})
	return census, err
}

func (r *rig) Scale(_ context.Context, request serverset.ScaleRequest) (err error) {
	if r.with(func() { r.scales, err = r.scales+1, r.scaleErr }); err != nil {
		return err
	}
	if r.stored().Version != request.Guard.Version {
		return api.Errorf(api.ErrConflict, "the guard has changed")
	}
	if r.with(func() { r.set.Replicas, r.commits = &request.Replicas, r.commits+1 }); r.afterScale != nil {
		r.afterScale()
	}
	return nil
}

// AwaitStatus polls, which costs nothing on the simulated clock.
func (r *rig) AwaitStatus(ctx context.Context, _ string, known *api.SetStatus) {
	for same := true; same && retry.Sleep(ctx, time.Millisecond); {
		r.with(func() { same = reflect.DeepEqual(&r.set.Status, known) })
	}
}

func (r *rig) ask(ctx context.Context, _ *api.WebhookPolicy, _ api.Set) (answer result, err error) {
	var delay time.Duration
	r.with(func() { answer, err, delay = r.answer, r.answerErr, r.delay })
	select {
	case <-ctx.Done():
		return result{}, ctx.Err()
	case <-time.After(delay):
		return answer, err
	}
}

func (r *rig) stored() object.Stored[record] { return kind.Get(r.fsm.View(), "lobby") }

// store is a PUT that the workers have not heard of yet.
func (r *rig) store(policy api.Policy, scaleDownDelay time.Duration) {
	wanted := api.Autoscaler{Name: "lobby", Policy: policy, Sync: r.sync, ScaleDownDelay: api.Duration(scaleDownDelay)}
	portdtest.NoError(r.t, wanted.Normalize())
	stored := r.stored()
	stored.Value = stored.Value.replaced(wanted, false)
	r.with(func() { r.fsm.Execute(time.Now(), raftfsm.Txn{kind.Put(stored)}) })
}

func (r *rig) put(policy api.Policy, scaleDownDelay time.Duration) {
	r.store(policy, scaleDownDelay)
	r.pass(0)
}

func (r *rig) remove() {
	r.with(func() { r.fsm.Execute(time.Now(), raftfsm.Txn{kind.Remove(r.stored())}) })
	r.pass(0)
}

// pass shows the workers the present state, lets time pass, and shows it again.
func (r *rig) pass(d time.Duration) {
	for _, d := range []time.Duration{d, 0} {
		r.workers = r.shardWorkers.syncWorkers(r.term, r.fsm.View(), r.workers)
		time.Sleep(d)
		synctest.Wait()
	}
}

func (r *rig) failOver() {
	r.endTerm()
	r.term, r.endTerm = context.WithCancel(r.t.Context())
	r.workers = nil
	r.pass(0)
}

func (r *rig) count(counter *int) (n int) {
	r.with(func() { n = *counter })
	return n
}

func (r *rig) wantReplicas(want int) {
	r.t.Helper()
	r.with(func() {
		portdtest.Equal(r.t, "replicas at "+time.Now().UTC().Format(time.TimeOnly), *r.set.Replicas, want)
	})
}

// want checks the status, and the events as "TYPE REASON xCOUNT: MESSAGE".
func (r *rig) want(status api.AutoscalerStatus, events ...string) {
	r.t.Helper()
	autoscaler := r.stored().Value.Autoscaler
	var got []string
	for _, e := range autoscaler.Events {
		got = append(got, fmt.Sprintf("%s %s x%d: %s", e.Type, e.Reason, e.Count, e.Message))
	}
	portdtest.Equal(r.t, "the status", autoscaler.Status, status)
	portdtest.Equal(r.t, "the events", got, events)
}

// wantSettled checks that an hour's runs, and a new leader's, write nothing.
func (r *rig) wantSettled() {
	r.t.Helper()
	commits, censuses := r.count(&r.commits), r.count(&r.censuses)
	r.pass(time.Hour)
	r.failOver()
	portdtest.Equal(r.t, "runs", r.count(&r.censuses)-censuses, 121)
	portdtest.Equal(r.t, "commits", r.count(&r.commits)-commits, 0)
}
