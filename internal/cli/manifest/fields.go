package manifest

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/portd/portd/api"
)

// fields are the entries of an object, by key.
type fields map[string]*yaml.Node

// fieldsOf returns the entries of an object, with those that "<<" merges in. The YAML library
// could do that, but it reports each pair of equal keys, which is quadratic.
func fieldsOf(node *yaml.Node, path string) (fields, error) {
	node = resolve(node)
	if node.Kind != yaml.MappingNode {
		return nil, api.Invalidf(path, "must be an object of KEY: VALUE%s", andIs(node))
	}
	all := fields{}
	return all, all.merge(node, path)
}

// andIs quotes a scalar that stands where it should not. A no-break space after a colon makes one of an entry.
func andIs(node *yaml.Node) string {
	if node.Kind != yaml.ScalarNode {
		return ""
	}
	return fmt.Sprintf(", and is %.64q", node.Value)
}

// legible quotes a key that has characters which cannot be seen.
func legible(key string) string {
	if quoted := strconv.Quote(key); quoted != `"`+key+`"` {
		return quoted
	}
	return key
}

// merge adds the entries of an object whose keys are new. Its own come before
// those of its "<<", and of those the earlier before the later.
func (f fields) merge(object *yaml.Node, path string) error {
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i < len(object.Content); i += 2 {
		key, value := resolve(object.Content[i]), resolve(object.Content[i+1])
		line := object.Content[i].Line
		first, repeated := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			return api.Invalidf(path, "has a list or an object as a key, at line %d", line)
		case len(key.Value) > maxKeyBytes:
			return api.Invalidf(path, "has a key of more than %d bytes, at line %d", maxKeyBytes, line)
		case repeated:
			return api.Invalidf(path, "repeats the key %.64q of line %d, at line %d", key.Value, first, line)
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = value.Content
		case key.Tag == "!!merge":
			merged = []*yaml.Node{value}
		case f[key.Value] == nil:
			f[key.Value] = value
		}
		lines[key.Value] = line
		if len(f) > maxEntries {
			return api.Invalidf(path, "has more than %d entries", maxEntries)
		}
	}
	for _, other := range merged {
		if resolve(other).Kind != yaml.MappingNode {
			return api.Invalidf(path, "can merge only objects with <<, at line %d", other.Line)
		}
		if err := f.merge(resolve(other), path); err != nil {
			return err
		}
	}
	return nil
}

// structFields caches [fieldsOfStruct], which takes longer than to decode a small object.
var structFields sync.Map

// fieldsOfStruct returns the index of each field of a struct, by its JSON name.
func fieldsOfStruct(of reflect.Type) map[string][]int {
	if cached, ok := structFields.Load(of); ok {
		return cached.(map[string][]int)
	}
	known := map[string][]int{}
	for _, field := range reflect.VisibleFields(of) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			known[name] = field.Index
		}
	}
	structFields.Store(of, known)
	return known
}
