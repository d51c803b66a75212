package cli

import (
	"encoding/json"
	"io"
	"maps"
	"reflect"
	"slices"

	"github.com/portd/portd/api"
)

// listChange is one line of get --watch.
type listChange[T any] struct {
	Action listAction `json:"action"`
	Kind   api.Kind   `json:"kind"`
	Object T          `json:"object"`
}

// listAction says what became of an item of a list.
type listAction string

const (
	// listed is for the items that the list had at the start.
	listed  listAction = "listed"
	added   listAction = "added"
	changed listAction = "changed"
	// removed is for an item that has gone, or no longer matches the filters.
	removed listAction = "removed"
)

// listView is a list as a watch has printed it.
type listView[T any] struct {
	output
	of         watchable[T]
	items      map[string]T
	hasStarted bool
	pending    []listChange[T]
	table      streamTable
}

func newListView[T any](out output, of watchable[T]) *listView[T] {
	table := streamTable{out: out.command.OutOrStdout(), widths: map[string]int{"CHANGE": len(removed)}}
	return &listView[T]{output: out, of: of, items: map[string]T{}, table: table}
}

// replace prints how a whole list differs from the view.
func (v *listView[T]) replace(items []T) error {
	gone := maps.Clone(v.items)
	for _, item := range items {
		delete(gone, v.of.key(item))
	}
	for _, key := range slices.Sorted(maps.Keys(gone)) {
		v.remove(gone[key])
	}
	for _, item := range items {
		v.put(item)
	}
	return v.flush()
}

// apply prints what events of the list's kind do to the view.
func (v *listView[T]) apply(events []api.ChangeEvent) error {
	for _, e := range events {
		item, ok := any(e.Object).(*T)
		switch {
		case !ok:
		case e.Action == api.ActionEnded || e.Action == api.ActionRemoved || !v.of.matches(*item):
			v.remove(*item)
		default:
			v.put(*item)
		}
	}
	return v.flush()
}

func (v *listView[T]) put(item T) {
	key := v.of.key(item)
	before, isKnown := v.items[key]
	v.items[key] = item
	switch {
	case !v.hasStarted:
		v.note(listed, item)
	case !isKnown:
		v.note(added, item)
	case !isSameItem(before, item):
		v.note(changed, item)
	}
}

func (v *listView[T]) remove(item T) {
	key := v.of.key(item)
	if _, isKnown := v.items[key]; isKnown {
		delete(v.items, key)
		v.note(removed, item)
	}
}

func (v *listView[T]) note(action listAction, item T) {
	v.pending = append(v.pending, listChange[T]{action, v.of.kind, item})
}

func (v *listView[T]) flush() error {
	changes := v.pending
	v.pending, v.hasStarted = nil, true
	switch {
	case v.json:
		return printJSONLines(v.output, changes...)
	case isYAML(v.command):
		for _, change := range changes {
			if err := printYAML(v.command.OutOrStdout(), change); err != nil {
				return err
			}
		}
		return nil
	}
	items := make([]T, len(changes))
	for i, change := range changes {
		items[i] = change.Object
	}
	headings, rows := cellsOf(func(w io.Writer) { v.of.print(w, items) })
	for i, change := range changes {
		rows[i].cells = slices.Insert(rows[i].cells, 0, string(change.Action))
	}
	return v.table.print(slices.Insert(headings, 0, "CHANGE"), rows)
}

// isSameItem passes over what differs though nothing has happened to the item itself.
func isSameItem[T any](a, b T) bool {
	lasting := func(item T) map[string]json.RawMessage {
		fields := fieldsOf(item)
		delete(fields, "version")
		delete(fields, "expiresIn")
		return fields
	}
	return reflect.DeepEqual(a, b) || reflect.DeepEqual(lasting(a), lasting(b))
}

func versionOf[T any](object T) (version string) {
	_ = json.Unmarshal(fieldsOf(object)["version"], &version) // without one, a watch does not wait
	return version
}

func fieldsOf[T any](object T) (fields map[string]json.RawMessage) {
	encoded, _ := json.Marshal(object) // it was decoded from a JSON object
	_ = json.Unmarshal(encoded, &fields)
	return fields
}
