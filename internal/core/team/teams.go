// Package team keeps the teams that share a cluster. It runs in every member.
//
// The teams are records of the meta group, and each shard has a copy in its log. So apply judges
// a team's leases and nodes without a look outside its own group: those rules are in package
// raftfsm. This package has what spans shards: the teams themselves, and what each holds in all.
package team

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

// What is stored of a team is normalized.
const kind object.Kind[api.Team] = "team"

func show(stored object.Stored[api.Team]) api.Team {
	shown := stored.Value
	shown.Version = strconv.FormatUint(stored.Version, 10)
	return shown
}

func noSuchTeam(name string) error {
	return api.Errorf(api.ErrNotFound, "there is no team %q; create it with PUT /v1/teams/%s", name, name)
}

// Teams reads and changes teams. Names passed to its methods must be normalized.
type Teams struct {
	cluster  *cluster.Cluster
	store    *object.Store[api.Team]
	local    localTable
	meters   meters
	refusals *prometheus.CounterVec

	everything cluster.Query[struct{}, everything]
	copied     cluster.Query[struct{}, uint64]
	statuses   cluster.Query[[]string, []api.TeamStatus]
	checkPorts cluster.Query[portsQuestion, portsAnswer]
	copyOf     cluster.Task[string, *api.Team]

	leaderCount, replicaCount cluster.Task[string, count]
}

// New returns the teams of a cluster.
func New(c *cluster.Cluster) *Teams {
	return &Teams{
		cluster:    c,
		store:      object.NewStore(c, kind).Announcing(object.AnnounceAs(func(stored object.Stored[api.Team]) api.Object { return new(show(stored)) })),
		meters:     meters{byTeam: map[string]*meter{}, missedAt: map[cluster.Group]time.Time{}},
		refusals:   newRefusalCounter(),
		everything: cluster.NewQuery(c, "team.everything", readEverything),
		copied:     cluster.NewQuery(c, "team.copied", func(view *raftfsm.View, _ struct{}) uint64 { return view.TeamsVersion() }),
		statuses:   cluster.NewQuery(c, "team.statuses", readStatuses),
		checkPorts: cluster.NewQuery(c, "team.checkPorts", answerPorts),
		copyOf:     cluster.NewTask(c, "team.copy", readCopy),

		leaderCount:  cluster.NewTask(c, "team.count", readLeaderCount),
		replicaCount: cluster.NewTask(c, "team.count.stale", readReplicaCount),
	}
}

// Subject returns what to watch for a team, or with "" for the list.
func (t *Teams) Subject(name string) cluster.Subject { return t.store.Subject(name) }

// Get returns a team.
func (t *Teams) Get(ctx context.Context, name string) (api.Team, error) {
	if !t.cluster.Supports(cluster.Level2) { // there can be none yet, and an earlier leader lacks the query
		return api.Team{}, noSuchTeam(name)
	}
	stored, err := t.store.Get(ctx, name)
	switch {
	case err != nil:
		return api.Team{}, err
	case !stored.Exists():
		return api.Team{}, noSuchTeam(name)
	}
	shown := show(stored)
	shown.Status, err = t.status(ctx, name)
	return shown, err
}

// List returns a page of the teams.
func (t *Teams) List(ctx context.Context, page api.Page) (api.List[api.Team], error) {
	if !t.cluster.Supports(cluster.Level2) {
		return api.List[api.Team]{Items: []api.Team{}, Version: "0"}, nil
	}
	stored, err := t.store.List(ctx, page)
	list := cluster.MapList(stored, show)
	if err != nil || len(list.Items) == 0 {
		return list, err
	}
	return list, t.fillStatuses(ctx, list.Items)
}

func (t *Teams) status(ctx context.Context, name string) (api.TeamStatus, error) {
	teams := []api.Team{{Name: name}}
	err := t.fillStatuses(ctx, teams)
	return teams[0].Status, err
}

// fillStatuses adds what each shard has to the statuses of some teams.
func (t *Teams) fillStatuses(ctx context.Context, teams []api.Team) error {
	names := make([]string, len(teams))
	for i := range teams {
		names[i] = teams[i].Name
	}
	parts, err := t.statuses.Gather(ctx, t.cluster.Shards(), names)
	for _, part := range parts {
		for i, status := range part {
			teams[i].Status.Leases += status.Leases
			teams[i].Status.Ports += status.Ports
		}
	}
	return err
}

func readStatuses(view *raftfsm.View, names []string) []api.TeamStatus {
	statuses := make([]api.TeamStatus, len(names))
	for i, name := range names {
		statuses[i] = view.TeamStatus(name)
	}
	return statuses
}

// everything is all that a change to a team is judged by.
type everything struct {
	Teams []object.Stored[api.Team] `json:"teams"`
	// Version is that of the kind.
	Version uint64         `json:"version"`
	Guard   raftfsm.Record `json:"guard"`
	Ranges  []string       `json:"ranges"`
}

func readEverything(meta *raftfsm.View, _ struct{}) everything {
	all := everything{Teams: slices.Collect(kind.All(meta)), Version: kind.Version(meta), Guard: meta.Record(guardKind, "")}
	for record := range meta.Records(string(api.KindRange), "") {
		all.Ranges = append(all.Ranges, record.Name)
	}
	return all
}

// find returns the named team, which may not exist.
func (e *everything) find(name string) object.Stored[api.Team] {
	if i := slices.IndexFunc(e.Teams, func(stored object.Stored[api.Team]) bool { return stored.Name == name }); i >= 0 {
		return e.Teams[i]
	}
	return object.Stored[api.Team]{Name: name}
}
