package manifest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// portd picks a placement's node, also when it comes from an export. A node may have been cordoned, relabelled or given a
// lower capacity since it took its placements, and some placements fit only where others would go first. So an export's new nodes
// are made one by one, each open until the placements that it had are made. Those then fit, there or on an earlier
// node that has room, and no node gets more of them while it is open than it had.

// steps returns the documents in the order of applying, with each new node beside its exported placements.
func (m *Manifest) steps() []document {
	documents, placementsOn := m.inOrder(), map[string][]document{}
	documents = slices.DeleteFunc(documents, func(d document) bool {
		p, isPlacement := d.object.(*placementObject)
		if !isPlacement {
			return false
		}
		place, found := m.places["node/"+p.exportedNode]
		if !found || m.documents[place].change.Action != Create {
			return false
		}
		placementsOn[p.exportedNode] = append(placementsOn[p.exportedNode], d)
		return true
	})
	if len(placementsOn) == 0 {
		return documents
	}

	var before, refills, after []document
	for _, d := range documents {
		_, isNode := d.object.(*nodeObject)
		p, isPlacement := d.object.(*placementObject)
		switch {
		case isNode && len(placementsOn[d.name()]) > 0:
			refills = append(refills, refill(d, placementsOn[d.name()])...)
		case m.rank(d) >= placementsRank(), isPlacement && p.exportedNode == "": // which may need one of those nodes
			after = append(after, d)
		default:
			before = append(before, d)
		}
	}
	return slices.Concat(before, refills, after)
}

// refill returns the steps that make a node and its placements.
func refill(final document, placements []document) (steps []document) {
	node := final.object.(*nodeObject)
	labels, isOpen := node.Labels, false
	needsOpening := node.Cordoned || node.Draining || !*node.Ready || node.Capacity != nil
	for _, d := range placements {
		needsOpening = needsOpening || !labels.Match(d.object.(*placementObject).NodeSelector)
	}
	if !needsOpening {
		return append([]document{final}, placements...)
	}
	for _, d := range placements {
		if selector := d.object.(*placementObject).NodeSelector; !isOpen || !labels.Match(selector) {
			merged := api.Labels{}
			maps.Copy(merged, labels)
			maps.Copy(merged, selector)
			interim := final
			interim.object, interim.isInterim = node.openWith(merged), true
			steps, labels, isOpen = append(steps, interim), merged, true
		}
		steps = append(steps, d)
	}
	for key := range labels {
		if _, stays := node.Labels[key]; !stays {
			node.named["labels"] = append(node.named["labels"], key)
		}
	}
	return append(steps, final)
}

// openWith returns a copy of a node that takes any number of placements, and has other labels.
func (n *nodeObject) openWith(labels api.Labels) *nodeObject {
	open := *n
	open.Cordoned, open.Draining, open.Ready, open.Capacity, open.Labels = false, false, new(true), nil, labels
	open.named = maps.Clone(n.named)
	open.named["labels"] = []string{}
	return &open
}

// closeOpenNode follows a failure. It takes the last step of a node that was begun, and the steps from the failed one on.
// If that node may have been left open, it gives it what its document says.
func closeOpenNode(ctx context.Context, c *client.Client, open document, rest []document) error {
	if !open.isInterim {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	final := rest[slices.IndexFunc(rest, func(d document) bool { return d.kind == open.kind && !d.isInterim })]
	ref := final.ref()
	if err := final.put(ctx, c); err != nil {
		return fmt.Errorf("%s may be left open to placements, and with the labels that they select; check it: %w", ref, err)
	}
	return nil
}

const closeTimeout = 10 * time.Second
