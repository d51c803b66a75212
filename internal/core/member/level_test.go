package member

import (
	"errors"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/datadir"
	"github.com/portd/portd/internal/core/peer"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/raftfsm"
	"github.com/portd/portd/shard"
)

// governor returns the member a, as the only voter of a meta group that holds the layout.
func governor(t *testing.T, layout Layout) *Members {
	t.Helper()
	var meta raftfsm.FSM
	meta.Execute(time.Time{}, layout.Overwrite(meta.View()))
	dir := portdtest.Must(datadir.Open(t.TempDir()))(t)
	identity := datadir.Identity{ID: "a", Cluster: "test", Replicas: map[string]string{cluster.Meta.String(): "a"}}
	portdtest.NoError(t, dir.Create(identity, func(state string) error { return shard.Create(cluster.Meta.Dir(state), &meta, "a") }))

	log, listener := slog.New(slog.DiscardHandler), portdtest.Must(net.Listen("tcp", portdtest.Loopback(0)))(t)
	config := Config{Self: newMember("a"), Dir: dir, Port: peer.Serve(listener, peer.Plain, "a", listener.Addr().String(), log), Log: log}
	config.Cluster = portdtest.Must(cluster.Open(cluster.Config{Dir: dir, Port: config.Port, Log: log}))(t)
	t.Cleanup(func() { portdtest.NoError(t, errors.Join(config.Cluster.Close(), config.Port.Close(), dir.Close())) })
	return New(config)
}

func TestFeatureLevelRisesOnceAllSupportItAndNeverFalls(t *testing.T) {
	m := governor(t, NewLayout([]Member{newMember("a"), newMember("b")}, 0, 3))
	for _, upgrade := range []struct {
		id              string
		supported, want int
	}{{"a", 3, 1}, {"b", 2, 2}, {"b", 4, 3}, {"a", 1, 3}} {
		layout := portdtest.Must(m.update(t.Context(), func(l *Layout) error {
			l.byID(upgrade.id).SupportedLevel = upgrade.supported
			return nil
		}))(t)
		m.reconcileLayout(t.Context(), layout, statuses{}, nil) // a member that is down counts all the same
		portdtest.Equal(t, "the level", portdtest.Must(m.Layout(t.Context()))(t).FeatureLevel, upgrade.want)
	}
}

func TestMemberStopsAtALevelThatItLacks(t *testing.T) {
	layout := NewLayout([]Member{newMember("a")}, 0, 3)
	layout.FeatureLevel = SupportedLevel + 1
	portdtest.Fails(t, governor(t, layout).Run(t.Context()), nil, "feature level", "upgrade it")
}

func TestInitialMembersStartAtTheLevelThatAllSupport(t *testing.T) {
	initial := []Member{{ID: "a", SupportedLevel: 3}, {ID: "b", SupportedLevel: 2}}
	portdtest.Equal(t, "the level", NewLayout(initial, 1, 3).FeatureLevel, 2)
}
