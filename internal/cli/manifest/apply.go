package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// Applied is an object that portd has stored.
type Applied struct {
	// Ref is KIND/NAME.
	Ref string
	// Answer is the object as portd returned it.
	Answer json.RawMessage
	// Unchanged says that the object was as the document has it already. Note is that of its [Change].
	Unchanged bool
	Note      string
}

// Check finds the mistakes that only the cluster can show: ranges that neither it nor the manifest has, and
// objects that it would refuse or that must not be replaced. It changes nothing there. It must come before Apply.
func (m *Manifest) Check(ctx context.Context, c *client.Client) error {
	p, err := newPlanner(ctx, c, m)
	if err != nil {
		return err
	}
	var found problems
	for _, d := range m.inOrder() {
		change, err := p.plan(ctx, d)
		if err != nil {
			return err
		}
		m.documents[m.places[d.ref()]].change = change
		// Only the member knows whether a placement that differs was recovered from a backup, and so may.
		if change.Refusal != nil && change.Refusal.Code != api.ErrIDConflict {
			found.add(d.wrap(change.Refusal))
		}
		if found.full() {
			break
		}
	}
	return found.err()
}

func (d document) wrap(err error) error { return fmt.Errorf("%v: %s: %w", d.origin, d.ref(), err) }

// Apply stores the objects, unchanged ones too, as that renews a placement.
// It stops at the first that portd refuses, and returns those before it. It leaves the manifest empty.
func (m *Manifest) Apply(ctx context.Context, c *client.Client) (applied []Applied, _ error) {
	documents := m.steps()
	*m = Manifest{}
	if err := avoidGivenNodePorts(ctx, c, documents); err != nil {
		return nil, err
	}
	var lastNode document
	for i, d := range documents {
		ref := d.ref()
		if _, isNode := d.object.(*nodeObject); isNode {
			lastNode = d
		}
		if err := d.put(ctx, c); err != nil {
			err = fmt.Errorf("%v: %s: %w", d.origin, ref, d.asWritten(err))
			return applied, errors.Join(err, closeOpenNode(ctx, c, lastNode, documents[i:]))
		}
		if d.isInterim {
			continue
		}
		answer, err := json.Marshal(d.object)
		if err != nil {
			return applied, err
		}
		applied = append(applied, Applied{Ref: ref, Answer: answer, Unchanged: d.change.Action == Leave, Note: d.change.Note})
	}
	return applied, nil
}

// avoidGivenNodePorts keeps portd from picking, for one service, a node port that a later
// document names. It skips services that need no pick, and numbers that the service which names
// them holds already.
func avoidGivenNodePorts(ctx context.Context, c *client.Client, documents []document) error {
	p := &planner{Client: c}
	var given []int
	for _, d := range slices.Backward(documents) {
		s, ok := d.object.(*serviceObject)
		if !ok || !s.HoldsNodePorts() {
			continue
		}
		if err := p.readServices(ctx); err != nil {
			return err
		}
		if needsPick(s.Service, p.services[s.Name]) {
			s.AvoidNodePorts = append(s.AvoidNodePorts, given...)
		}
		for _, number := range s.NodePorts() {
			if p.holders[number] != s.Name {
				given = append(given, int(number))
			}
		}
	}
	return nil
}

// needsPick reports whether a request leaves a node port open that the present service does not fill.
func needsPick(request, present api.Service) bool {
	if request.CarryOver(&present) != nil {
		return false
	}
	isOpen := func(p api.ServicePort) bool { return p.NodePort == 0 }
	return slices.ContainsFunc(request.Ports, isOpen) || request.HasHealthCheck() && request.HealthCheckNodePort == 0
}
