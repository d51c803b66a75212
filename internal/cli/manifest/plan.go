package manifest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// Action is what applying would do to an object.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "change"
	Leave  Action = "leave"
	Refuse Action = "refuse"
)

// Change is what applying one document would do.
type Change struct {
	// Ref is KIND/NAME, and Origin the file and document.
	Ref    string `json:"ref"`
	Origin string `json:"origin"`
	Action Action `json:"action"`
	// Fields are those of the object that would change.
	Fields  []string   `json:"fields,omitempty"`
	Refusal *api.Error `json:"error,omitzero"`
	// Note names a part of the document that gives way to the present object.
	Note string `json:"note,omitzero"`
}

func refused(err error) Change { return Change{Action: Refuse, Refusal: api.AsError(err)} }

// Plan says what Apply would do, in its order, and changes nothing. It does not
// foresee a lack of room, such as a placement that fits on no node.
func (m *Manifest) Plan(ctx context.Context, c *client.Client) (changes []Change, _ error) {
	p, err := newPlanner(ctx, c, m)
	if err != nil {
		return nil, err
	}
	for _, d := range m.inOrder() {
		change, err := p.plan(ctx, d)
		if err != nil {
			return nil, err
		}
		change.Ref, change.Origin = d.ref(), d.origin.String()
		changes = append(changes, change)
	}
	return changes, nil
}

// planner is the cluster as the documents so far would leave it.
type planner struct {
	*client.Client
	manifest *Manifest
	// ranges has the port list of each.
	ranges map[string]string
	// These are read for the first service. holders has its name for each node port.
	services map[string]api.Service
	holders  map[uint16]string
}

func newPlanner(ctx context.Context, c *client.Client, m *Manifest) (*planner, error) {
	p := &planner{Client: c, manifest: m, ranges: map[string]string{}}
	for r, err := range c.Ranges(ctx) {
		if err != nil {
			return nil, err
		}
		p.ranges[r.Name] = r.Ports
	}
	for _, d := range m.documents {
		if r, ok := d.object.(*rangeObject); ok {
			p.ranges[r.Name] = r.Ports
		}
	}
	m.servicesFirst = m.couldPickANodePort(p.ranges)
	return p, nil
}

func (p *planner) checkRanges(d document) Change {
	for _, use := range d.ranges() {
		if p.ranges[use.name] == "" {
			return refused(api.Invalidf(d.pathOf(use.field), "names the range %s, which does not exist; add a document for it", use.name))
		}
	}
	return Change{}
}

func (p *planner) plan(ctx context.Context, d document) (Change, error) {
	if change := p.checkRanges(d); change.Refusal != nil {
		return change, nil
	}
	change, err := d.plan(ctx, p)
	if errors.Is(err, api.ErrNotFound) {
		return Change{Action: Create}, nil
	} else if change.Refusal != nil {
		change = refused(d.asWritten(change.Refusal))
	}
	return change, err
}

// compare returns the change from a stored object, as it was read with err, to a request.
func compare(present, request object, err error) (Change, error) {
	if err == nil {
		err = present.Normalize()
	}
	if err != nil {
		return Change{}, err
	}
	before, after := fieldsIn(present), fieldsIn(request)
	all := maps.Clone(before)
	maps.Copy(all, after)
	delete(all, "version")
	fields := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return bytes.Equal(before[name], after[name]) })
	if len(fields) == 0 {
		return Change{Action: Leave}, nil
	}
	return Change{Action: Update, Fields: fields}, nil
}

func fieldsIn(o object) (fields map[string]json.RawMessage) {
	encoded, _ := json.Marshal(o) // a normalized object is a JSON object
	_ = json.Unmarshal(encoded, &fields)
	return fields
}

func (r *rangeObject) plan(ctx context.Context, p *planner) (Change, error) {
	present, err := p.Range(ctx, r.Name)
	return compare(&rangeObject{present}, r, err)
}

func (a *autoscalerObject) plan(ctx context.Context, p *planner) (Change, error) {
	ofSet, err := p.namespaceOfSet(ctx, a.Name)
	if err != nil {
		return Change{}, err
	}
	// This is on a copy, as the autoscaler is not to change whenever its set gains a namespace.
	if err := joinNamespace(new(a.Namespace), ofSet, "the set that it scales"); err != nil {
		return refused(err), nil
	}
	present, err := p.Autoscaler(ctx, a.Name)
	if err := joinNamespace(&a.Namespace, present.Namespace, "the set's present autoscaler"); err != nil {
		return refused(err), nil
	}
	return compare(&autoscalerObject{present}, a, err)
}

// namespaceOfSet returns "" if there is no such set.
func (p *planner) namespaceOfSet(ctx context.Context, name string) (string, error) {
	if planned := p.manifest.object("set/" + name); planned != nil {
		return namespaceOf(planned), nil
	}
	set, err := p.Set(ctx, name)
	if errors.Is(err, api.ErrNotFound) {
		return "", nil
	}
	return set.Namespace, err
}

func (o *placementObject) plan(ctx context.Context, p *planner) (Change, error) {
	present, err := p.Placement(ctx, o.Name)
	request := *o
	request.Ports = api.Unresolve(o.Ports)
	change, err := compare(&placementObject{Placement: present}, &request, err)
	if change.Action == Update {
		change = refused(&api.Error{Code: api.ErrIDConflict, Field: change.Fields[0], Message: "a placement cannot change; delete it first, or use another name"})
	}
	return change, err
}

func beingDeleted() Change {
	return refused(api.Errorf(api.ErrConflict, "it is being deleted; wait until it has gone, or delete it with --force"))
}
