package placement

import (
	"context"
	"log/slog"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// One chooser serves the whole cluster, in rounds: it asks every shard for
// candidates, grants the leases, and then writes the records. Like a commit,
// a round is as large as what arrived during the one before.
//
// A crash between the grant and the record leaves a lease without an owner.
// So each chooser begins by fencing off those before it, and sweeping: see
// sweep.go. It does the same after any step whose outcome it does not know.

// roundSize bounds the orders of one round.
const roundSize = 512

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
	object.Ticket
	order
	receipt receipt
}

func (t *ticket) finish(r receipt, err error) {
	t.receipt = r
	t.Finish(err)
}

type chooser struct {
	broker     *Broker
	store      *object.Store[record]
	controller *object.Controller
	inbox      *object.Inbox[*ticket]
	inventory  cluster.Task[struct{}, inventory]
}

func newChooser(broker *Broker, store *object.Store[record], log *slog.Logger) *chooser {
	ch := &chooser{broker: broker, store: store, inventory: cluster.NewTask(broker.cluster, "placement.inventory", takeInventory).Bulk()}
	ch.controller = object.NewController(broker.cluster, cluster.Meta, log.With("controller", "placement"), ch.start)
	ch.inbox = object.NewInbox[*ticket](ch.controller,
		api.Errorf(api.ErrUnavailable, "placing needs every shard, and one has no leader within reach; nothing was changed, so try again"))
	return ch
}

// accept queues an order at the meta group's leader, and waits for its round.
func (ch *chooser) accept(ctx context.Context, meta *shard.Shard, o order) (receipt, error) {
	t := &ticket{order: o}
	if err := ch.inbox.Submit(ctx, meta, t); err != nil {
		return receipt{}, err
	}
	return t.receipt, nil
}

// take removes the tickets of a round. A second one for a name waits for the next.
func (ch *chooser) take() (round []*ticket, more bool) {
	names := map[string]bool{}
	return ch.inbox.Take(roundSize, func(t *ticket) bool {
		first := !names[t.Request.Name]
		names[t.Request.Name] = true
		return first
	})
}

// session is a chooser from one sweep until its first failure.
type session struct {
	*chooser
	*Grantor
	// pending has the placements on virtual nodes, by name.
	pending map[string]found
	// leaseEnded and roomMade say when to look for ended leases, and for moves.
	leaseEnded, roomMade *object.Signal
}

func (ch *chooser) start(ctx context.Context) (object.Pass, error) {
	grantor, err := ch.broker.Fence(ctx, api.PlacementPrefix)
	if err != nil {
		return nil, err
	}
	s := &session{chooser: ch, Grantor: grantor, pending: map[string]found{}}
	if err := s.sweep(ctx); err != nil {
		return nil, err
	}
	s.leaseEnded, s.roomMade = ch.controller.Follow(ctx, s.Endings()), s.FollowRoom(ctx, ch.controller)
	return s.pass, nil
}

func (s *session) pass(ctx context.Context) (again bool, err error) {
	if s.leaseEnded.Take() {
		if err := s.HandleEnded(ctx, s.dropEnded); err != nil {
			return false, err
		}
	}
	if err := s.moveIfDue(ctx); err != nil {
		return false, err
	}
	round, more := s.take()
	return more, s.serve(ctx, round)
}

func (s *session) put(stored object.Stored[record]) Step {
	return Step{stored.Name, raftfsm.Txn{s.Guard(s.cluster.ShardOf(stored.Name)), kind.Put(stored)}}
}

func removal(stored object.Stored[record]) Step {
	return Step{stored.Name, raftfsm.Txn{kind.Remove(stored)}}
}
