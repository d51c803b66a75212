// Package cluster runs work at the leader of a Raft group, so that the packages
// above it need not know where that is.
//
// It rides out elections by retrying, but only what was certainly not applied.
// Its errors are [*api.Error] values.
package cluster

import (
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"path/filepath"
	"strconv"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/internal/datadir"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// Group names a Raft group: a shard by its number, or Meta.
type Group int

// Meta is the group that holds what all shards share, such as the ranges.
const Meta Group = -1

// MaxShards bounds the shards of a cluster. Each costs every member a file and
// its heartbeats, and makes batches smaller.
const MaxShards = 256

func (g Group) String() string {
	if g == Meta {
		return "meta"
	}
	return "shard-" + strconv.Itoa(int(g))
}

// Dir returns the directory of the group's replica, within a member's state.
func (g Group) Dir(state string) string { return filepath.Join(state, g.String()) }

// Shards returns the groups of a cluster with n shards, without Meta.
func Shards(n int) []Group {
	groups := make([]Group, n)
	for i := range groups {
		groups[i] = Group(i)
	}
	return groups
}

// Cluster is one member's way to all groups.
type Cluster struct {
	shards   []Group
	replicas []*shard.Shard // Meta, then the shards
	metrics  *metrics
}

// Open starts the replicas in a data directory.
func Open(dir *datadir.Dir, identity datadir.Identity, log *slog.Logger) (*Cluster, error) {
	c := &Cluster{
		shards:   Shards(identity.Shards),
		replicas: make([]*shard.Shard, 1+identity.Shards),
		metrics:  newMetrics(),
	}
	pacer := shard.NewPacer(1)
	var opening errgroup.Group
	for _, group := range c.Groups() {
		opening.Go(func() (err error) {
			_, transport := raft.NewInmemTransport(raft.ServerAddress(identity.ID))
			c.replicas[group-Meta], err = shard.Open(shard.Config{
				Dir:       group.Dir(dir.State()),
				Transport: transport,
				Logger:    log.With("group", group.String()),
				Pacer:     pacer,
				OnCommit:  c.metrics.observeCommit,
			})
			return err
		})
	}
	if err := opening.Wait(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Close finishes the queued writes and stops the replicas.
func (c *Cluster) Close() error {
	var closing errgroup.Group
	for group, replica := range c.held() {
		closing.Go(func() error {
			if err := replica.Close(); err != nil {
				return fmt.Errorf("stop %s: %w", group, err)
			}
			return nil
		})
	}
	return closing.Wait()
}

// Shards returns the cluster's shards, in order. Callers must not change it.
func (c *Cluster) Shards() []Group { return c.shards }

// Groups returns Meta, then the shards.
func (c *Cluster) Groups() []Group { return append([]Group{Meta}, c.shards...) }

// ShardOf returns the shard that a node, or another key, belongs to.
func (c *Cluster) ShardOf(key string) Group { return Group(shard.Of(key, len(c.shards))) }

func (c *Cluster) replica(group Group) *shard.Shard { return c.replicas[group-Meta] }

// held yields the replicas that this member runs.
func (c *Cluster) held() iter.Seq2[Group, *shard.Shard] {
	return func(yield func(Group, *shard.Shard) bool) {
		for _, group := range c.Groups() {
			if replica := c.replica(group); replica != nil && !yield(group, replica) {
				return
			}
		}
	}
}

// LedShards yields the shards that this member leads, each with its state.
func (c *Cluster) LedShards() iter.Seq2[Group, *raftfsm.View] {
	return func(yield func(Group, *raftfsm.View) bool) {
		for group, replica := range c.held() {
			if group != Meta && replica.Leading() && !yield(group, replica.Local()) {
				return
			}
		}
	}
}

// LocalMeta returns this member's copy of the meta group, which may be behind.
func (c *Cluster) LocalMeta() *raftfsm.View { return c.replica(Meta).Local() }
