package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"go.yaml.in/yaml/v3"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

// nodeObject is applied as a merge patch, because others write to a node too: its agents
// register it, and an operator drains it.
type nodeObject struct {
	api.Node
	// named has the fields that the document names, each with the keys that it removes from that field.
	named map[string][]string
	// shownTeam is the read-only team of an exported node. A write by a token without a team would take the node from it.
	shownTeam string
	// staysAsItIs is set for a team's node that its export does not change. Then nothing is written.
	staysAsItIs bool
}

// keyedNodeFields are the fields whose entries are merged one by one.
var keyedNodeFields = []string{"labels", "ranges", "resources", "sets"}

// isWrittenNull tells null and ~ from a key with nothing after it, such as one whose entries are commented out.
func isWrittenNull(node *yaml.Node) bool { return isNull(node) && node.Value != "" }

func readNode(given fields) (*nodeObject, error) {
	n := &nodeObject{named: map[string][]string{}}
	for name, value := range given {
		isKeyed := slices.Contains(keyedNodeFields, name)
		switch {
		case isKeyed && value.Kind == yaml.MappingNode:
			entries, err := fieldsOf(value, name)
			if err != nil {
				return nil, err
			}
			given[name], n.named[name] = withoutNulls(entries)
		case !isNull(value) || isWrittenNull(value):
			n.named[name] = nil
		}
	}
	for _, key := range n.named["resources"] {
		if key != "cpu" && key != "memory" {
			return nil, api.Invalidf("resources."+key, "is not a field here; there are: cpu, memory")
		}
	}
	err := new(decoder).decodeStruct(given, reflect.ValueOf(n).Elem(), "")
	n.shownTeam = n.Team
	delete(n.named, "team")
	return n, err
}

// withoutNulls returns an object of the entries that have a value, and the keys of the others, which is not nil.
func withoutNulls(entries fields) (object *yaml.Node, removed []string) {
	object, removed = &yaml.Node{Kind: yaml.MappingNode}, []string{}
	for key, value := range entries {
		if isWrittenNull(value) {
			removed = append(removed, key)
		} else {
			object.Content = append(object.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
		}
	}
	return object, removed
}

func (n *nodeObject) name() string { return n.Name }

func (n *nodeObject) ranges() (uses []rangeUse) {
	for _, name := range slices.Sorted(maps.Keys(n.Ranges)) {
		uses = append(uses, rangeUse{"ranges." + name, name})
	}
	return uses
}

// patch returns the named fields of the normalized node. One that has no value there is null, which resets it.
func (n *nodeObject) patch() (json.RawMessage, error) {
	values, patch := fieldsIn(n), map[string]json.RawMessage{}
	for name, removed := range n.named {
		patch[name] = values[name]
		if removed == nil {
			continue
		}
		entries := map[string]json.RawMessage{}
		for _, key := range removed {
			if name != "labels" {
				key = strings.ToLower(key)
			}
			entries[key] = nil
		}
		var err error
		if values[name] != nil {
			err = json.Unmarshal(values[name], &entries)
		}
		if err == nil {
			patch[name], err = json.Marshal(entries)
		}
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(patch)
}

func (n *nodeObject) put(ctx context.Context, c *client.Client) error {
	if n.staysAsItIs {
		return nil
	}
	patch, err := n.patch()
	if err == nil {
		n.Node, err = c.PatchNode(ctx, n.Name, patch)
	}
	return err
}

func (n *nodeObject) plan(ctx context.Context, p *planner) (Change, error) {
	present, err := p.Node(ctx, n.Name)
	change := Change{Action: Create}
	if err == nil {
		change, err = n.changeTo(present)
	}
	if err != nil && !errors.Is(err, api.ErrNotFound) {
		return Change{}, err
	}
	switch {
	case n.shownTeam == "":
	case change.Action == Leave:
		n.Node, n.staysAsItIs = present, true
	default:
		change.Note = fmt.Sprintf("node/%s is kept for the team %s only if a token of that team applies it.", n.Name, n.shownTeam)
	}
	return change, nil
}

func (n *nodeObject) changeTo(present api.Node) (Change, error) {
	merged, err := n.mergedInto(present)
	if err != nil {
		return Change{}, err
	}
	if err := merged.Normalize(); err != nil {
		return refused(err), nil
	}
	return compare(&nodeObject{Node: present}, &nodeObject{Node: merged}, nil)
}

func (n *nodeObject) mergedInto(present api.Node) (merged api.Node, _ error) {
	patch, err := n.patch()
	if err != nil {
		return merged, err
	}
	document, err := json.Marshal(present)
	if err != nil {
		return merged, err
	}
	if document, err = jsonpatch.MergePatch(document, patch); err != nil {
		return merged, err
	}
	return merged, json.Unmarshal(document, &merged)
}
