package manifest

import (
	"bytes"
	"fmt"
	"strings"
)

// The parser may notice a mistake two lines late, or name the line before it.
const linesBefore, linesAfter = 2, 1

// excerpt returns the lines round a syntax error, to add to its message. They are quoted, so that
// tabs and odd spaces can be seen. It returns "" if the error has no line.
func excerpt(text []byte, syntax error) string {
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	failed := 1
	if _, err := fmt.Sscanf(syntax.Error(), "yaml: line %d:", &failed); err != nil {
		// The parser names no line if it is the first, nor for some mistakes on any line.
		first, _, _ := bytes.Cut(text, []byte("\n"))
		if _, err := parse(first); err == nil {
			return ""
		}
	}
	var shown strings.Builder
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if number > failed+linesAfter {
			break
		}
		if number >= failed-linesBefore {
			fmt.Fprintf(&shown, "\n  line %d: %.120q", number, bytes.TrimSuffix(line, []byte("\n")))
		}
	}
	return shown.String()
}
