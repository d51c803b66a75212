package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
)

// output prints either text for people or the API's JSON.
type output struct {
	json    bool
	command *cobra.Command
}

func (o *output) addFlag(command *cobra.Command) {
	o.command = command
	command.Flags().BoolVar(&o.json, "json", false, "print JSON")
}

// show prints value as JSON, or else has text write it, with tabs between columns.
func show[T any](o output, value T, text func(io.Writer)) error {
	if o.json {
		return printJSON(o, value)
	}
	table := tabwriter.NewWriter(o.command.OutOrStdout(), 0, 0, 3, ' ', 0)
	text(table)
	return table.Flush()
}

func printJSON[T any](o output, value T) error {
	encoder := json.NewEncoder(o.command.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// showLine prints value as JSON, or else one sentence.
func showLine[T any](o output, value T, sentence string) error {
	return show(o, value, func(w io.Writer) { row(w, sentence) })
}

// row writes one line of a table. A failure to write shows when it is flushed.
func row(table io.Writer, cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = printable(cell)
	}
	_, _ = fmt.Fprintln(table, strings.Join(shown, "\t"))
}

// printable escapes characters that would control a terminal or break a table, as Go does: \x1b.
func printable(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}

// printableLines is printable for a message, which may have lines and indents.
func printableLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "  "), "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}
