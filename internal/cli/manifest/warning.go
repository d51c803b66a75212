package manifest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// outline is enough of a foreign document to tell whether to skip it.
type outline struct {
	partial
	Metadata struct {
		partial
		Name   string `json:"name"`
		Owners []struct {
			partial
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		partial
		Type string `json:"type"`
	} `json:"spec"`
}

// ownerKinds has the kinds that make each kind of object. The owner's set makes the same servers.
var ownerKinds = map[string][]string{"GameServerSet": {"Fleet"}, "GameServer": {"Fleet", "GameServerSet"}}

// describeSkipped says what a document is and why nothing becomes of it, or returns "".
func (k *foreignKind) describeSkipped(written fields) string {
	var o outline
	if (&decoder{foreign: true}).decodeStruct(written, reflect.ValueOf(&o).Elem(), "") != nil {
		return "" // to read all of it will name the mistake
	}
	if k.name == "Service" && strings.EqualFold(o.Spec.Type, "ExternalName") {
		return fmt.Sprintf("the whole Service %.256s, as an ExternalName is only a name in DNS", o.Metadata.Name)
	}
	for _, owner := range o.Metadata.Owners {
		if slices.Contains(ownerKinds[k.name], owner.Kind) {
			return fmt.Sprintf("the whole %s %.256s, as the %s %.256s owns it", k.name, o.Metadata.Name, owner.Kind, owner.Name)
		}
	}
	return ""
}

// Warning names all that was read and has no use in portd, or works differently there, or is "".
func (m *Manifest) Warning() string {
	var lines, notes []string
	for _, d := range m.documents {
		if len(d.unused) > 0 {
			lines = append(lines, fmt.Sprintf("  %s: %s", d.ref(), strings.Join(d.unused, ", ")))
		}
		notes = append(notes, d.notes()...)
	}
	for _, skipped := range m.skipped {
		lines = append(lines, "  "+skipped)
	}
	if len(lines) > 0 {
		lines = slices.Insert(lines, 0, leftOutHeading)
	}
	slices.Sort(notes)
	return strings.Join(append(lines, slices.Compact(notes)...), "\n")
}

const leftOutHeading = "portd has no use for these parts, and leaves them out:"

// notes say what the user must do or expect, now that portd runs the object.
func (d document) notes() (notes []string) {
	switch object := d.object.(type) {
	case *setObject:
		pod := d.pathOf("template.template")
		if slices.ContainsFunc(d.unused, func(path string) bool { return strings.HasPrefix(path, pod) }) {
			notes = append(notes, "portd runs no pods: start the servers of a set with portd agent, whose command can use {image} and {build}.")
		}
		if object.isLoneServer {
			notes = append(notes, d.ref()+" is a set of one server: unlike a GameServer, that is replaced when it ends.")
		}
	case *serviceObject:
		if slices.Contains(d.unused, selectorPath) {
			notes = append(notes, selectorNote(&object.Service))
		}
	}
	return notes
}
