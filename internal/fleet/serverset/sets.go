package serverset

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
	"github.com/portd/portd/internal/core/object"
)

// Subject returns what to watch for a set and its servers, or with "" for the list of sets.
func (s *Sets) Subject(name string) cluster.Subject { return s.store.Subject(name) }

func (s *Sets) stored(ctx context.Context, name string) (setRecord, error) {
	stored, err := s.store.Get(ctx, name)
	if err == nil && !stored.Exists() {
		err = noSuchSet(name)
	}
	return stored.Value, err
}

// Get returns a set.
func (s *Sets) Get(ctx context.Context, name string) (api.Set, error) {
	record, err := s.stored(ctx, name)
	return record.show(), err
}

// List returns a page of the sets.
func (s *Sets) List(ctx context.Context, page api.Page) (api.List[api.Set], error) {
	stored, err := s.store.List(ctx, page)
	return cluster.MapList(stored, func(set object.Stored[setRecord]) api.Set { return set.Value.show() }), err
}

type putRequest struct {
	Set api.Set `json:"set"`
	// IfGeneration, if given, is the one that the set must still have.
	IfGeneration uint64 `json:"ifGeneration,omitzero"`
}

// Put creates or replaces a set.
func (s *Sets) Put(ctx context.Context, set api.Set) (api.Set, error) {
	return s.putIf(ctx, putRequest{Set: set})
}

func (s *Sets) putIf(ctx context.Context, request putRequest) (api.Set, error) {
	if err := request.Set.Normalize(); err != nil {
		return api.Set{}, err
	}
	if err := s.checkTemplateLists(ctx, &request.Set); err != nil {
		return api.Set{}, err
	}
	if err := s.checkSetLevel(ctx, &request.Set); err != nil {
		return api.Set{}, err
	}
	return runAt(ctx, s, request.Set.Name, s.put, request)
}

// Patch is Put of what merge makes of a set.
func (s *Sets) Patch(ctx context.Context, name string, merge func(api.Set) (api.Set, error)) (api.Set, error) {
	for {
		present, err := s.stored(ctx, name)
		if err != nil {
			return api.Set{}, err
		}
		set, err := merge(present.show())
		if err != nil {
			return api.Set{}, err
		}
		if set, err = s.putIf(ctx, putRequest{Set: set, IfGeneration: present.Generation}); err != nil || set.Name != "" {
			return set, err
		}
	}
}

// put answers with the zero set if the request's condition fails.
func (c *controller) put(request putRequest) (api.Set, error) {
	wanted, set := request.Set, c.sets[request.Set.Name]
	switch {
	case request.IfGeneration != 0 && (set == nil || set.Generation != request.IfGeneration):
		return api.Set{}, nil
	case set == nil:
		return c.create(wanted)
	}
	template := wanted.Template
	if template != nil && alike(template, set.Template) {
		template = nil
	}
	if err := c.checkReplacement(set, wanted.Strategy, template); err != nil {
		return api.Set{}, err
	}
	// A team may keep, and shrink, a set whose ports are no longer in its ranges.
	if template == nil && wanted.Replicas != nil && *wanted.Replicas > *set.Replicas {
		if err := c.checkTeamPorts(c.actor.Team, set.Template); err != nil {
			return api.Set{}, err
		}
	}
	c.replaceSettings(set, wanted)
	if template != nil {
		c.adopt(set, set.revisionOf(template))
	}
	return set.answer(), nil
}

// checkReplacement takes the strategy that a set is to have, and its new template or nil.
func (c *controller) checkReplacement(set *setState, strategy *api.Strategy, template *api.Template) error {
	switch {
	case set.Deleting:
		return beingDeleted(set)
	case strategy == nil && template != nil:
		return needsStrategy(set, "template")
	case strategy == nil && set.Strategy != nil && set.outdated.old() > 0:
		return &api.Error{Code: api.ErrConflict, Field: "strategy",
			Message: "the set " + set.Name + " still has " + countServers(set.outdated.old()) + " to replace; keep its strategy until the rollout has ended"}
	case template != nil:
		return c.checkRanges(template)
	default:
		return nil
	}
}

// replaceSettings gives a set all of a request but its template.
func (c *controller) replaceSettings(set *setState, wanted api.Set) {
	before := set.Set
	fillSetDefaults(&wanted)
	wanted.Replicas, wanted.Template = cmp.Or(wanted.Replicas, before.Replicas), before.Template
	wanted.UID, wanted.Status, wanted.Events = before.UID, before.Status, before.Events
	wanted.Revision, wanted.PreviousRevision, wanted.RolledBackFrom = before.Revision, before.PreviousRevision, before.RolledBackFrom
	if alike(&wanted, &before) {
		return
	}
	deadline := set.progressDeadline()
	set.Set = wanted
	switch {
	case wanted.Scheduling != before.Scheduling, !slices.Equal(wanted.Priorities, before.Priorities), !maps.Equal(wanted.NodeSelector, before.NodeSelector),
		(wanted.Strategy == nil) != (before.Strategy == nil), (wanted.AllocationOverflow == nil) != (before.AllocationOverflow == nil):
		c.reindex(set)
	case !alike(wanted.AllocationOverflow, before.AllocationOverflow), wanted.LostAfter != before.LostAfter, *wanted.StopDelay != *before.StopDelay:
		set.markAllStale()
	}
	if set.progressDeadline() != deadline {
		c.stopTimer(set, progressKey) // the next pass starts it over
	}
	c.revise(set)
}

func (c *controller) create(wanted api.Set) (api.Set, error) {
	if wanted.Template == nil {
		return api.Set{}, api.Invalidf("template", `is required, as there is no set %q yet; {"ports":[{}]} gives each server one port`, wanted.Name)
	}
	if err := c.checkRanges(wanted.Template); err != nil {
		return api.Set{}, err
	}
	wanted.Replicas, wanted.UID, wanted.Events = cmp.Or(wanted.Replicas, new(0)), object.NewUID(), []api.Event{}
	set := newSetState(setRecord{Set: wanted, Changes: uint64(time.Now().UnixMicro())})
	c.sets[set.Name], set.unannounced = set, true
	c.revise(set)
	return set.answer(), nil
}

// revise notes a change to what is asked of a set.
func (c *controller) revise(p *setState) {
	c.touch(p)
	p.Generation, p.hasLoads = p.Changes, false
	if !slices.Contains(c.revised, p) {
		c.revised = append(c.revised, p)
	}
}

// alike reports whether two values are equal, empty maps and nil alike.
func alike[T api.Set | api.SetStatus | api.Template | api.Metadata](a, b *T) bool {
	first, _ := json.Marshal(a) // they were decoded from JSON
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

func beingDeleted(p *setState) error {
	return api.Errorf(api.ErrConflict, "the set %s is being deleted, and has %s left; wait until it has gone, or delete it with force=true",
		p.Name, countServers(len(p.servers)))
}

type deleteRequest struct {
	Set   string `json:"set"`
	Force bool   `json:"force,omitzero"`
	// UID, if given, is the one that the set must have.
	UID string `json:"uid,omitzero"`
}

// Delete marks a set as deleting. It goes with its last server; with force, the
// protected ones are stopped too.
func (s *Sets) Delete(ctx context.Context, name string, options api.DeleteOptions) (api.DeleteResponse, error) {
	request := deleteRequest{Set: name, Force: options.Force, UID: options.UID}
	if options.UID == "" {
		return runAt(ctx, s, name, s.delete, request)
	}
	// A leader of feature level 1 would ignore the uid. It lacks this task, and so refuses.
	answer, err := runAt(ctx, s, name, s.deleteIf, request)
	if errors.Is(err, api.ErrUnavailable) && !s.cluster.Supports(cluster.Level2) {
		err = api.Errorf(api.ErrUnavailable, "%s; a set can be deleted by uid only once the leader of its shard has been upgraded", api.AsError(err).Message)
	}
	return answer, err
}

func (c *controller) delete(request deleteRequest) (api.DeleteResponse, error) {
	p := c.sets[request.Set]
	if p != nil && request.UID != "" && request.UID != p.UID {
		return api.DeleteResponse{}, nil
	}
	if p != nil && (!p.Deleting || request.Force && !p.Forced) {
		p.Deleting, p.Forced = true, request.Force
		c.wanting[p] = struct{}{}
		if len(p.nodes) > 0 { // a set that is being deleted waits for no node
			c.reindex(p)
		}
		c.revise(p)
	}
	return api.DeleteResponse{Deleted: p != nil}, nil
}
