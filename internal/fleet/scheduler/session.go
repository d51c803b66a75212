package scheduler

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

var errNoSession = errors.New("the shard's leader has changed, or has started over, since the shard was listed")

// Session is a kind's link with the scheduler, at a shard's leader. It lasts from
// one listing until the next, or until the leader changes. A nil Session drops
// what it is told, as the next listing makes up for that.
type Session struct {
	Fence
	Replica *shard.Shard
	// Close ends the session. A kind calls it if it loses track of what it has told.
	Close    context.CancelFunc
	lifetime context.Context

	mu     sync.Mutex
	outbox outbox
	// filled wakes the scheduler, unless it is exchanging and so will take the outbox anyway.
	filled     object.Wakeup
	exchanging bool
}

// outbox is what a kind has told its session since the last exchange.
type outbox struct {
	Wants map[string]Want `json:"wants,omitempty"`
	Stops []raftfsm.Stop  `json:"stops,omitempty"`
}

// Commit is [Fence.Commit] within a term of the session's replica, as from [shard.Shard.Term].
// Once that has ended it fails with api.ErrUnavailable, though the fence may still stand under a later leader.
func (s *Session) Commit(term context.Context, commands ...raftfsm.Command) ([]raftfsm.Result, error) {
	return s.commit(term, s.cluster.ProposeAsLeader, commands)
}

// Want tells the scheduler what a record now wants.
func (s *Session) Want(want Want) {
	s.change(func() {
		if s.outbox.Wants == nil {
			s.outbox.Wants = map[string]Want{}
		}
		s.outbox.Wants[want.Name] = want
	})
}

// Stop has the scheduler stop a lease. An [Event] follows once it has ended.
func (s *Session) Stop(stop raftfsm.Stop) {
	s.change(func() { s.outbox.Stops = append(s.outbox.Stops, stop) })
}

func (s *Session) change(do func()) {
	if s == nil || s.lifetime.Err() != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	if !s.exchanging && len(s.outbox.Wants)+len(s.outbox.Stops) > 0 {
		s.filled.Wake()
	}
}

// listing is a shard's side of every lease that has, or had, a record.
type listing struct {
	// Held are the leases on its nodes, and Owned those that its records own.
	Held        []raftfsm.Owned `json:"held"`
	Owned       []LeaseRef      `json:"owned"`
	RoomVersion uint64          `json:"roomVersion"`
}

func (s *Scheduler) answerList(ctx context.Context, replica *shard.Shard, fence fenceRef) (l listing, _ error) {
	if !s.started.Load() {
		return l, shard.ErrNotLeader // a listing that lacked a kind would have its leases freed
	}
	term, err := replica.Term()
	if err != nil {
		return l, err
	}
	// Until it knows that the upgrade is complete, this member accepts unfenced news of leases and nodes.
	s.cluster.AwaitLevel(ctx, cluster.Level2)
	// A kind keeps the last session that it is given. So listings take turns, in the order of their fences.
	s.listing[fence.Group].Lock()
	defer s.listing[fence.Group].Unlock()
	view, err := replica.Read(ctx)
	if err != nil {
		return l, err
	}
	if readFence(view, fence.Record.Name).Version != fence.Record.Version {
		return l, ErrFenced
	}
	l.RoomVersion = view.Version(raftfsm.RoomTopic(""))
	sessions := map[string]*Session{}
	for prefix := range s.kinds {
		session := &Session{Fence: Fence{s.cluster, fence}, Replica: replica, filled: object.NewWakeup()}
		session.lifetime, session.Close = context.WithCancel(term)
		sessions[prefix] = session
	}
	if earlier := s.sessions[fence.Group].Swap(&sessions); earlier != nil {
		for _, session := range *earlier {
			session.Close()
		}
	}
	for prefix, kind := range s.kinds {
		owned, err := kind.List(ctx, sessions[prefix])
		if err != nil {
			return listing{}, err
		}
		l.Owned, l.Held = append(l.Owned, owned...), slices.AppendSeq(l.Held, view.AllOwned(prefix))
	}
	return l, nil
}

type exchangeRequest struct {
	Fence  fenceRef `json:"fence"`
	Prefix string   `json:"prefix"`
	Events []Event  `json:"events,omitempty"`
}

func (s *Scheduler) sessionOf(request exchangeRequest) (*Session, error) {
	if sessions := s.sessions[request.Fence.Group].Load(); sessions != nil {
		if session := (*sessions)[request.Prefix]; session.fenceRef == request.Fence && session.lifetime.Err() == nil {
			return session, nil
		}
	}
	return nil, errNoSession
}

// answerExchange hands events to a kind, and returns all that it has told up to the end of them.
func (s *Scheduler) answerExchange(ctx context.Context, _ *shard.Shard, request exchangeRequest) (taken outbox, _ error) {
	session, err := s.sessionOf(request)
	if err != nil {
		return taken, err
	}
	session.change(func() { session.exchanging = true })
	if len(request.Events) > 0 {
		err = s.kinds[request.Prefix].Handle(ctx, session, request.Events)
	}
	session.change(func() {
		if session.exchanging = false; err == nil {
			taken, session.outbox = session.outbox, outbox{}
		}
	})
	return taken, err
}

// answerAwait returns once the kind has something to tell, and fails once the session ends.
func (s *Scheduler) answerAwait(ctx context.Context, _ *shard.Shard, request exchangeRequest) (none struct{}, _ error) {
	session, err := s.sessionOf(request)
	if err != nil {
		return none, err
	}
	select {
	case <-session.filled:
		return none, nil
	case <-session.lifetime.Done():
	case <-ctx.Done():
	}
	return none, errNoSession
}
