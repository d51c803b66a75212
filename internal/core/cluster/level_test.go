package cluster

import (
	"errors"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

func TestALeaderLearnsOfTheUpgradeFromAHistoryThatHasBegun(t *testing.T) {
	t.Parallel()
	for _, begun := range []bool{false, true} {
		var state raftfsm.FSM
		if begun {
			state.Execute(time.Now())
		}
		const group Group = 0
		identity := datadir.Identity{ID: "self", Cluster: "test", Shards: 1, FeatureLevel: 1, Replicas: map[string]string{group.String(): "self"}}
		dir := portdtest.Must(datadir.Open(t.TempDir()))(t)
		portdtest.NoError(t, dir.Create(identity, func(path string) error { return shard.Create(group.Dir(path), &state, "self") }))

		log := slog.New(slog.DiscardHandler)
		listener := portdtest.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
		port := peer.Serve(listener, peer.Plain, identity.ID, listener.Addr().String(), log)
		c := portdtest.Must(Open(Config{Dir: dir, Port: port, Log: log, OnFailure: func(err error) { t.Error(err) }}))(t)
		portdtest.Must(c.Replica(group).AwaitTerm(t.Context()))(t)
		portdtest.Equal(t, "support of level 2", c.Supports(Level2), begun)
		portdtest.NoError(t, errors.Join(c.Close(), port.Close(), dir.Close()))
	}
}
