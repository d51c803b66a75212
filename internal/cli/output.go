package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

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

// show prints value as JSON or YAML, or else has text write it, with tabs between columns.
func show[T any](o output, value T, text func(io.Writer)) error {
	if isYAML(o.command) {
		return printYAML(o.command.OutOrStdout(), value)
	}
	if o.json {
		return printJSON(o, value)
	}
	// A tabwriter writes cell by cell, so other processes on the same output could break into its lines.
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	text(table)
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(o.command.OutOrStdout(), aligned.String())
	return err
}

// jsonLines is the annotation of a command whose JSON is one value a line.
const jsonLines = "jsonLines"

func printJSON[T any](o output, value T) error {
	if o.watches() || o.command.Annotations[jsonLines] != "" {
		return printJSONLines(o, value)
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(o.command.OutOrStdout(), printableJSON(encoded.String()))
	return err
}

// printableJSON escapes the characters that JSON allows in a string, but that would control a terminal.
func printableJSON(encoded string) string {
	var shown strings.Builder
	for _, r := range encoded {
		if r == '\n' || unicode.IsGraphic(r) {
			shown.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&shown, `\u%04x`, unit)
		}
	}
	return shown.String()
}

// say prints a step of a command that takes a while, unless the output is JSON.
func (o output) say(sentence string) {
	if !o.json {
		row(o.command.OutOrStdout(), sentence)
	}
}

// counted returns a number with its noun, such as "1 server" or "2 servers".
func counted(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// showLine prints value as JSON, or else one sentence.
func showLine[T any](o output, value T, sentence string) error {
	return show(o, value, func(w io.Writer) { row(w, sentence) })
}

// row writes one line of a table.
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
