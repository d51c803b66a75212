package manifest

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/portd/portd/api"
)

// maxEntries is more than any object or list of the API holds. It bounds the
// YAML library's search for repeated keys, which is quadratic.
const maxEntries = 1024

// decode sets a value of the API's types, whose fields go by their JSON names.
// The type says how to read a scalar, so that the label 1.10 and the port list
// 7000 stay the text that was written. A null is an absent value.
func decode(node *yaml.Node, into reflect.Value, path string) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if isNull(node) {
		return nil
	}
	switch into.Addr().Interface().(type) {
	case encoding.TextUnmarshaler, *api.BufferSize:
		return decodeScalar(node, into, path)
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return decode(node, into.Elem(), path)
	case reflect.Slice:
		return decodeList(node, into, path)
	case reflect.Map:
		return decodeMap(node, into, path)
	case reflect.Struct:
		fields, err := fieldsOf(node, path)
		if err != nil {
			return err
		}
		return decodeStruct(fields, into, path+".")
	default:
		return decodeScalar(node, into, path)
	}
}

// fieldsOf returns the entries of an object, with those that "<<" merges in.
func fieldsOf(node *yaml.Node, path string) (fields map[string]yaml.Node, _ error) {
	if node.Kind != yaml.MappingNode {
		return nil, api.Invalidf(path, "must be an object of KEY: VALUE")
	}
	if len(node.Content) > 2*maxEntries {
		return nil, api.Invalidf(path, "has more than %d entries", maxEntries)
	}
	err := node.Decode(&fields)
	if problems, ok := errors.AsType[*yaml.TypeError](err); ok {
		err = errors.New(problems.Errors[0])
	}
	if err != nil {
		return nil, api.Invalidf(path, "is not valid: %v", err)
	}
	return fields, nil
}

func decodeStruct(fields map[string]yaml.Node, into reflect.Value, prefix string) error {
	known := map[string][]int{}
	for _, field := range reflect.VisibleFields(into.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			known[name] = field.Index
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		index, ok := known[name]
		if !ok {
			return api.Invalidf(prefix+name, "is not a field here; there are: %s", strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		node, field := fields[name], into.FieldByIndex(index)
		if err := decode(&node, field, prefix+name); err != nil {
			return err
		}
		// Further on, these zeros would pass for the default, 1.
		if into.Type() == reflect.TypeFor[api.Port]() && (name == "count" || name == "align") && field.IsZero() && !isNull(&node) {
			return api.Invalidf(prefix+name, "must be from 1 to %d", api.MaxPort)
		}
	}
	return nil
}

func decodeMap(node *yaml.Node, into reflect.Value, path string) error {
	entries, err := fieldsOf(node, path)
	if err != nil {
		return err
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		entry, value := entries[key], reflect.New(into.Type().Elem()).Elem()
		if err := decodeElement(&entry, value, path+"."+key); err != nil {
			return err
		}
		into.SetMapIndex(reflect.ValueOf(key), value)
	}
	return nil
}

func decodeList(node *yaml.Node, into reflect.Value, path string) error {
	if node.Kind != yaml.SequenceNode || len(node.Content) > maxEntries {
		return api.Invalidf(path, "must be a list, of at most %d entries", maxEntries)
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, element := range node.Content {
		if err := decodeElement(element, into.Index(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

// decodeElement keeps a null from passing for a zero value.
func decodeElement(node *yaml.Node, into reflect.Value, path string) error {
	if isNull(node) {
		return api.Invalidf(path, "has no value")
	}
	return decode(node, into, path)
}

func decodeScalar(node *yaml.Node, into reflect.Value, path string) error {
	if node.Kind != yaml.ScalarNode {
		return api.Invalidf(path, "must be a single value, not a list or an object")
	}
	if text, ok := into.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if err := text.UnmarshalText([]byte(node.Value)); err != nil {
			return api.Invalidf(path, "is not valid: %v", err)
		}
		return nil
	}
	if size, ok := into.Addr().Interface().(*api.BufferSize); ok {
		digits, percent := strings.CutSuffix(node.Value, "%")
		value, err := strconv.ParseInt(digits, 10, 64)
		if err != nil {
			return api.Invalidf(path, "must be a whole number or a percentage such as 20%%, and is %.64q", node.Value)
		}
		*size = api.BufferSize{Value: value, Percent: percent}
		return nil
	}
	switch into.Kind() {
	case reflect.String:
		into.SetString(node.Value)
	case reflect.Bool:
		if node.Decode(into.Addr().Interface()) != nil {
			return api.Invalidf(path, "must be true or false, and is %.64q", node.Value)
		}
	default:
		// YAML would read 010 as 8, and cut 1.5 to 1.
		number, err := strconv.Atoi(node.Value)
		if err != nil || into.CanUint() && number < 0 {
			return api.Invalidf(path, "must be a whole number, and is %.64q", node.Value)
		}
		into.Set(reflect.ValueOf(number).Convert(into.Type()))
	}
	return nil
}
