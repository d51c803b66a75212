package scheduler

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/retry"
	"github.com/portd/portd/raftfsm"
)

const (
	// shardGrace is how long rounds wait for a shard that has gone down. Most are
	// back by then, having only changed their leader, and may have the best nodes.
	shardGrace = time.Second
	// A shard that keeps failing must not stall the others. So rounds wait for it
	// only maxGraces times, until it has once stayed up for stableAfter.
	maxGraces   = 3
	stableAfter = 10 * time.Second
	// idlePause follows a round that could only wait, for a shard or for the free of a stray lease.
	idlePause = 5 * time.Millisecond
)

// planner is the scheduler for one term of the meta group.
type planner struct {
	*Scheduler
	term uint64

	// mu guards the rest. Change it through update.
	mu     sync.Mutex
	ledger ledger
	queue  *queue
	// workers has nil for each shard that is down.
	workers []*worker
	// graceEnds is until when rounds wait for those.
	graceEnds time.Time
	// graces counts, for each shard, the times that rounds have waited for it.
	graces []int
}

func newPlanner(s *Scheduler, term uint64) *planner {
	shards := len(s.cluster.Shards())
	return &planner{
		Scheduler: s, term: term, queue: newQueue(), workers: make([]*worker, shards), graceEnds: time.Now().Add(shardGrace),
		graces: make([]int, shards),
		ledger: ledger{shardOf: s.cluster.ShardOf, shards: make([]*shardLedger, shards)},
	}
}

// update makes a change under the lock, and wakes whoever has work after it.
func (p *planner) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	for _, w := range p.workers {
		if w != nil {
			w.wakeIfDue()
		}
	}
	if p.queue.hasWork() {
		p.controller.Wake()
	}
}

// runRound asks the shards for offers, decides, and grants. It does not fail: a shard that does is left out.
func (p *planner) runRound(ctx context.Context) (again bool, _ error) {
	var r *round
	var workers []*worker
	var besideStrays bool
	teams := p.teams.Local()
	p.update(func() {
		p.queue.followTeams(teams)
		workers, besideStrays = slices.Clone(p.workers), p.ledger.hasStrays()
		isFailing := func(w *worker) bool { return w != nil && w.ctx.Err() != nil }
		if !slices.ContainsFunc(workers, isFailing) && (!slices.Contains(workers, nil) || time.Now().After(p.graceEnds)) {
			r = p.queue.nextRound(func(node string) bool { return workers[p.cluster.ShardOf(node)] != nil })
		}
	})
	if r == nil {
		return retry.Sleep(ctx, idlePause), nil
	}
	if len(r.plans) == 0 {
		return false, nil
	}

	demands, offers := make([]raftfsm.Demand, len(r.demands)), make([][]raftfsm.Offer, len(workers))
	for i, d := range r.demands {
		demands[i] = d.Demand
	}
	answered := onEach(workers, func(w *worker) (err error) {
		ctx, cancel := context.WithTimeout(w.ctx, CallTimeout)
		defer cancel()
		offers[w.Group], err = p.readOffers.Run(ctx, w.Group, demands)
		return err
	})
	for _, offered := range offers {
		r.addOffers(offered)
	}
	if answered {
		r.keepWithin(p.readQuotas(r, teams), p.cluster.ShardOf)
		r.decide(!slices.Contains(workers, nil) && !besideStrays)
		if besideStrays {
			r.postponeUnmet()
		}
	}

	grants := map[cluster.Group][]grant{}
	for _, plan := range r.plans {
		for i, node := range plan.nodes {
			group := p.cluster.ShardOf(node)
			grants[group] = append(grants[group], grant{plan, LeaseRef{Node: node, ID: plan.IDs[i]}})
		}
	}
	granted := onEach(workers, func(w *worker) error { return w.grant(grants[w.Group]) })
	p.update(func() {
		for _, plan := range r.plans {
			plan.again = plan.again || !answered || !granted
			if plan.overQuota != nil {
				p.ledger.tell(*plan.overQuota)
			}
			if plan.refusal != nil {
				p.ledger.tell(Event{Lease: LeaseRef{ID: plan.IDs[0]}, Token: plan.Token, Refused: plan.refusal})
			}
		}
		p.queue.endRound(r)
	})
	if besideStrays && len(grants) == 0 {
		retry.Sleep(ctx, idlePause)
	}
	return false, nil
}

// onEach calls do for all the shards that are up, at once, and reports whether it succeeded for all.
func onEach(workers []*worker, do func(*worker) error) bool {
	failed := make([]bool, len(workers))
	var calls sync.WaitGroup
	for i, w := range workers {
		if w != nil {
			calls.Go(func() { failed[i] = !w.call(do) })
		}
	}
	calls.Wait()
	return !slices.Contains(failed, true)
}

// addWorker starts to use a shard that has been fenced and listed.
func (p *planner) addWorker(w *worker, listed listing) {
	p.workers[w.Group], w.upSince = w, time.Now()
	p.ledger.add(w.Group, listed)
	p.queue.room = append(p.queue.room, raftfsm.RoomChanges{Everywhere: true})
}

// removeWorker forgets a shard that has failed, with the wants of its records.
func (p *planner) removeWorker(w *worker, waitForIt bool) {
	for _, events := range p.ledger.shards[w.Group].events {
		p.handled(events)
	}
	p.workers[w.Group] = nil
	p.ledger.remove(w.Group)
	p.withdrawWants(w.Group)
	if time.Since(w.upSince) > stableAfter {
		p.graces[w.Group] = 0
	}
	if waitForIt && p.graces[w.Group] < maxGraces {
		p.graces[w.Group]++
		p.graceEnds = time.Now().Add(shardGrace)
	}
}

func (p *planner) withdrawWants(group cluster.Group) {
	for name := range p.queue.entries {
		if p.ledger.shardOfRecord(name) == group {
			p.queue.put(Want{Name: name})
		}
	}
}

// handled lets the wants that events answered be planned again.
func (p *planner) handled(events []Event) {
	for _, event := range events {
		if event.answers != nil {
			p.queue.release(event.answers, true)
		}
	}
}
