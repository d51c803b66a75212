package cluster

import (
	"errors"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/raftfsm/event"
	"github.com/portd/portd/shard"
)

// openLeader returns a cluster of feature level 1, whose one member leads group 0, which starts with a state.
func openLeader(t *testing.T, state *raftfsm.FSM) *Cluster {
	t.Helper()
	const group Group = 0
	identity := datadir.Identity{ID: "self", Cluster: "test", Shards: 1, FeatureLevel: 1, Replicas: map[string]string{group.String(): "self"}}
	dir := portdtest.Must(datadir.Open(t.TempDir()))(t)
	portdtest.NoError(t, dir.Create(identity, func(path string) error { return shard.Create(group.Dir(path), state, "self") }))

	log := slog.New(slog.DiscardHandler)
	listener := portdtest.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	port := peer.Serve(listener, peer.Plain, identity.ID, listener.Addr().String(), log)
	c := portdtest.Must(Open(Config{Dir: dir, Port: port, Log: log, OnFailure: func(err error) { t.Error(err) }}))(t)
	t.Cleanup(func() { portdtest.NoError(t, errors.Join(c.Close(), port.Close(), dir.Close())) })
	portdtest.Must(c.Replica(group).AwaitTerm(t.Context()))(t)
	return c
}

func stateWithHistory(begun bool) *raftfsm.FSM {
	state := new(raftfsm.FSM)
	if begun {
		state.Execute(time.Now())
	}
	return state
}

func TestALeaderLearnsOfTheUpgradeFromAHistoryThatHasBegun(t *testing.T) {
	t.Parallel()
	for _, begun := range []bool{false, true} {
		portdtest.Equal(t, "support of level 2", openLeader(t, stateWithHistory(begun)).Supports(Level2), begun)
	}
}

func TestAMemberThatHasNotReadOfTheUpgradeLosesNoEvent(t *testing.T) {
	t.Parallel()
	for begun, events := range map[bool]uint64{false: 0, true: 1} {
		c := openLeader(t, stateWithHistory(begun))
		c.SetLevel(1)
		write := raftfsm.Write{Record: raftfsm.Record{Kind: "range", Name: "r"}, Announce: event.Announce(api.ActionCreated, "", &api.Range{Name: "r"})}
		result := portdtest.Must(c.ProposeAnnounced(t.Context(), 0, write))(t)
		portdtest.Equal(t, "the version of the record", result.Version, 1)
		portdtest.Equal(t, "the events", c.Replica(0).Local().Events().Count, events)
		portdtest.Equal(t, "support of level 2", c.Supports(Level2), begun)
	}
}
