// Package cluster routes proposals, queries and tasks to the leader of a Raft group, so that
// the packages above it need not know which member that is. It also opens and closes this
// member's replicas. It runs in every member.
//
// It retries through elections, but only work that was certainly not applied or is safe to
// repeat. The errors of routed work are [*api.Error] values.
package cluster

import (
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/eventlog"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// Config has the dependencies of a [Cluster].
type Config struct {
	// Dir must not be empty.
	Dir  *datadir.Dir
	Port *peer.Port
	Log  *slog.Logger
	// Events, if it is not nil, keeps the events of the replicas.
	Events *eventlog.Store
	// OnFailure is told when a replica cannot go on. It must not block.
	OnFailure func(error)
}

// Cluster gives a member access to all Raft groups, local or not. It is safe for concurrent use.
type Cluster struct {
	config    Config
	id        string
	groups    []Group
	slots     []slot // one for each of groups
	pacer     *shard.Pacer
	metrics   *metrics
	applied   Task[struct{}, uint64]
	change    Query[changeQuestion, uint64]
	witnesses peer.Method[string, []witness]
	level     atomic.Int64
	names     atomic.Pointer[map[string]string]

	// managing is held while a replica is opened or closed.
	managing sync.Mutex
	closed   bool
}

// slot is this member's state for one group.
type slot struct {
	// replica is nil if this member holds none.
	replica atomic.Pointer[shard.Shard]
	// events is the replica's log of events, or nil.
	events atomic.Pointer[eventlog.Log]
	// hint is the member last known to lead. It is used when there is no local replica, or that
	// knows no leader.
	hint atomic.Pointer[string]
	// guesses counts the tries made without a hint, so that each goes to a different member.
	guesses atomic.Uint32
	// catchUp is the index that the replica must apply before the member is ready.
	catchUp atomic.Uint64
}

// Open starts the replicas in a data directory, and registers the cluster's calls on the peer port.
func Open(config Config) (*Cluster, error) {
	identity := config.Dir.Identity()
	c := &Cluster{
		config:  config,
		id:      identity.Cluster,
		groups:  Groups(identity.Shards),
		slots:   make([]slot, 1+identity.Shards),
		pacer:   shard.NewPacer(1),
		metrics: newMetrics(),
	}
	c.SetLevel(identity.FeatureLevel)
	config.Port.SetMembers(identity.Peers)
	config.Port.SetCluster(identity.Cluster)
	config.Port.Handle(proposeMethod, c.answerProposal)
	c.applied = NewTask(c, "applied", appliedAtLeader)
	c.change = newChangeQuery(c)
	c.witnesses = peer.NewMethod(config.Port, "failover.witnesses", c.answerWitnesses)
	if err := c.openReplicas(identity); err != nil {
		return nil, err
	}
	return c, nil
}

// ID returns the cluster's id. A cluster that is restored from a backup has a new one.
func (c *Cluster) ID() string { return c.id }

// Groups returns Meta, then the shards. Callers must not change it.
func (c *Cluster) Groups() []Group { return c.groups }

// Shards returns the cluster's shards, in order. Callers must not change it.
func (c *Cluster) Shards() []Group { return c.groups[1:] }

// ShardOf returns the shard that a node, or another key, belongs to.
func (c *Cluster) ShardOf(key string) Group { return Group(shard.Of(key, len(c.Shards()))) }

// ShardsOf returns the shard of a key, or for "" all shards. Callers must not change it.
func (c *Cluster) ShardsOf(key string) []Group {
	if key == "" {
		return c.Shards()
	}
	group := c.ShardOf(key)
	return c.Shards()[group : group+1]
}

func (c *Cluster) has(group Group) bool { return Meta <= group && int(group) < len(c.Shards()) }

func (c *Cluster) slot(group Group) *slot { return &c.slots[group-Meta] }

// Replica returns this member's replica of a group, or nil.
func (c *Cluster) Replica(group Group) *shard.Shard {
	if !c.has(group) {
		return nil
	}
	return c.slot(group).replica.Load()
}

// EventLog returns the events of this member's replica of a group, or nil if it keeps none.
func (c *Cluster) EventLog(group Group) *eventlog.Log {
	if !c.has(group) {
		return nil
	}
	return c.slot(group).events.Load()
}

// Replicas yields the replicas that this member runs.
func (c *Cluster) Replicas() iter.Seq2[Group, *shard.Shard] {
	return func(yield func(Group, *shard.Shard) bool) {
		for _, group := range c.groups {
			if replica := c.Replica(group); replica != nil && !yield(group, replica) {
				return
			}
		}
	}
}

// LedShards yields the shards that this member leads, each with its state.
func (c *Cluster) LedShards() iter.Seq2[Group, *raftfsm.View] {
	return func(yield func(Group, *raftfsm.View) bool) {
		for group, replica := range c.Replicas() {
			if group != Meta && replica.Leading() && !yield(group, replica.Local()) {
				return
			}
		}
	}
}

// LocalMeta returns this member's copy of the meta group, which may be behind, or empty.
func (c *Cluster) LocalMeta() *raftfsm.View {
	if replica := c.Replica(Meta); replica != nil {
		return replica.Local()
	}
	return new(raftfsm.View)
}
