package serverset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
	"github.com/portd/portd/raftfsm"
)

// The templates that a set had are stored as SET/REVISION. Its present one is in its own record.
const revisionKind object.Kind[api.Revision] = "revision"

func revisionName(set string, revision int) string { return within(set, strconv.Itoa(revision)) }

func (r *setRecord) presentRevision() api.Revision {
	return api.Revision{Revision: r.Revision, Template: r.Template, CreatedAt: r.RevisionCreatedAt}
}

// Revisions returns a page of the templates that a set keeps, in order of their numbers.
func (s *Sets) Revisions(ctx context.Context, set string, page api.Page) (list api.List[api.Revision], err error) {
	window, err := cluster.WindowOf(ctx, page, 1)
	if err != nil {
		return list, err
	}
	revisions, err := s.allRevisions(ctx, set)
	if err != nil {
		return list, err
	}
	// A number always means the same template, and the time tells a later set of the same name.
	version := fnv.New64a()
	for _, r := range revisions {
		fmt.Fprintln(version, r.Revision, r.CreatedAt.UnixMilli())
	}
	key := func(r *api.Revision) string { return fmt.Sprintf("%020d", r.Revision) }
	revisions = slices.DeleteFunc(revisions, func(r api.Revision) bool { return key(&r) <= window.After })
	return cluster.MergeParts([]cluster.Part[api.Revision]{{Items: revisions, Version: version.Sum64()}}, window, key), nil
}

func (s *Sets) allRevisions(ctx context.Context, set string) ([]api.Revision, error) {
	if !s.cluster.Supports(cluster.Level2) { // no template can have changed yet, and an earlier leader lacks the query
		record, err := s.stored(ctx, set)
		record.fillDefaults()
		return []api.Revision{record.presentRevision()}, err
	}
	revisions, err := s.revisions.Ask(ctx, s.cluster.ShardOf(set), set)
	if len(revisions) == 0 {
		return nil, cmp.Or(err, noSuchSet(set))
	}
	return revisions, nil
}

func listRevisions(view *raftfsm.View, name string) []api.Revision {
	set := setKind.Get(view, name)
	if !set.Exists() {
		return nil
	}
	set.Value.fillDefaults()
	revisions := []api.Revision{set.Value.presentRevision()}
	for stored := range revisionKind.Within(view, within(name, ""), "", "") {
		revisions = append(revisions, stored.Value)
	}
	slices.SortFunc(revisions, func(a, b api.Revision) int { return cmp.Compare(a.Revision, b.Revision) })
	return revisions
}

type rollbackRequest struct {
	Set string `json:"set"`
	To  int    `json:"to"`
}

// Rollback makes a kept template the set's, or with 0 the one that it had before.
func (s *Sets) Rollback(ctx context.Context, set string, toRevision int) (api.Set, error) {
	if toRevision < 0 {
		return api.Set{}, api.Invalidf("toRevision", "must be 1 or more")
	}
	if err := s.cluster.RequireLevel(ctx, cluster.Level2, "a rollback"); err != nil {
		return api.Set{}, err
	}
	return runAt(ctx, s, set, s.rollback, rollbackRequest{set, toRevision})
}

func (c *controller) rollback(request rollbackRequest) (api.Set, error) {
	set := c.sets[request.Set]
	if set == nil {
		return api.Set{}, noSuchSet(request.Set)
	}
	to := cmp.Or(request.To, set.PreviousRevision)
	switch kept, isKept := set.revisions[to]; {
	case set.Deleting:
		return api.Set{}, beingDeleted(set)
	case set.Strategy == nil:
		return api.Set{}, needsStrategy(set, "strategy")
	case to == 0:
		return api.Set{}, api.Errorf(api.ErrNotFound, "the set %s has had no other template than its present one", set.Name)
	case to == set.Revision && set.RolledBackFrom == 0:
		return set.answer(), nil
	case to == set.Revision:
		c.revise(set)
	case !isKept:
		return api.Set{}, api.Errorf(api.ErrNotFound, "the set %s keeps no revision %d; GET /v1/sets/%[1]s/revisions lists those that it has", set.Name, to)
	default:
		if err := c.checkTeamPorts(c.actor.Team, kept.Template); err != nil {
			return api.Set{}, err
		}
		c.adopt(set, kept)
	}
	set.RolledBackFrom = 0
	return set.answer(), nil
}

func needsStrategy(set *setState, field string) error {
	return &api.Error{Code: api.ErrConflict, Field: field,
		Message: "the template of the set " + set.Name + ` can change only under a strategy; add "strategy":{} for a rolling update`}
}

// checkRanges returns why the ports of a new template can never be granted, or not to the job's actor, or nil.
func (c *controller) checkRanges(template *api.Template) error {
	err, unknown := errors.AsType[*api.Error](c.state().CheckRanges(template.Ports))
	if !unknown {
		return c.checkTeamPorts(c.actor.Team, template)
	}
	err.Field, err.Message = "template."+err.Field, "template."+err.Message
	return err
}

// checkTeamPorts returns why a team may not have servers of a template started, or nil. "" is no team.
func (c *controller) checkTeamPorts(team string, template *api.Template) error {
	if team == "" {
		return nil
	}
	index, err := c.state().CheckTeamPorts(team, template.Ports)
	if err == nil {
		return nil
	}
	if index >= 0 {
		err.Field = "template." + err.Field
	}
	return err
}

// revisionOf returns the kept revision that has a template, or else a new one.
func (set *setState) revisionOf(template *api.Template) api.Revision {
	for _, kept := range set.revisions {
		if alike(kept.Template, template) {
			return kept
		}
	}
	return api.Revision{Revision: set.HighestRevision + 1, Template: template, CreatedAt: timestamp()}
}

func timestamp() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }

// adopt makes another revision the set's, and starts its rollout.
func (c *controller) adopt(set *setState, next api.Revision) {
	set.revisions[set.Revision] = set.presentRevision()
	c.write(revisionKind.Put(object.Stored[api.Revision]{Name: revisionName(set.Name, set.Revision), Value: set.presentRevision()}))
	c.dropRevision(set, next.Revision)

	set.PreviousRevision, set.HighestRevision = set.Revision, max(set.HighestRevision, next.Revision)
	set.Revision, set.Template, set.RevisionCreatedAt = next.Revision, next.Template, next.CreatedAt
	set.Rollout = rolloutRecord{Progressing: true, LastGood: set.Rollout.LastGood}
	set.RolledBackFrom, set.refusal, set.progressed = 0, "", false
	c.stopTimer(set, progressKey)
	c.reindex(set)
	for node := range set.nodes {
		c.forgetFailures(set, node)
	}
	c.revise(set)
	c.followRollout(set)
	c.pruneRevisions(set)
	c.updateConditions(set)
}

// pruneRevisions keeps the last revisions, and any that a server has, or that an undo or an automatic rollback would return to.
func (c *controller) pruneRevisions(set *setState) {
	if len(set.revisions) < api.MaxRevisions {
		return
	}
	numbers := append(slices.Collect(maps.Keys(set.revisions)), set.Revision)
	slices.Sort(numbers)
	for _, revision := range numbers[:len(numbers)-api.MaxRevisions] {
		isFallback := revision == set.Rollout.LastGood && set.rollsBackByItself()
		if set.byRevision[revision] == 0 && revision != set.PreviousRevision && !isFallback {
			c.dropRevision(set, revision)
		}
	}
}

func (c *controller) dropRevision(set *setState, revision int) {
	if _, isKept := set.revisions[revision]; isKept {
		delete(set.revisions, revision)
		c.erase(string(revisionKind), revisionName(set.Name, revision))
	}
}
