package manifest

import (
	"context"
	"fmt"
	"iter"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// object is a pointer to a struct that embeds the API's type of one kind.
type object interface {
	Normalize() error
	name() string
	// ranges yields each field that needs a range to exist, with that range.
	ranges() iter.Seq2[string, string]
	// put stores the object, and becomes what portd answered.
	put(context.Context, *client.Client) error
}

type kind struct {
	name  string
	blank func() object
}

func (k kind) String() string { return k.name }

// kinds are in the order of applying: each may depend on those before it.
var kinds = []kind{
	{"Range", func() object { return new(rangeObject) }},
	{"Node", func() object { return new(nodeObject) }},
	{"Placement", func() object { return new(placementObject) }},
}

func noRanges(func(string, string) bool) {}

type rangeObject struct{ api.Range }

func (r *rangeObject) name() string                    { return r.Name }
func (*rangeObject) ranges() iter.Seq2[string, string] { return noRanges }

func (r *rangeObject) put(ctx context.Context, c *client.Client) (err error) {
	r.Range, err = c.PutRange(ctx, r.Range)
	return err
}

type nodeObject struct{ api.Node }

func (n *nodeObject) name() string                    { return n.Name }
func (*nodeObject) ranges() iter.Seq2[string, string] { return noRanges }

func (n *nodeObject) put(ctx context.Context, c *client.Client) (err error) {
	n.Node, err = c.PutNode(ctx, n.Node)
	return err
}

type placementObject struct{ api.Placement }

func (p *placementObject) name() string { return p.Name }

func (p *placementObject) ranges() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for i, port := range p.Ports {
			if port.Range != "" && !yield(fmt.Sprintf("ports[%d].range", i), port.Range) {
				return
			}
		}
	}
}

func (p *placementObject) put(ctx context.Context, c *client.Client) (err error) {
	p.Placement, err = c.PutPlacement(ctx, p.Placement)
	return err
}
