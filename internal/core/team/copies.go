package team

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

// reconcileTimeout bounds one attempt to bring the shards up to date.
const reconcileTimeout = 5 * time.Second

// Table returns the command that gives a shard the meta group's teams. Its version is 0 if there has never been one.
func Table(meta *raftfsm.View) raftfsm.SetTeams {
	all := everything{Teams: slices.Collect(kind.All(meta)), Version: kind.Version(meta)}
	return all.table()
}

func (e *everything) table() raftfsm.SetTeams {
	table := raftfsm.SetTeams{Version: e.Version}
	for _, stored := range e.Teams {
		table.Teams = append(table.Teams, stored.Value)
	}
	return table
}

// localTable is a state machine that has nothing but the teams of this member's replica of meta.
type localTable struct {
	mu    sync.Mutex
	state raftfsm.FSM
}

// Local returns a view that has only the teams, as this member knows them. They may be behind, unless it leads the meta group.
func (t *Teams) Local() *raftfsm.View {
	meta := t.cluster.LocalMeta()
	t.local.mu.Lock()
	defer t.local.mu.Unlock()
	if kind.Version(meta) > t.local.state.View().TeamsVersion() {
		t.local.state.Execute(time.Time{}, Table(meta))
	}
	return t.local.state.View()
}

// publish returns once every shard has the meta group's teams.
func (t *Teams) publish(ctx context.Context) error {
	all, err := t.everything.Ask(ctx, cluster.Meta, struct{}{})
	if err != nil {
		return err
	}
	return t.copyToStaleShards(ctx, all.table())
}

func (t *Teams) copyToStaleShards(ctx context.Context, table raftfsm.SetTeams) error {
	if table.Version == 0 {
		return nil
	}
	command := raftfsm.Encode(table)
	var copying errgroup.Group
	for _, group := range t.cluster.Shards() {
		copying.Go(func() error {
			version, err := t.copied.Ask(ctx, group, struct{}{})
			if err == nil && version < table.Version {
				_, err = t.cluster.Propose(ctx, group, command)
			}
			return err
		})
	}
	return copying.Wait()
}

// Reconcile copies the teams to any shard that lacks them, whenever this member leads the meta
// group, until ctx ends. It finishes what a crash in the middle of a change left undone.
func (t *Teams) Reconcile(ctx context.Context, log *slog.Logger) error {
	var controller *object.Controller
	controller = object.NewController(t.cluster, cluster.Meta, "teams", log, func(ctx context.Context) (object.Pass, error) {
		changed := controller.Follow(ctx, t.Subject("").Topic)
		return func(ctx context.Context) (bool, error) {
			changed.Take()
			ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
			defer cancel()
			return false, t.copyToStaleShards(ctx, Table(t.cluster.LocalMeta()))
		}, nil
	})
	return controller.Run(ctx)
}
