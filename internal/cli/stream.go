package cli

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// streamTable prints a table whose rows come in batches. Columns are only ever added or
// widened, and it then prints the headings again.
type streamTable struct {
	out      io.Writer
	headings []string
	widths   map[string]int
}

// streamRow is one row, and any lines that go below it.
type streamRow struct {
	cells []string
	below []string
}

// cellsOf returns the headings and the rows of the table that text writes with [row].
func cellsOf(text func(io.Writer)) (headings []string, rows []streamRow) {
	var table strings.Builder
	text(&table)
	for line := range strings.Lines(table.String()) {
		rows = append(rows, streamRow{cells: strings.Split(strings.TrimSuffix(line, "\n"), "\t")})
	}
	return rows[0].cells, rows[1:]
}

// print takes cells that are printable already.
func (t *streamTable) print(headings []string, rows []streamRow) error {
	needsHeadings := t.addColumns(headings)
	for _, r := range rows {
		// The last column is not padded.
		for i, cell := range r.cells[:len(r.cells)-1] {
			if width := utf8.RuneCountInString(cell); width > t.widths[headings[i]] {
				t.widths[headings[i]], needsHeadings = width, true
			}
		}
	}
	var text strings.Builder
	if needsHeadings {
		t.writeRow(&text, t.headings, t.headings)
	}
	for _, r := range rows {
		t.writeRow(&text, headings, r.cells)
		for _, line := range r.below {
			text.WriteString(printable(line) + "\n")
		}
	}
	_, err := io.WriteString(t.out, text.String())
	return err
}

// addColumns puts each new column after the one that it follows in headings, and reports whether there was any.
func (t *streamTable) addColumns(headings []string) (added bool) {
	place := 0
	for _, heading := range headings {
		if !slices.Contains(t.headings, heading) {
			t.headings, added = slices.Insert(t.headings, place, heading), true
			t.widths[heading] = max(t.widths[heading], len(heading))
		}
		place = slices.Index(t.headings, heading) + 1
	}
	return added
}

func (t *streamTable) writeRow(text *strings.Builder, headings, cells []string) {
	const gap = 3
	for i, heading := range t.headings {
		cell := absent
		if place := slices.Index(headings, heading); place >= 0 {
			cell = cmp.Or(cells[place], absent)
		}
		text.WriteString(cell)
		if i < len(t.headings)-1 {
			text.WriteString(strings.Repeat(" ", t.widths[heading]-utf8.RuneCountInString(cell)+gap))
		}
	}
	text.WriteByte('\n')
}

// printJSONLines prints each item on a line of its own.
func printJSONLines[T any](o output, items ...T) error {
	var text strings.Builder
	for _, item := range items {
		line, err := compactJSON(item)
		if err != nil {
			return err
		}
		text.WriteString(printableJSON(line))
	}
	_, err := io.WriteString(o.command.OutOrStdout(), text.String())
	return err
}
