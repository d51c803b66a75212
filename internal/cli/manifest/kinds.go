package manifest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
	"github.com/portd/portd/internal/fleet/autoscale/schedule"
)

// object is a pointer to a struct that embeds the API's type of one kind.
type object interface {
	Normalize() error
	name() string
	ranges() []rangeUse
	// plan says what put would do. It may first change the object, so that put keeps a part of the present one.
	plan(context.Context, *planner) (Change, error)
	// put stores the object, and replaces it with portd's answer.
	put(context.Context, *client.Client) error
}

// rangeUse is a field that needs the named range to exist.
type rangeUse struct{ field, name string }

func rangesOf(field string, ports []api.Port) (uses []rangeUse) {
	for i, port := range ports {
		if port.Range != "" {
			uses = append(uses, rangeUse{fmt.Sprintf("%s[%d].range", field, i), port.Range})
		}
	}
	return uses
}

type kind struct {
	name  string
	blank func() object
}

func (k kind) String() string { return k.name }

// kinds are in the order of applying: each may depend on those before it.
var kinds = []kind{
	{"Range", func() object { return new(rangeObject) }},
	{"Team", func() object { return new(teamObject) }},
	{"Node", func() object { return new(nodeObject) }},
	{"Placement", func() object { return new(placementObject) }},
	{"Set", func() object { return new(setObject) }},
	{"Autoscaler", func() object { return new(autoscalerObject) }},
	{"Service", func() object { return new(serviceObject) }},
}

// kindNamed returns an index of kinds, or -1.
func kindNamed(name string) int {
	return slices.IndexFunc(kinds, func(k kind) bool { return strings.EqualFold(k.name, name) })
}

type rangeObject struct{ api.Range }

func (r *rangeObject) name() string     { return r.Name }
func (*rangeObject) ranges() []rangeUse { return nil }

func (r *rangeObject) put(ctx context.Context, c *client.Client) (err error) {
	r.Range, err = c.PutRange(ctx, r.Range)
	return err
}

type placementObject struct {
	api.Placement
	// exportedNode is the node that an export shows it on, and wasPending says that it shows none.
	exportedNode string
	wasPending   bool
}

func (p *placementObject) name() string       { return p.Name }
func (p *placementObject) ranges() []rangeUse { return rangesOf("ports", p.Ports) }

// Normalize drops the picked numbers of a placement that has any of the fields which only an answer has.
func (p *placementObject) Normalize() error {
	if p.Node != "" || p.Serial != 0 {
		p.exportedNode, p.wasPending = p.Node, p.State == api.Pending
		p.State = api.Bound
	}
	return p.Placement.Normalize()
}

func (p *placementObject) put(ctx context.Context, c *client.Client) (err error) {
	p.Placement, err = c.PutPlacement(ctx, p.Placement)
	return err
}

type autoscalerObject struct{ api.Autoscaler }

func (a *autoscalerObject) name() string     { return a.Name }
func (*autoscalerObject) ranges() []rangeUse { return nil }

func (a *autoscalerObject) Normalize() error {
	if err := a.Autoscaler.Normalize(); err != nil {
		return err
	}
	return schedule.Check(&a.Autoscaler)
}

func (a *autoscalerObject) put(ctx context.Context, c *client.Client) (err error) {
	a.Autoscaler, err = c.PutAutoscaler(ctx, a.Autoscaler)
	return err
}
