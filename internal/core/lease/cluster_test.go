package lease

import (
	"errors"
	"log/slog"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

const testShards = 2

// openCluster returns a member with the built-in ranges. The leaderless shards
// have a second voter that never comes.
func openCluster(t *testing.T, leaderless ...cluster.Group) *cluster.Cluster {
	t.Helper()
	identity := datadir.Identity{ID: "self", Cluster: "test", Shards: testShards, Replicas: map[string]string{}}
	for _, group := range cluster.Groups(testShards) {
		identity.Replicas[group.String()] = identity.ID
	}
	var meta, empty raftfsm.FSM
	meta.Execute(time.Time{}, FirstRanges(nil))
	empty.Execute(time.Time{}, RangeTable(meta.View()))

	dir := portdtest.Must(datadir.Open(t.TempDir()))(t)
	if err := dir.Create(identity, func(state string) error {
		err := shard.Create(cluster.Meta.Dir(state), &meta, "self")
		for _, group := range cluster.Groups(testShards)[1:] {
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
	log := slog.New(slog.DiscardHandler)
	listener := portdtest.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	port := peer.Serve(listener, peer.Plain, identity.ID, listener.Addr().String(), log)
	c := portdtest.Must(cluster.Open(cluster.Config{Dir: dir, Port: port, Log: log, OnFailure: func(err error) { t.Error(err) }}))(t)
	t.Cleanup(func() {
		if err := errors.Join(c.Close(), port.Close(), dir.Close()); err != nil {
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
