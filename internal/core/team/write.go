package team

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

// guardKind is that of one record, which every change to a team rewrites. So two changes cannot
// each find that their names overlap with no other's.
const guardKind = "teamguard"

// maxTableBytes bounds all teams together, as one log entry takes them to a shard.
const maxTableBytes = 1 << 20

// Put creates or replaces a team.
func (t *Teams) Put(ctx context.Context, wanted api.Team) (api.Team, error) {
	if err := wanted.Normalize(); err != nil {
		return api.Team{}, err
	}
	return t.update(ctx, wanted.Name, func(object.Stored[api.Team]) (api.Team, error) { return wanted, nil })
}

// Patch replaces a team with what merge makes of it.
func (t *Teams) Patch(ctx context.Context, name string, merge func(api.Team) (api.Team, error)) (api.Team, error) {
	return t.update(ctx, name, func(present object.Stored[api.Team]) (api.Team, error) {
		if !present.Exists() {
			return api.Team{}, noSuchTeam(name)
		}
		merged, err := merge(show(present))
		if err == nil {
			err = merged.Normalize()
		}
		return merged, err
	})
}

// update publishes even when nothing changed: the request may be the repeat of one that was stored and then cut off.
func (t *Teams) update(ctx context.Context, name string, change func(object.Stored[api.Team]) (api.Team, error)) (api.Team, error) {
	if err := t.cluster.RequireLevel(ctx, cluster.Level2, "a change to a team"); err != nil {
		return api.Team{}, err
	}
	for {
		all, err := t.everything.Ask(ctx, cluster.Meta, struct{}{})
		if err != nil {
			return api.Team{}, err
		}
		present := all.find(name)
		next := present
		if next.Value, err = change(present); err != nil {
			return api.Team{}, err
		}
		if err := all.admit(&next.Value); err != nil {
			return api.Team{}, err
		}
		if write := kind.Put(next); !present.Exists() || write != kind.Put(present) {
			if next.Value.Status, err = t.status(ctx, name); err != nil {
				return api.Team{}, err
			}
			write.Announce = t.store.Announce(ctx, present, &next)
			if next.Version, err = t.commit(ctx, all.Guard, write); err != nil {
				return api.Team{}, err
			}
		}
		if next.Version != 0 {
			return t.publishAndShow(ctx, next)
		}
	}
}

// commit returns the version that a write gave its record, or 0 if a team has changed since the guard was read.
func (t *Teams) commit(ctx context.Context, guard raftfsm.Record, write raftfsm.Write) (version uint64, _ error) {
	results, err := t.cluster.Propose(ctx, cluster.Meta, raftfsm.Txn{{Record: guard}, write})
	if err != nil {
		return 0, err
	}
	return results[0].Version, nil
}

func (t *Teams) publishAndShow(ctx context.Context, stored object.Stored[api.Team]) (shown api.Team, err error) {
	shown = show(stored)
	if err = t.publish(ctx); err == nil {
		shown.Status, err = t.status(ctx, stored.Name)
	}
	return shown, unfinished(err)
}

// unfinished returns the error for a failure after a change was stored, or nil for nil.
func unfinished(err error) error {
	if err == nil {
		return nil
	}
	return api.Errorf(api.ErrOutcomeUnknown, "the change is stored, but not every shard is known to have it; repeat the request until it is answered (%v)", err)
}

// admit returns why a team cannot stand beside the others, or nil.
func (e *everything) admit(wanted *api.Team) error {
	present := e.find(wanted.Name)
	for i, name := range wanted.Ranges {
		// One that the team had already may stay, though its range has gone.
		if !slices.Contains(e.Ranges, name) && !slices.Contains(present.Value.Ranges, name) {
			return api.Invalidf(fmt.Sprintf("ranges[%d]", i), "%q is not a range; create it with PUT /v1/ranges/%[1]s", name)
		}
	}
	after := raftfsm.SetTeams{Teams: []api.Team{*wanted}}
	for _, other := range e.Teams {
		if other.Name == wanted.Name {
			continue
		}
		if err := checkOverlap(wanted, &other.Value); err != nil {
			return err
		}
		after.Teams = append(after.Teams, other.Value)
	}
	if len(after.Teams) > api.MaxTeams {
		return api.Errorf(api.ErrConflict, "the cluster has %d teams, which is the limit; delete one first", api.MaxTeams)
	}
	if len(raftfsm.AppendCommand(nil, after)) > maxTableBytes {
		return api.Errorf(api.ErrConflict, `the names and ranges of all teams would pass their limit of %d MiB; give names that end in "*" in place of lists`, maxTableBytes>>20)
	}
	return nil
}

func checkOverlap(wanted, other *api.Team) error {
	for i, mine := range wanted.Names {
		for _, theirs := range other.Names {
			if covers(mine, theirs) || covers(theirs, mine) {
				return &api.Error{Code: api.ErrConflict, Field: fmt.Sprintf("names[%d]", i),
					Message: fmt.Sprintf("%q overlaps %q of the team %s, and a name can be only one team's; change either", mine, theirs, other.Name)}
			}
		}
	}
	return nil
}

// covers reports whether a pattern matches the start that another asks for.
func covers(pattern, other string) bool {
	return api.NameMatches(pattern, strings.TrimSuffix(other, "*"))
}

// Delete removes a team that has no leases. A team has no uid, so a request that gives one deletes nothing.
func (t *Teams) Delete(ctx context.Context, name string, options api.DeleteOptions) (answer api.DeleteResponse, _ error) {
	if options.UID != "" || !t.cluster.Supports(cluster.Level2) {
		return answer, nil
	}
	removed, err := t.remove(ctx, name)
	if err != nil {
		return answer, err
	}
	if err := t.publish(ctx); err != nil || removed == nil {
		return answer, unfinished(err)
	}
	// Until the last shard had heard, the team could still be granted a lease. If it was, it stays.
	status, err := t.status(ctx, name)
	if err != nil || status.Leases == 0 {
		return api.DeleteResponse{Deleted: true}, unfinished(err)
	}
	if _, err := t.Put(ctx, *removed); err != nil {
		return answer, unfinished(err)
	}
	return answer, hasLeases(name, status)
}

// remove returns the team that it has removed from the meta group, or nil.
func (t *Teams) remove(ctx context.Context, name string) (*api.Team, error) {
	for {
		all, err := t.everything.Ask(ctx, cluster.Meta, struct{}{})
		present := all.find(name)
		if err != nil || !present.Exists() {
			return nil, err
		}
		status, err := t.status(ctx, name)
		if err != nil {
			return nil, err
		}
		if status.Leases > 0 {
			return nil, hasLeases(name, status)
		}
		removal := kind.Remove(present)
		removal.Announce = t.store.Announce(ctx, present, nil)
		if version, err := t.commit(ctx, all.Guard, removal); err != nil || version != 0 {
			return &present.Value, err
		}
	}
}

func hasLeases(name string, status api.TeamStatus) error {
	return api.Errorf(api.ErrConflict, "the team %s has %d leases; free them, and delete its sets and placements, first", name, status.Leases)
}
