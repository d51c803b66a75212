package cli

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/portd/portd/api"
)

// exported is an object as portd apply takes it back: its kind, and then its own fields.
type exported[T any] struct {
	kind   string
	object T
}

// MarshalJSON implements [json.Marshaler].
func (e exported[T]) MarshalJSON() ([]byte, error) {
	encoded, err := compactJSON(e.object)
	return fmt.Appendf(nil, `{"kind":%q,%s`, e.kind, strings.TrimPrefix(encoded, "{")), err
}

func (k kind[T]) export(object T) exported[T] {
	return exported[T]{strings.ToUpper(k.singular[:1]) + k.singular[1:], object}
}

func (k kind[T]) exportList(list api.List[T]) api.List[exported[T]] {
	items := make([]exported[T], len(list.Items))
	for i, object := range list.Items {
		items[i] = k.export(object)
	}
	return api.List[exported[T]]{Items: items, Version: list.Version}
}

// compactJSON returns a value as one line, with its line end.
func compactJSON[T any](value T) (string, error) {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return encoded.String(), err
}
