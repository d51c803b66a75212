package cli

import (
	"cmp"
	"io"
	"slices"
)

// column is one column of a table of T.
type column[T any] struct {
	heading string
	cell    func(T) string
	// optional leaves the column out if all its cells are empty, so that features which are not in use take no room.
	optional bool
}

func always[T any](heading string, cell func(T) string) column[T] {
	return column[T]{heading: heading, cell: cell}
}

func ifAny[T any](heading string, cell func(T) string) column[T] {
	return column[T]{heading: heading, cell: cell, optional: true}
}

func printTable[T any](w io.Writer, items []T, columns ...column[T]) {
	columns = slices.DeleteFunc(columns, func(c column[T]) bool {
		return c.optional && !slices.ContainsFunc(items, func(item T) bool { return cmp.Or(c.cell(item), absent) != absent })
	})
	cells := make([]string, len(columns))
	for i, c := range columns {
		cells[i] = c.heading
	}
	row(w, cells...)
	for _, item := range items {
		for i, c := range columns {
			cells[i] = cmp.Or(c.cell(item), absent)
		}
		row(w, cells...)
	}
}
