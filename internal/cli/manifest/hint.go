package manifest

import (
	"bytes"
	"fmt"
	"strings"
)

// hint returns the likely cause of a syntax error, as a clause to add to its message, or "". It
// recognizes the results of pasting from a web page or another language, which the parser's
// messages do not explain.
func hint(text []byte, syntax error) string {
	// The parser names no line if it is the first.
	failed := 1
	_, _ = fmt.Sscanf(syntax.Error(), "yaml: line %d:", &failed)
	badStart := strings.Contains(syntax.Error(), "cannot start any token") || strings.Contains(syntax.Error(), "tab character")

	// The parser may notice a mistake two lines late, or name the line before it.
	number := 0
	for line := range bytes.Lines(text) {
		number++
		content := bytes.TrimLeft(line, " ")
		switch {
		case number < failed-2:
		case number > failed+1:
			return ""
		case bytes.HasPrefix(content, []byte("```")):
			return fmt.Sprintf("; line %d is a Markdown fence, so take it out", number)
		case bytes.HasPrefix(content, []byte("//")):
			return fmt.Sprintf("; line %d starts with //, but a comment starts with #", number)
		case bytes.HasPrefix(content, []byte("\t")) && badStart:
			return fmt.Sprintf("; line %d is indented with a tab, so use spaces", number)
		case bytes.HasPrefix(content, []byte("\u00a0")) || bytes.Contains(content, []byte(":\u00a0")):
			return fmt.Sprintf("; line %d has a no-break space, so type a plain one", number)
		}
	}
	return ""
}
