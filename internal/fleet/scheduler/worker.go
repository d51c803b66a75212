package scheduler

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

const (
	// followPause spaces out the reads of room and of syncs, as every free may prompt one.
	followPause = 50 * time.Millisecond
	// slowCall is how long a round waits for a shard before it checks that the shard has a leader.
	slowCall = 100 * time.Millisecond
)

var errNoLeader = errors.New("the shard " + cluster.NoLeader)

// worker is the scheduler's link with one shard, from its fence until its first failure.
type worker struct {
	Fence
	planner *planner
	ctx     context.Context
	fail    context.CancelCauseFunc
	upSince time.Time

	// nodesWakeup is for followNodes, and kindWakeups are for serveKind, by prefix.
	nodesWakeup object.Wakeup
	kindWakeups map[string]object.Wakeup
	roomMade    *object.Signal
	// inOrder is held from a call about the shard's nodes until the ledger has its
	// result, so that the ledger never hears of a lease's end before its grant.
	inOrder sync.Mutex
}

// runWorker fences and lists a shard, and then serves it until something fails.
func (p *planner) runWorker(ctx context.Context, group cluster.Group) error {
	fence, err := p.Fence(ctx, group, controllerName, p.term)
	if err != nil {
		return err
	}
	listed, err := whileOverloaded(ctx, ListTimeout, func(ctx context.Context) (listing, error) {
		return p.list.RunOnce(ctx, group, func() fenceRef { return fence.fenceRef })
	})
	if err != nil {
		return err
	}
	w := &worker{Fence: fence, planner: p, nodesWakeup: object.NewWakeup(), kindWakeups: map[string]object.Wakeup{}}
	w.ctx, w.fail = context.WithCancelCause(ctx)
	w.roomMade = w.follow(raftfsm.RoomTopic(""), followPause)
	for prefix := range p.kinds {
		w.kindWakeups[prefix] = object.NewWakeup()
	}
	p.update(func() { p.addWorker(w, listed) })

	var loops sync.WaitGroup
	roomVersion := listed.RoomVersion
	loops.Go(func() { w.fail(w.followNodes(roomVersion)) })
	for prefix := range p.kinds {
		loops.Go(func() { w.fail(w.serveKind(prefix)) })
		loops.Go(func() { w.fail(w.followKind(prefix)) })
	}
	loops.Wait()

	w.inOrder.Lock() // a round may still be granting
	defer w.inOrder.Unlock()
	err = context.Cause(w.ctx)
	p.update(func() { p.removeWorker(w, !errors.Is(err, errNoLeader)) })
	return err
}

func (w *worker) follow(topic raftfsm.Topic, pause time.Duration) *object.Signal {
	return object.Follow(w.ctx, w.cluster, w.Group, topic, pause, w.nodesWakeup)
}

// wakeIfDue is called under the planner's lock.
func (w *worker) wakeIfDue() {
	queued := w.planner.ledger.shards[w.Group]
	if len(queued.stops) > 0 || queued.rereadNodes || w.planner.queue.sleeping > 0 && w.roomMade.Raised() {
		w.nodesWakeup.Wake()
	}
	for prefix, wakeup := range w.kindWakeups {
		if len(queued.events[prefix]) > 0 {
			wakeup.Wake()
		}
	}
}

// call runs a part of a round, for which all shards wait. So it gives up early on a shard without a leader.
func (w *worker) call(do func(*worker) error) (succeeded bool) {
	check := time.AfterFunc(slowCall, func() {
		if !w.cluster.HasLeader(w.ctx, w.Group) {
			w.fail(errNoLeader)
		}
	})
	defer check.Stop()
	err := do(w)
	if err != nil {
		w.fail(err)
	}
	return err == nil
}

// commitAfterStops commits the stops that are queued and then some commands, whose results it returns. The caller holds inOrder.
func (w *worker) commitAfterStops(commands []raftfsm.Command) ([]raftfsm.Result, error) {
	p := w.planner
	var stops []raftfsm.Stop
	p.update(func() { stops = takeSome(&p.ledger.shards[w.Group].stops) })
	all := make([]raftfsm.Command, 0, len(stops)+len(commands))
	for _, stop := range stops {
		all = append(all, raftfsm.GuardedStop{Stop: stop, Guard: w.Record})
	}
	results, err := w.Commit(w.ctx, append(all, commands...)...)
	if err != nil {
		return nil, err
	}
	if len(stops) > 0 {
		p.update(func() { p.ledger.shards[w.Group].committed(stops) })
	}
	return results[len(stops):], nil
}

// followNodes commits stops, and feeds the planner with ended leases, changed nodes and room.
func (w *worker) followNodes(roomVersion uint64) error {
	p := w.planner
	leaseEnded, nodeChanged := w.follow(raftfsm.RecordsTopic(raftfsm.EndedKind, ""), 0), w.follow(raftfsm.StandingsTopic(), 0)
	maybeSynced := w.follow(raftfsm.NodesTopic(""), followPause)
	feed := nodeFeed{unsynced: map[string]struct{}{}}
	for w.nodesWakeup.Wait(w.ctx) {
		var reread, anySleep bool
		p.update(func() {
			queued := p.ledger.shards[w.Group]
			reread, queued.rereadNodes, anySleep = queued.rereadNodes, false, p.queue.sleeping > 0
		})
		if reread {
			feed.version = 0
		}
		// A signal that is not taken stays raised, and then costs nothing.
		changed := []bool{reread, leaseEnded.Take(), nodeChanged.Take(), len(feed.unsynced) > 0 && maybeSynced.Take()}
		var commands []raftfsm.Command
		if slices.Contains(changed, true) {
			acknowledgement, err := w.readChanges(&feed)
			if err != nil {
				return err
			}
			commands = acknowledgement
		}
		if len(feed.unsynced) > 0 && maybeSynced.Raised() {
			w.nodesWakeup.Wake()
		}
		if err := w.commitStops(commands); err != nil {
			return err
		}
		if anySleep && w.roomMade.Take() {
			room, err := whileOverloaded(w.ctx, CallTimeout, func(ctx context.Context) (raftfsm.RoomChanges, error) {
				return p.readRoom.Run(ctx, w.Group, roomVersion)
			})
			if err != nil {
				return err
			}
			roomVersion = room.Version
			p.update(func() { p.queue.room = append(p.queue.room, room) })
		}
	}
	return nil
}

// commitStops commits the stops that are queued, with some other commands.
func (w *worker) commitStops(others []raftfsm.Command) error {
	w.inOrder.Lock()
	defer w.inOrder.Unlock()
	_, err := w.commitAfterStops(others)
	return err
}

// nodeFeed is how far the changes to a shard's nodes have been read.
type nodeFeed struct {
	version  uint64
	unsynced map[string]struct{}
}

// readChanges returns the command, if any, that removes the notices which it has read.
func (w *worker) readChanges(feed *nodeFeed) ([]raftfsm.Command, error) {
	w.inOrder.Lock()
	defer w.inOrder.Unlock()
	ctx, cancel := context.WithTimeout(w.ctx, CallTimeout)
	defer cancel()
	p := w.planner
	read, err := p.readChanges.Ask(ctx, w.Group, changesQuestion{feed.version, slices.Collect(maps.Keys(feed.unsynced))})
	if err != nil {
		return nil, err
	}
	nodesChanged := feed.version != read.Version
	feed.version = read.Version
	removal := raftfsm.Txn{w.Guard()}
	p.update(func() {
		if nodesChanged {
			p.queue.room = append(p.queue.room, raftfsm.RoomChanges{}) // for the wants that await a node's sync: it may have gone
		}
		for _, ended := range read.Ended {
			p.ledger.ended(LeaseRef{ended.Node, ended.ID, ended.Serial}, ended.By)
			removal = append(removal, raftfsm.Write{Record: ended.Notice, Delete: true, Blind: true})
		}
		for _, node := range read.Nodes {
			delete(feed.unsynced, node.Node)
			if node.NeedsSync {
				feed.unsynced[node.Node] = struct{}{}
			}
			for prefix := range p.kinds {
				p.ledger.nodeChanged(prefix, node)
			}
		}
	})
	if len(read.Ended) == 0 {
		return nil, nil
	}
	return []raftfsm.Command{removal}, nil
}

// serveKind hands a kind its events, and takes its wants and stops in return.
func (w *worker) serveKind(prefix string) error {
	p := w.planner
	for w.kindWakeups[prefix].Wait(w.ctx) {
		request := exchangeRequest{Fence: w.fenceRef, Prefix: prefix}
		p.update(func() {
			queued := p.ledger.shards[w.Group].events[prefix]
			request.Events = takeSome(&queued)
			p.ledger.shards[w.Group].events[prefix] = queued
		})
		told, err := whileOverloaded(w.ctx, ListTimeout, func(ctx context.Context) (outbox, error) {
			return p.exchange.RunOnce(ctx, w.Group, func() exchangeRequest { return request })
		})
		p.update(func() {
			if err != nil {
				p.withdrawWants(w.Group) // they may lack what the kind made of the events
			}
			p.ledger.stopAll(told.Stops, request.Events)
			for _, want := range told.Wants {
				p.queue.put(want)
			}
			p.handled(request.Events)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// followKind wakes serveKind whenever the kind has something to tell.
func (w *worker) followKind(prefix string) error {
	request := func() exchangeRequest { return exchangeRequest{Fence: w.fenceRef, Prefix: prefix} }
	for {
		if _, err := w.planner.awaitOutbox.RunOnce(w.ctx, w.Group, request); err != nil {
			return err
		}
		w.kindWakeups[prefix].Wake()
	}
}
