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
	set, p := request.Set, c.sets[request.Set.Name]
	switch {
	case request.IfGeneration != 0 && (p == nil || p.Generation != request.IfGeneration):
		return api.Set{}, nil
	case p == nil:
		return c.create(set)
	case p.Deleting:
		return api.Set{}, beingDeleted(p)
	case set.Template != nil && !alike(set.Template, p.Template):
		return api.Set{}, &api.Error{Code: api.ErrConflict, Field: "template",
			Message: "the template of the set " + p.Name + " cannot change; create another set, and name both in claims while this one drains"}
	}
	set.Replicas, set.Template = cmp.Or(set.Replicas, p.Replicas), p.Template
	set.UID, set.Status, set.Events = p.UID, p.Status, p.Events
	if alike(&set, &p.Set) {
		return p.answer(), nil
	}
	reordered := set.Scheduling != p.Scheduling || !slices.Equal(set.Priorities, p.Priorities) || !maps.Equal(set.NodeSelector, p.NodeSelector)
	p.Set = set
	if reordered {
		p.reindex()
		c.wanting[p] = struct{}{}
	}
	c.revise(p)
	return p.answer(), nil
}

func (c *controller) create(set api.Set) (api.Set, error) {
	if set.Template == nil {
		return api.Set{}, api.Invalidf("template", `is required, as there is no set %q yet; {"ports":[{}]} gives each server one port`, set.Name)
	}
	if err, unknown := errors.AsType[*api.Error](c.replica.Local().CheckRanges(set.Template.Ports)); unknown {
		err.Field, err.Message = "template."+err.Field, "template."+err.Message
		return api.Set{}, err
	}
	set.Replicas, set.UID, set.Events = cmp.Or(set.Replicas, new(0)), object.NewUID(), []api.Event{}
	p := newSetState(setRecord{Set: set, Changes: uint64(time.Now().UnixMicro())})
	c.sets[p.Name] = p
	c.revise(p)
	return p.answer(), nil
}

// revise notes a change to what is asked of a set.
func (c *controller) revise(p *setState) {
	c.touch(p)
	p.Generation, p.hasLoads = p.Changes, false
}

// alike reports whether two values are equal, empty maps and nil alike.
func alike[T api.Set | api.Template](a, b *T) bool {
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
		c.revise(p)
	}
	return api.DeleteResponse{Deleted: p != nil}, nil
}
