package placement

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/fleet/scheduler"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

const (
	// createTimeout gives a request up in time for its member to answer 503, not 504.
	createTimeout = 3500 * time.Millisecond
	// lookUpTimeout bounds how long the lease of one placement holds up the others of its shard.
	lookUpTimeout = time.Second

	// maxWaiting bounds the requests that wait at one shard; past it they get a 429.
	maxWaiting = 20000

	creating = "creating a placement"
)

var errLate = api.Errorf(api.ErrUnavailable,
	"no node within reach fits, and a shard that may have one is busy or has no leader; nothing was changed, so try again")

// binder is the placements' [scheduler.Kind]. A request for a new placement is not
// stored: it waits in memory for its lease, and the record is written with that.
type binder struct {
	placements *Placements
	shards     []shardBinder
}

type shardBinder struct {
	// handling is held from before a move renews its new lease until the record points to that. It is taken before mu.
	handling sync.Mutex
	// mu is held while records are written, so a request that is withdrawn has changed nothing.
	mu      sync.Mutex
	session *scheduler.Session
	waiting map[string]*request // by name
}

type createRequest struct {
	Placement api.Placement `json:"request"`
	// Replaces is the version of the record whose lease has ended, or 0 if there is none.
	Replaces uint64 `json:"replaces,omitzero"`
}

type outcome struct {
	Placement api.Placement `json:"placement,omitzero"`
	// Overtaken says that nothing was done, as the placement has changed since it was read.
	Overtaken bool `json:"overtaken,omitzero"`
}

// request is a createRequest that waits for its lease.
type request struct {
	createRequest
	actor   raftfsm.Actor
	token   uint64
	outcome outcome
	err     error
	done    chan struct{}
}

func (r *request) want() scheduler.Want {
	want := wantOf(r.Placement)
	want.Token, want.Actor = r.token, r.actor
	return want
}

// isCurrent reports whether the placement is still as the request's sender read it.
func (r *request) isCurrent(replica *shard.Shard) bool {
	return replica.Advisor().Version(raftfsm.RecordsTopic(string(kind), r.Placement.Name)) == r.Replaces
}

func (b *binder) create(ctx context.Context, replica *shard.Shard, asked createRequest) (outcome, error) {
	// A member that has not been upgraded sends this to the meta group's leader.
	if err := b.placements.cluster.RequireLevel(ctx, cluster.Level2, creating); err != nil {
		return outcome{}, err
	}
	term, err := replica.Term()
	if err != nil {
		return outcome{}, err
	}
	s := &b.shards[b.placements.store.GroupOf(asked.Placement.Name)]
	mine := &request{createRequest: asked, actor: cluster.ActorOf(ctx), token: rand.Uint64(), done: make(chan struct{})}
	first, err := s.add(replica, mine)
	if first == nil {
		return outcome{Overtaken: true}, err
	}
	ctx, cancel := context.WithTimeout(ctx, createTimeout)
	defer cancel()
	select {
	case <-first.done:
	case <-ctx.Done():
		err = errLate
	case <-term.Done():
		err = shard.ErrNotLeader
	}
	if first != mine {
		return outcome{Overtaken: true}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting[asked.Placement.Name] == mine {
		s.finish(mine, outcome{}, err)
	}
	return mine.outcome, mine.err
}

// add returns the request that now waits under the name, or nil if the record has changed.
func (s *shardBinder) add(replica *shard.Shard, r *request) (*request, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) >= maxWaiting {
		return nil, shard.ErrOverloaded
	}
	name := r.Placement.Name
	if s.waiting[name] == nil && r.isCurrent(replica) {
		s.waiting[name] = r
		s.session.Want(r.want())
	}
	return s.waiting[name], nil
}

func (s *shardBinder) finish(r *request, result outcome, err error) {
	delete(s.waiting, r.Placement.Name)
	s.session.Want(scheduler.Want{Name: api.PlacementPrefix + r.Placement.Name})
	r.outcome, r.err = result, err
	close(r.done)
}

// List implements [scheduler.Kind]. The wants of pending placements follow from
// the events that tell of their virtual leases.
func (b *binder) List(ctx context.Context, session *scheduler.Session) (owned []scheduler.LeaseRef, _ error) {
	view, err := session.Replica.Read(ctx)
	if err != nil {
		return nil, err
	}
	for stored := range kind.All(view) {
		owned = append(owned, stored.Value.Lease)
	}
	s := &b.shards[session.Group]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.session = session
	for _, r := range s.waiting {
		if r.isCurrent(session.Replica) {
			session.Want(r.want())
		} else { // a write whose outcome was unknown has landed, and a second lease would take another's room
			s.finish(r, outcome{Overtaken: true}, nil)
		}
	}
	return owned, nil
}

// Handle implements [scheduler.Kind].
func (b *binder) Handle(ctx context.Context, session *scheduler.Session, events []scheduler.Event) error {
	s := &b.shards[session.Group]
	s.handling.Lock()
	defer s.handling.Unlock()
	// A move's write must neither outlast handling nor go to a later leader, or it could land after a renewal has counted.
	term, err := session.Replica.Term()
	if err != nil {
		return err
	}
	updates, err := b.read(ctx, session, events)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var writes []raftfsm.Command
	for _, u := range updates {
		u.request = s.waiting[u.Name]
		if u.decide(); u.changed {
			writes = append(writes, raftfsm.Txn{session.Guard(), u.write()})
		}
	}
	results, err := session.Commit(term, writes...)
	if errors.Is(err, api.ErrUnavailable) {
		return err // nothing was written, so the waiting requests can go on to the next leader
	}
	for _, u := range updates {
		switch {
		case err == nil && u.changed:
			u.written(results[0])
			results = results[1:]
		case err != nil && u.answered:
			s.finish(u.request, outcome{}, shard.ErrOutcomeUnknown)
		}
		if err == nil {
			s.conclude(session, u)
		}
	}
	return err
}

func (s *shardBinder) conclude(session *scheduler.Session, u *update) {
	for _, lease := range u.spare {
		session.Stop(lease.Stop(0))
	}
	if u.answered {
		s.finish(u.request, u.outcome(), u.refusal)
	}
	if want, changed := u.want(); changed && s.waiting[u.Name] == nil {
		session.Want(want)
	}
}

// read returns the placements that events are about, each with its lease if a decision depends on that.
func (b *binder) read(ctx context.Context, session *scheduler.Session, events []scheduler.Event) (updates []*update, _ error) {
	view, byName := session.Replica.Local(), map[string]*update{}
	for _, event := range events {
		if event.Node != nil {
			continue
		}
		name := event.Lease.ID[len(api.PlacementPrefix):]
		if byName[name] == nil {
			stored := kind.Get(view, name)
			byName[name] = &update{found: found{Stored: stored}, before: stored.Value}
			updates = append(updates, byName[name])
		}
		byName[name].events = append(byName[name].events, event)
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	var lookUps errgroup.Group
	for _, u := range updates {
		if moves, recovers := u.wouldReplaceLease(); moves || recovers {
			lookUps.Go(func() error {
				if err := b.lookUp(ctx, u); recovers {
					return err
				}
				return nil // the move is declined, and tried again
			})
		}
	}
	return updates, lookUps.Wait()
}
