package placement

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/raftfsm"
)

const (
	// StepTimeout bounds one exchange with the shards.
	StepTimeout = 4 * time.Second
	// SweepTimeout leaves time to fetch every owned lease of a large cluster.
	SweepTimeout = time.Minute
	// MendBatch bounds the commands of one proposal.
	MendBatch = 1000
)

// Broker is the way to the shards for all who place leases.
type Broker struct {
	cluster *cluster.Cluster
	offers  cluster.Task[[]raftfsm.Demand, []raftfsm.Offer]
	ended   cluster.Query[string, []raftfsm.Ended]
	epoch   cluster.Query[string, raftfsm.Record]

	// Choosing is held from an assignment until its grants. So each sees all
	// earlier ones, which keeps Distributed even and virtual nodes few.
	Choosing sync.Mutex
}

// NewBroker returns a member's broker. It has only one.
func NewBroker(c *cluster.Cluster) *Broker {
	return &Broker{
		cluster: c,
		offers:  cluster.NewTask(c, "placement.offers", makeOffers),
		ended:   cluster.NewQuery(c, "placement.ended", listEnded),
		epoch:   cluster.NewQuery(c, "placement.epoch", func(view *raftfsm.View, prefix string) raftfsm.Record { return view.Record("epoch", prefix) }),
	}
}

// Grantor grants the leases whose ids have one prefix, from its fence until its
// first failure.
type Grantor struct {
	*Broker
	prefix string
	// epochs has, for each shard, the record that its writes there depend on.
	epochs []raftfsm.Record
}

// ErrFenced is the failure of a grantor that is no longer the latest.
var ErrFenced = errors.New("another controller has taken over")

// Fence rewrites a record on every shard. Each grant depends on that record's
// version, which never repeats. So from here on, nothing that an earlier grantor
// of the prefix sent can land, however late it comes.
func (b *Broker) Fence(ctx context.Context, prefix string) (*Grantor, error) {
	ctx, cancel := context.WithTimeout(ctx, StepTimeout)
	defer cancel()
	epochs, err := cluster.Gather(ctx, b.cluster.Shards(), func(ctx context.Context, group cluster.Group, prefix string) (raftfsm.Record, error) {
		epoch, err := b.epoch.Ask(ctx, group, prefix)
		if err != nil {
			return epoch, err
		}
		results, err := b.cluster.Propose(ctx, group, raftfsm.Txn{{Record: epoch}})
		if err != nil {
			return epoch, err
		}
		if epoch.Version = results[0].Version; !results[0].Changed {
			return epoch, ErrFenced
		}
		return epoch, nil
	}, prefix)
	return &Grantor{Broker: b, prefix: prefix, epochs: epochs}, err
}

// Guard returns the condition that this grantor is still the latest on a shard.
func (g *Grantor) Guard(group cluster.Group) raftfsm.Write {
	return raftfsm.Write{Record: g.epochs[group], OnlyCheck: true}
}

// Step is a command, and the node or name that says which shard it is for.
type Step struct {
	Key     string
	Command raftfsm.Command
}

// Commit proposes each command to the shard of its key, and returns the results in order.
func (g *Grantor) Commit(ctx context.Context, steps []Step) (results []raftfsm.Result, _ error) {
	for batch := range slices.Chunk(steps, MendBatch) {
		ctx, cancel := context.WithTimeout(ctx, StepTimeout)
		some, err := cluster.Scatter(ctx, batch, func(step Step) cluster.Group { return g.cluster.ShardOf(step.Key) }, g.commitSteps)
		if cancel(); err != nil {
			return nil, err
		}
		results = append(results, some...)
	}
	return results, nil
}

func (g *Grantor) commitSteps(ctx context.Context, group cluster.Group, steps []Step) ([]raftfsm.Result, error) {
	commands := make([]raftfsm.Command, len(steps))
	for i, step := range steps {
		commands[i] = step.Command
	}
	return g.CommitTo(ctx, group, commands...)
}

// CommitTo proposes commands to one shard.
func (g *Grantor) CommitTo(ctx context.Context, group cluster.Group, commands ...raftfsm.Command) ([]raftfsm.Result, error) {
	// The first tells a lost epoch from a condition of a command's own.
	results, err := g.cluster.Propose(ctx, group, append([]raftfsm.Command{raftfsm.Txn{g.Guard(group)}}, commands...)...)
	if err != nil {
		return nil, err
	}
	if !results[0].Changed {
		return nil, ErrFenced
	}
	return results[1:], nil
}

// Granting returns the step that grants a lease, under this grantor's guard.
func (g *Grantor) Granting(place *raftfsm.Place) Step {
	place.Guard = g.epochs[g.cluster.ShardOf(place.Lease.Node)]
	return Step{place.Lease.Node, place}
}

// LeaseRef names one grant for good, as a node's serials never repeat.
type LeaseRef struct {
	Node   string `json:"node"`
	ID     string `json:"id"`
	Serial uint64 `json:"serial"`
}

// RefOf returns the reference to a lease.
func RefOf(lease api.Lease) LeaseRef { return LeaseRef{lease.Node, lease.ID, lease.Serial} }

// Freeing returns the step that frees this grant, and no later one.
func (r LeaseRef) Freeing() Step {
	return Step{r.Node, &raftfsm.Free{Node: r.Node, ID: r.ID, Serial: &r.Serial}}
}

func listEnded(view *raftfsm.View, prefix string) (ended []raftfsm.Ended) {
	for e := range view.Ended(prefix) {
		if ended = append(ended, e); len(ended) == MendBatch {
			break
		}
	}
	return ended
}

// Endings is what to follow, to know when to call [Grantor.HandleEnded].
func (b *Broker) Endings() cluster.Subject {
	return cluster.Subject{Groups: b.cluster.Shards(), Topic: raftfsm.RecordsTopic(raftfsm.EndedKind, "")}
}

// HandleEnded passes some of the leases that have ended to handle, and then
// removes the notices of that. This changes Endings again, for any that are left.
func (g *Grantor) HandleEnded(ctx context.Context, handle func(context.Context, []LeaseRef) error) error {
	reading, cancel := context.WithTimeout(ctx, StepTimeout)
	defer cancel()
	parts, err := g.ended.Gather(reading, g.cluster.Shards(), g.prefix)
	if err != nil {
		return err
	}
	var leases []LeaseRef
	var acknowledgements []Step
	for _, e := range slices.Concat(parts...) {
		leases = append(leases, LeaseRef{e.Node, e.ID, e.Serial})
		acknowledgements = append(acknowledgements, Step{e.Node, raftfsm.Txn{{Record: e.Notice, Delete: true}}})
	}
	if err := handle(ctx, leases); err != nil {
		return err
	}
	_, err = g.Commit(ctx, acknowledgements)
	return err
}
