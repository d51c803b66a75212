package daemon

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/internal/cluster"
	"github.com/portd/portd/internal/datadir"
	"github.com/portd/portd/internal/lease"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// identify returns the directory's member, and first founds a cluster of one if
// the directory is empty.
func identify(dir *datadir.Dir, config *Config) (datadir.Identity, error) {
	if dir.Empty() {
		if err := found(dir, config); err != nil {
			return datadir.Identity{}, fmt.Errorf("create a cluster in %s: %w", config.DataDir, err)
		}
	}
	identity, err := dir.Identity()
	if err == nil && config.Shards != 0 && config.Shards != identity.Shards {
		err = fmt.Errorf("--shards is %d, but the cluster in %s was created with %d, and that is fixed; leave the flag out",
			config.Shards, config.DataDir, identity.Shards)
	}
	return identity, err
}

func found(dir *datadir.Dir, config *Config) error {
	identity := datadir.Identity{ID: rand.Text(), Shards: cmp.Or(config.Shards, DefaultShards)}
	var meta, emptyShard raftfsm.FSM
	meta.Execute(time.Time{}, lease.FirstRanges(config.Ranges))
	emptyShard.Execute(time.Time{}, lease.RangeTable(meta.View()))

	return dir.Create(identity, func(state string) error {
		var creating errgroup.Group
		creating.Go(func() error { return shard.Create(cluster.Meta.Dir(state), &meta, raft.ServerID(identity.ID)) })
		for _, group := range cluster.Shards(identity.Shards) {
			creating.Go(func() error { return shard.Create(group.Dir(state), &emptyShard, raft.ServerID(identity.ID)) })
		}
		return creating.Wait()
	})
}
