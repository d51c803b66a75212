package manifest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/portd/portd/client"
)

// Applied is an object that portd has stored.
type Applied struct {
	// Ref is KIND/NAME.
	Ref string
	// Answer is the object as portd returned it.
	Answer json.RawMessage
}

// Check finds the mistakes that only the cluster can show: ranges that neither it
// nor the manifest has, and sets and services that it would refuse. It changes nothing.
func (m *Manifest) Check(ctx context.Context, c *client.Client) error {
	p, err := newPlanner(ctx, c, m)
	if err != nil {
		return err
	}
	var problems []error
	for _, d := range m.inOrder() {
		change := p.checkRanges(d)
		switch d.object.(type) {
		case *setObject, *serviceObject:
			if change, err = p.plan(ctx, d); err != nil {
				return err
			}
		}
		if change.Refusal != nil {
			problems = append(problems, d.blame(change.Refusal))
		}
	}
	return errors.Join(problems...)
}

func (d document) blame(err error) error { return fmt.Errorf("%v: %s: %w", d.origin, d.ref(), err) }

// inOrder returns the documents kind by kind. Services that leave their node ports
// to portd go last, so that no pick takes a number that another document gives.
func (m *Manifest) inOrder() []document {
	rank := func(d document) int {
		if s, ok := d.object.(*serviceObject); ok && s.HoldsNodePorts() && len(s.NodePorts()) == 0 {
			return len(kinds)
		}
		return d.kind
	}
	return slices.SortedStableFunc(slices.Values(m.documents), func(a, b document) int { return cmp.Compare(rank(a), rank(b)) })
}

// Apply stores the objects. It stops at the first that portd refuses, and returns
// those before it. It uses the manifest up.
func (m *Manifest) Apply(ctx context.Context, c *client.Client) (applied []Applied, _ error) {
	documents := m.inOrder()
	*m = Manifest{}
	for _, d := range documents {
		ref := d.ref()
		if err := d.put(ctx, c); err != nil {
			return applied, fmt.Errorf("%v: %s: %w", d.origin, ref, d.asWritten(err))
		}
		answer, err := json.Marshal(d.object)
		if err != nil {
			return applied, err
		}
		applied = append(applied, Applied{ref, answer})
	}
	return applied, nil
}
