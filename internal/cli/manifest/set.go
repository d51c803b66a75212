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
	// lacksStrategyField is true for a GameServerSet and a GameServer, which cannot say what their strategy is.
	lacksStrategyField bool
	isLoneServer       bool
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
	exists := err == nil
	if !exists && !errors.Is(err, api.ErrNotFound) {
		return Change{}, err
	}
	if change, err := s.checkLists(ctx, p, present.Template); err != nil || change.Refusal != nil {
		return change, err
	}
	switch {
	case !exists && s.Template == nil:
		return refused(api.Invalidf("template", "is required, as there is no such set yet")), nil
	case !exists:
		return Change{Action: Create}, nil
	case present.Deleting:
		return beingDeleted(), nil
	case hasHiddenEnv(present.Template):
		return refused(api.Errorf(api.ErrForbidden, "this token may not read the set's env, nor change the set; use one of the role admin")), nil
	}
	if err := joinNamespace(&s.Namespace, present.Namespace, "the set of that name"); err != nil {
		return refused(err), nil
	}
	note, err := s.leaveReplicasToAutoscaler(ctx, p)
	if err != nil {
		return Change{}, err
	}
	request := s.requestOver(present)
	request.Replicas, request.Template = cmp.Or(request.Replicas, present.Replicas), cmp.Or(request.Template, present.Template)
	change, err := compare(withDefaults(present), withDefaults(request), request.Normalize())
	change.Note = note
	if request.Strategy == nil && slices.Contains(change.Fields, "template") {
		remedy := `add "strategy: {}" to replace the servers by a rolling update`
		if s.lacksStrategyField {
			remedy = "make it a Fleet to replace the servers by a rolling update"
		}
		change = refused(&api.Error{Code: api.ErrConflict, Field: "template", Message: "template cannot change without a strategy; " + remedy})
	}
	return change, err
}

// checkLists asks the member for its limit only if a list has more than the default.
func (s *setObject) checkLists(ctx context.Context, p *planner, present *api.Template) (Change, error) {
	if s.Template.CheckListCapacities(present, api.DefaultCapacity) == nil {
		return Change{}, nil
	}
	cluster, err := p.Cluster(ctx)
	if err != nil {
		return Change{}, err
	}
	if err := s.Template.CheckListCapacities(present, max(cluster.MaxListCapacity, api.DefaultCapacity)); err != nil {
		return refused(err), nil
	}
	return Change{}, nil
}

// leaveReplicasToAutoscaler drops the replicas of an existing set that has an autoscaler, or gets one
// from the manifest. They would stop Ready servers, which the autoscaler would then start again.
func (s *setObject) leaveReplicasToAutoscaler(ctx context.Context, p *planner) (note string, _ error) {
	if s.Replicas == nil {
		return "", nil
	}
	if p.manifest.object("autoscaler/"+s.Name) == nil {
		if _, err := p.Autoscaler(ctx, s.Name); errors.Is(err, api.ErrNotFound) {
			return "", nil
		} else if err != nil {
			return "", err
		}
	}
	s.Replicas = nil
	return "set/" + s.Name + " keeps its replicas, as it has an autoscaler.", nil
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
	if s.lacksStrategyField {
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
