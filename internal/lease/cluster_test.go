package lease

import (
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/cluster"
	"github.com/portd/portd/internal/datadir"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

const testShards = 2

// openCluster returns a member with the built-in ranges. The leaderless shards
// have a second voter that never comes.
func openCluster(t *testing.T, leaderless ...cluster.Group) *cluster.Cluster {
	t.Helper()
	identity := datadir.Identity{ID: "self", Shards: testShards}
	var meta, empty raftfsm.FSM
	meta.Execute(time.Time{}, FirstRanges(nil))
	empty.Execute(time.Time{}, RangeTable(meta.View()))

	dir := portdtest.Must(datadir.Lock(t.TempDir()))(t)
	if err := dir.Create(identity, func(state string) error {
		err := shard.Create(cluster.Meta.Dir(state), &meta, "self")
		for _, group := range cluster.Shards(testShards) {
			voters := []raft.ServerID{"self"}
			if slices.Contains(leaderless, group) {
				voters = append(voters, "absent")
			}
			err = errors.Join(err, shard.Create(group.Dir(state), &empty, voters...))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	c := portdtest.Must(cluster.Open(dir, identity, slog.New(slog.DiscardHandler)))(t)
	t.Cleanup(func() {
		if err := errors.Join(c.Close(), dir.Unlock()); err != nil {
			t.Error(err)
		}
	})
	return c
}

// nodeOn names a node of the given shard.
func nodeOn(c *cluster.Cluster, group cluster.Group) string {
	node := "n"
	for c.ShardOf(node) != group {
		node += "n"
	}
	return node
}
