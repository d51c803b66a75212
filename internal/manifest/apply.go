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

// Check finds the mistakes that only the cluster can show: ranges that neither
// it nor the manifest has. It changes nothing.
func (m *Manifest) Check(ctx context.Context, c *client.Client) error {
	stored := map[string]bool{}
	for r, err := range c.Ranges(ctx) {
		if err != nil {
			return err
		}
		stored[r.Name] = true
	}
	var problems []error
	for _, d := range m.documents {
		for _, use := range d.ranges() {
			if _, given := m.origins["range/"+use.name]; !given && !stored[use.name] {
				problems = append(problems, fmt.Errorf("%v: %s names the range %s, which does not exist; add a document for it", d.origin, use.field, use.name))
			}
		}
	}
	return errors.Join(problems...)
}

// Apply stores the objects kind by kind, and otherwise in their order. It stops
// at the first that portd refuses, and returns those before it. It uses the manifest up.
func (m *Manifest) Apply(ctx context.Context, c *client.Client) (applied []Applied, _ error) {
	documents := m.documents
	*m = Manifest{}
	slices.SortStableFunc(documents, func(a, b document) int { return cmp.Compare(a.kind, b.kind) })
	for _, d := range documents {
		ref := d.ref()
		if err := d.put(ctx, c); err != nil {
			return applied, fmt.Errorf("%v: %s: %w", d.origin, ref, err)
		}
		answer, err := json.Marshal(d.object)
		if err != nil {
			return applied, err
		}
		applied = append(applied, Applied{ref, answer})
	}
	return applied, nil
}
