package placement

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/cluster"
	"github.com/portd/portd/internal/object"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// One chooser serves the whole cluster, in rounds: it asks every shard for
// candidates, grants the leases, and then writes the records. A round sees all
// that earlier ones did, which keeps Distributed even and virtual nodes few
// however many requests come at once. Like a commit, a round is as large as
// what arrived during the one before.
//
// A crash between the grant and the record leaves a lease without an owner.
// So each chooser begins by fencing off those before it, and sweeping: see
// sweep.go. It does the same after any step whose outcome it does not know.

const (
	// maxQueued bounds the orders that wait for a round; past it they get a 429.
	maxQueued = 20000
	// roundSize bounds the orders of one round.
	roundSize = 512
	// queueTimeout gives an order back in time for its member to answer 503, not 504.
	queueTimeout = 3500 * time.Millisecond
	// stepTimeout bounds one exchange with the shards.
	stepTimeout = 4 * time.Second
)

// order asks for a new placement.
type order struct {
	Request api.Placement `json:"request"`
	// Replaces is the version of the record whose lease has ended, or 0 if there is none.
	Replaces uint64 `json:"replaces,omitzero"`
}

// receipt answers an order.
type receipt struct {
	Placement api.Placement `json:"placement,omitzero"`
	// Overtaken says that nothing was done, as the placement is no longer as the order took it to be.
	Overtaken bool `json:"overtaken,omitzero"`
}

// ticket is an order in the chooser's hands.
type ticket struct {
	order
	// The round that takes the ticket sets these, and then closes done.
	receipt receipt
	err     error
	done    chan struct{}
}

func (t *ticket) finish(r receipt, err error) {
	t.receipt, t.err = r, err
	close(t.done)
}

type chooser struct {
	cluster    *cluster.Cluster
	store      *object.Store[record]
	controller *object.Controller
	offers     cluster.Task[[]raftfsm.Demand, []raftfsm.Offer]
	ended      cluster.Query[struct{}, []raftfsm.Ended]
	inventory  cluster.Task[struct{}, inventory]
	epoch      cluster.Query[struct{}, raftfsm.Record]

	mu    sync.Mutex
	queue []*ticket
}

func newChooser(c *cluster.Cluster, store *object.Store[record], log *slog.Logger) *chooser {
	ch := &chooser{
		cluster:   c,
		store:     store,
		offers:    cluster.NewTask(c, "placement.offers", makeOffers),
		ended:     cluster.NewQuery(c, "placement.ended", listEnded),
		inventory: cluster.NewTask(c, "placement.inventory", takeInventory).Bulk(),
		epoch:     cluster.NewQuery(c, "placement.epoch", readEpoch),
	}
	ch.controller = object.NewController(c, cluster.Meta, log.With("controller", "placement"), ch.start)
	return ch
}

var errUnplaced = api.Errorf(api.ErrUnavailable, "placing needs every shard, and one has no leader within reach; nothing was changed, so try again")

// accept queues an order at the meta group's leader, and waits for its round.
func (ch *chooser) accept(ctx context.Context, meta *shard.Shard, o order) (receipt, error) {
	term, err := meta.Term()
	if err != nil {
		return receipt{}, err
	}
	t := &ticket{order: o, done: make(chan struct{})}
	if !ch.enqueue(t) {
		return receipt{}, shard.ErrOverloaded
	}
	for deposed, late := term.Done(), time.After(queueTimeout); ; {
		select {
		case <-t.done:
			return t.receipt, t.err
		case <-ctx.Done():
			if ch.withdraw(t) {
				return receipt{}, errUnplaced
			}
			return receipt{}, shard.ErrOutcomeUnknown
		case <-late:
			if ch.withdraw(t) {
				return receipt{}, errUnplaced
			}
		case <-deposed:
			if deposed = nil; ch.withdraw(t) {
				return receipt{}, shard.ErrNotLeader
			}
		}
	}
}

func (ch *chooser) enqueue(t *ticket) bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if len(ch.queue) >= maxQueued {
		return false
	}
	ch.queue = append(ch.queue, t)
	ch.controller.Wake()
	return true
}

// withdraw reports whether the ticket was still in the queue.
func (ch *chooser) withdraw(t *ticket) bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	place := slices.Index(ch.queue, t)
	if place >= 0 {
		ch.queue = slices.Delete(ch.queue, place, place+1)
	}
	return place >= 0
}

// take removes the tickets of a round. A second one for a name waits for the next.
func (ch *chooser) take() (round []*ticket, more bool) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	names := map[string]bool{}
	ch.queue = slices.DeleteFunc(ch.queue, func(t *ticket) bool {
		if len(round) == roundSize || names[t.Request.Name] {
			return false
		}
		round, names[t.Request.Name] = append(round, t), true
		return true
	})
	return round, len(ch.queue) > 0
}

// session is a chooser from one sweep until its first failure.
type session struct {
	*chooser
	// epochs has, for each shard, the record that its writes there depend on.
	epochs []raftfsm.Record
	// pending has the placements on virtual nodes, by name.
	pending map[string]found
	// leaseEnded and roomMade say when to look for ended leases, and for moves.
	leaseEnded, roomMade *object.Signal
	nextMove             time.Time
}

var errFenced = errors.New("another chooser has taken over")

func (ch *chooser) start(ctx context.Context) (object.Pass, error) {
	s := &session{chooser: ch, pending: map[string]found{}}
	if err := s.fence(ctx); err != nil {
		return nil, err
	}
	if err := s.sweep(ctx); err != nil {
		return nil, err
	}
	shards := ch.cluster.Shards()
	s.leaseEnded = ch.controller.Follow(ctx, cluster.Subject{Groups: shards, Topic: raftfsm.RecordsTopic(raftfsm.EndedKind, "")})
	s.roomMade = ch.controller.Follow(ctx, cluster.Subject{Groups: shards, Topic: raftfsm.RoomTopic("")})
	return s.pass, nil
}

func (s *session) pass(ctx context.Context) (again bool, err error) {
	if s.leaseEnded.Take() {
		if err := s.dropEnded(ctx); err != nil {
			return false, err
		}
	}
	if err := s.moveIfDue(ctx); err != nil {
		return false, err
	}
	round, more := s.take()
	return more, s.serve(ctx, round)
}

// commit proposes each command to the shard of its key, and returns the results in order.
func (s *session) commit(ctx context.Context, steps []step) ([]raftfsm.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return cluster.Scatter(ctx, steps, func(st step) cluster.Group { return s.cluster.ShardOf(st.key) },
		func(ctx context.Context, group cluster.Group, steps []step) ([]raftfsm.Result, error) {
			// The first tells a lost epoch from a condition of a step's own.
			commands := []raftfsm.Command{raftfsm.Txn{s.guard(group)}}
			for _, st := range steps {
				commands = append(commands, st.command)
			}
			results, err := s.cluster.Propose(ctx, group, commands...)
			if err != nil {
				return nil, err
			}
			if !results[0].Changed {
				return nil, errFenced
			}
			return results[1:], nil
		})
}

// step is a command, and the node or name that says which shard it is for.
type step struct {
	key     string
	command raftfsm.Command
}

func (s *session) guard(group cluster.Group) raftfsm.Write {
	return raftfsm.Write{Record: s.epochs[group], OnlyCheck: true}
}

func (s *session) put(stored object.Stored[record]) step {
	return step{stored.Name, raftfsm.Txn{s.guard(s.cluster.ShardOf(stored.Name)), kind.Put(stored)}}
}

func removal(stored object.Stored[record]) step {
	return step{stored.Name, raftfsm.Txn{kind.Remove(stored)}}
}

func freeing(lease leaseRef) step { return step{lease.Node, lease.free()} }
