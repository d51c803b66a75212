package member

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/shard"
)

// The defaults of the settings in [Config].
const (
	DefaultHealAfter   = 10 * time.Minute
	DefaultVerifyEvery = time.Hour
)

// Config has the dependencies of [Members].
type Config struct {
	// Self describes this process. The member's entry in the layout is updated to match it.
	Self    Member
	Cluster *cluster.Cluster
	Dir     *datadir.Dir
	Port    *peer.Port
	Log     *slog.Logger
	// MaxListCapacity is the setting of this member, for [Members.Describe] to show.
	MaxListCapacity int64
	// HealAfter is how long a member may be down before others take its replicas, and VerifyEvery
	// is how often verify runs. They count while this member leads the meta group. 0 is never.
	HealAfter, VerifyEvery time.Duration
}

// Members manages the cluster's membership from one member. It is safe for concurrent use.
type Members struct {
	Config
	layouts       *object.Store[Layout]
	verifyResults *object.Store[verifyResult]
	status        peer.Method[statusRequest, status]
	digest        peer.Method[digestRequest, digest]
	checkpoint    cluster.Task[struct{}, checkpoint]
	replicas      cluster.Task[struct{}, []shard.Replica]

	// recorded is set once the layout shows this member as it runs now, and it
	// runs the replicas that the layout gives it.
	recorded atomic.Bool
	wasReady atomic.Bool
	stopping atomic.Bool
	// health is written by the reconcile loop, and read by scrapes.
	health atomic.Pointer[health]
}

// New registers the calls between members. Nothing is reconciled until [Members.Run].
func New(config Config) *Members {
	m := &Members{Config: config, layouts: object.NewStore(config.Cluster, layoutKind).Announcing(announceMembers)}
	m.verifyResults = object.NewStore(m.Cluster, verifyKind)
	m.status = peer.NewMethod(m.Port, "member.status", m.answerStatus)
	m.digest = peer.NewMethod(m.Port, "member.digest", m.answerDigest)
	m.checkpoint = cluster.NewTask(m.Cluster, "member.checkpoint", takeCheckpoint)
	m.replicas = cluster.NewTask(m.Cluster, "member.replicas", func(ctx context.Context, replica *shard.Shard, _ struct{}) ([]shard.Replica, error) {
		return replica.CommittedReplicas(ctx)
	})
	known, _ := LayoutIn(m.Cluster.LocalMeta())
	m.Cluster.SetNames(known.names())
	return m
}

var errNoLayout = errors.New("the meta group has no layout")

// HasServed reports whether this process has ever matched its entry in the layout and run its replicas.
func (m *Members) HasServed() bool { return m.recorded.Load() }

// Layout reads the layout from the meta group.
func (m *Members) Layout(ctx context.Context) (Layout, error) {
	stored, err := m.layouts.Get(ctx, layoutName)
	if err == nil && !stored.Exists() {
		err = errNoLayout
	}
	return stored.Value, err
}

// checkQuorums returns an error unless every group can commit. No member may be removed or
// replaced otherwise: even a dead one may have the data that a group needs to regain its
// quorum.
func (m *Members) checkQuorums(ctx context.Context) error {
	_, err := cluster.Gather(ctx, m.Cluster.Groups(), m.replicas.Run, struct{}{})
	return err
}

// update stores a change to the layout. change may be called more than once.
func (m *Members) update(ctx context.Context, change func(*Layout) error) (Layout, error) {
	stored, err := m.layouts.Update(ctx, layoutName, func(present object.Stored[Layout]) (Layout, error) {
		if !present.Exists() {
			return Layout{}, errNoLayout
		}
		err := change(&present.Value)
		return present.Value, err
	})
	return stored.Value, err
}
