package manifest

import (
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/portd/portd/api"
)

// A decoder reads one document.
type decoder struct {
	// foreign is set for a document of Agones or Kubernetes, in which "" is an absent duration or time,
	// and a key whose value is null is absent, even an unknown one or one of a map.
	foreign bool
	// unused has the paths of the [unused] fields that were given.
	unused []string
}

// unused is the type of a foreign field that portd has no use for. Giving it causes a warning.
type unused struct{}

// ignored is the type of a foreign field that its own server fills in. It is dropped without a warning.
type ignored struct{}

// partial is embedded in a foreign struct that lists only the fields which portd reads. Any other is [unused].
type partial struct{}

func (partial) isPartial() {}

// refusals has the errors for Agones's fields that cannot safely be dropped, by the end of their paths.
var refusals = map[string]string{
	"webhook.service": "cannot be used, as portd resolves no Kubernetes service; give the hook's address as url instead",
	".wasm":           "is a policy that portd does not have; serve the same logic as a Webhook",
}

// portLists are the fields of a range and a node that the API takes as text with commas. A list will do for them.
var portLists = []string{"ports", "reserved"}

// decode sets a value of the API's types, whose fields go by their JSON names.
// The type says how to read a scalar, so that the label 1.10 and the port list
// 7000 stay the text that was written. A null is an absent value.
func (d *decoder) decode(node *yaml.Node, into reflect.Value, path string) error {
	node = resolve(node)
	if isNull(node) {
		return nil
	}
	switch into.Addr().Interface().(type) {
	case *unused:
		d.leaveOut(node, path)
		return nil
	case *ignored:
		return nil
	case encoding.TextUnmarshaler, *api.BufferSize, *api.TargetPort:
		if d.foreign && node.Kind == yaml.ScalarNode && node.Value == "" {
			return nil
		}
		return decodeScalar(node, into, path)
	}
	if into.Kind() == reflect.String && node.Kind == yaml.SequenceNode && slices.Contains(portLists, path) {
		var spans []string
		err := d.decodeList(node, reflect.ValueOf(&spans).Elem(), path)
		into.SetString(strings.Join(spans, ","))
		return err
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return d.decode(node, into.Elem(), path)
	case reflect.Slice:
		return d.decodeList(node, into, path)
	case reflect.Map:
		return d.decodeMap(node, into, path)
	case reflect.Struct:
		given, err := fieldsOf(node, path)
		if err != nil {
			return err
		}
		return d.decodeStruct(given, into, path+".")
	default:
		return decodeScalar(node, into, path)
	}
}

// leaveOut notes an unused field, unless it is empty.
func (d *decoder) leaveOut(node *yaml.Node, path string) {
	if !isNull(node) && (node.Value != "" || len(node.Content) > 0) {
		d.unused = append(d.unused, path)
	}
}

func (d *decoder) decodeStruct(given fields, into reflect.Value, prefix string) error {
	known := fieldsOfStruct(into.Type())
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if d.foreign && isNull(given[name]) {
			continue
		}
		index, ok := known[name]
		if !ok && into.Type().Implements(reflect.TypeFor[interface{ isPartial() }]()) {
			d.leaveOut(given[name], prefix+name)
			continue
		}
		if !ok {
			for end, refusal := range refusals {
				if strings.HasSuffix(prefix+name, end) {
					return api.Invalidf(prefix+name, "%s", refusal)
				}
			}
			return api.Invalidf(prefix+legible(name), "is not a field here; there are: %s", strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		node, field := given[name], into.FieldByIndex(index)
		if err := d.decode(node, field, prefix+name); err != nil {
			return err
		}
		// Refuse an explicit zero here, as Normalize would take it for the default, 1.
		if into.Type() == reflect.TypeFor[api.Port]() && (name == "count" || name == "align") && field.IsZero() && !isNull(node) {
			return api.Invalidf(prefix+name, "must be from 1 to %d", api.MaxPort)
		}
	}
	return nil
}

func (d *decoder) decodeMap(node *yaml.Node, into reflect.Value, path string) error {
	entries, err := fieldsOf(node, path)
	if err != nil {
		return err
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		entry, value := entries[key], reflect.New(into.Type().Elem()).Elem()
		if d.foreign && isNull(entry) {
			continue
		}
		if err := d.decodeElement(entry, value, path+"."+key); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(key), value)
	}
	return nil
}

func (d *decoder) decodeList(node *yaml.Node, into reflect.Value, path string) error {
	limit := maxEntries
	if into.Type() == reflect.TypeFor[[]string]() {
		limit = api.MaxValues
	}
	if node.Kind != yaml.SequenceNode || len(node.Content) > limit {
		return api.Invalidf(path, "must be a list, of at most %d entries%s", limit, andIs(node))
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, element := range node.Content {
		if err := d.decodeElement(element, into.Index(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

// decodeElement rejects a null element, which would otherwise decode as a zero value.
func (d *decoder) decodeElement(node *yaml.Node, into reflect.Value, path string) error {
	if isNull(node) {
		return api.Invalidf(path, "has no value")
	}
	return d.decode(node, into, path)
}
