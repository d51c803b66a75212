package manifest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

type setObject struct {
	api.Set
	// isGameServerSet is true for that kind of Agones, which cannot say what its strategy is.
	isGameServerSet bool
}

func (s *setObject) name() string { return s.Name }

func (s *setObject) ranges() []rangeUse {
	if s.Template == nil {
		return nil
	}
	return rangesOf("template.ports", s.Template.Ports)
}

func (s *setObject) put(ctx context.Context, c *client.Client) error {
	present, err := c.Set(ctx, s.Name)
	if err != nil && !errors.Is(err, api.ErrNotFound) {
		return err
	}
	s.Set, err = c.PutSet(ctx, s.requestOver(present))
	return err
}

func (s *setObject) plan(ctx context.Context, p *planner) (Change, error) {
	present, err := p.Set(ctx, s.Name)
	switch {
	case errors.Is(err, api.ErrNotFound) && s.Template == nil:
		return refused(api.Invalidf("template", "is required, as there is no such set yet")), nil
	case err != nil:
		return Change{}, err
	case present.Deleting:
		return beingDeleted(), nil
	case hasHiddenEnv(present.Template):
		return refused(api.Errorf(api.ErrForbidden, "this token may not read the set's env, nor change the set; use one of the role admin")), nil
	}
	request := s.requestOver(present)
	request.Replicas, request.Template = cmp.Or(request.Replicas, present.Replicas), cmp.Or(request.Template, present.Template)
	change, err := compare(withDefaults(present), withDefaults(request), request.Normalize())
	if request.Strategy == nil && slices.Contains(change.Fields, "template") {
		remedy := `add "strategy: {}" to replace the servers by a rolling update`
		if s.isGameServerSet {
			remedy = "make it a Fleet to replace the servers by a rolling update"
		}
		change = refused(&api.Error{Code: api.ErrConflict, Field: "template", Message: "template cannot change without a strategy; " + remedy})
	}
	return change, err
}

func hasHiddenEnv(t *api.Template) bool {
	return t != nil && slices.Contains(slices.Collect(maps.Values(t.Env)), api.Hidden)
}

// withDefaults fills in the defaults that only a member knows to apply.
func withDefaults(set api.Set) *setObject {
	set.LostAfter, set.StopDelay = cmp.Or(set.LostAfter, api.DefaultLostAfter), cmp.Or(set.StopDelay, new(api.DefaultStopDelay))
	return &setObject{Set: set}
}

// requestOver returns what to send, given the set that has the name now, or the zero one.
func (s *setObject) requestOver(present api.Set) api.Set {
	request := s.Set
	if request.Template == nil || present.Template == nil {
		return request
	}
	// 0.5 for 500m is no reason to replace every server.
	if isSameAmounts(request.Template.Resources, present.Template.Resources) {
		respelt := *request.Template
		respelt.Resources = present.Template.Resources
		request.Template = &respelt
	}
	// To drop the mark of a restart would replace every server, though the document has not changed.
	if at, restarted := present.Template.Annotations[api.RestartedAtAnnotation]; restarted {
		marked := *request.Template
		marked.Annotations = map[string]string{api.RestartedAtAnnotation: at}
		maps.Copy(marked.Annotations, request.Template.Annotations)
		if isSameTemplate(marked, *present.Template) {
			request.Template = &marked
		}
	}
	if s.isGameServerSet {
		request.Strategy = cmp.Or(request.Strategy, present.Strategy)
		if request.Strategy == nil && onlyAddsToRelease(*request.Template, *present.Template) {
			request.Strategy = &api.Strategy{}
		}
	}
	return request
}

// onlyAddsToRelease reports whether present is what a portd without rollouts made of the same
// document, which is less than this one makes of it. Such a document must still apply.
func onlyAddsToRelease(t, present api.Template) bool {
	then := api.Template{Labels: t.Labels, Ports: t.Ports, Players: t.Players, Counters: t.Counters, Lists: t.Lists}
	return isSameTemplate(then, present) && !isSameTemplate(t, present)
}

func isSameAmounts(a, b api.ResourceRequirements) bool {
	return a.Requests.Amounts() == b.Requests.Amounts() && a.Limits.Amounts() == b.Limits.Amounts()
}

// isSameTemplate compares as JSON, in which an empty map and none are alike.
func isSameTemplate(a, b api.Template) bool {
	first, firstErr := json.Marshal(a)
	second, secondErr := json.Marshal(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}
