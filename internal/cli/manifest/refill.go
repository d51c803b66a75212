package manifest

import (
	"maps"
	"slices"

	"github.com/portd/portd/api"
)

// portd picks a placement's node, also when it comes from an export. A node may have been cordoned, relabelled or given a
// lower capacity since it took its placements, and some placements fit only where others would go first. So an export's new nodes
// are made one by one, each open until the placements that it had are made. Those then fit, there or on an earlier
// node that has room, and no node gets more of them while it is open than it had.

// refillNodes takes documents in the order of applying, and returns them with each new node beside its exported placements.
func refillNodes(documents []document) []document {
	placementsOn := map[string][]document{}
	var nodes, rest []document
	for _, d := range documents {
		if _, isNode := d.object.(*nodeObject); isNode && d.change.Action == Create {
			placementsOn[d.object.name()] = nil
		}
	}
	for _, d := range documents {
		if p, isPlacement := d.object.(*placementObject); isPlacement {
			if earlier, isNew := placementsOn[p.exportedNode]; isNew {
				placementsOn[p.exportedNode] = append(earlier, d)
				continue
			}
		}
		rest = append(rest, d)
	}
	rest = slices.DeleteFunc(rest, func(d document) bool {
		_, isNode := d.object.(*nodeObject)
		if isNode && len(placementsOn[d.object.name()]) > 0 {
			nodes = append(nodes, refill(d, placementsOn[d.object.name()])...)
			return true
		}
		return false
	})
	// They go before all else that takes ports, but for the services that their rank puts first.
	at := slices.IndexFunc(rest, func(d document) bool {
		_, isService := d.object.(*serviceObject)
		return d.kind >= kindNamed("Placement") && !isService
	})
	if at < 0 {
		at = len(rest)
	}
	return slices.Insert(rest, at, nodes...)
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
