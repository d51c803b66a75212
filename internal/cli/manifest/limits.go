package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Limits on one file. They hold with its aliases expanded, too.
const (
	MaxBytes  = 16 << 20
	MaxValues = 2_000_000
	MaxDepth  = 64
)

const (
	// maxEntries is more than any object or list of the API holds, but for lists of text.
	maxEntries = 1024
	// maxKeyBytes is longer than any key of the API. A key is copied into the path of each value below it.
	maxKeyBytes = 1024

	// valuesPerComment is how many values take the parser as much memory as one comment.
	valuesPerComment = 4
	// manyElements is more commas than fit in a service's annotations. Fewer are quick to parse.
	manyElements = 300_000

	// maxProblems is how many invalid documents are named before the rest are passed over.
	maxProblems = 20
	// maxMessageBytes bounds what is said of one document, as a message may quote it.
	maxMessageBytes = 1024
)

// lineEnds are those of YAML.
var lineEnds = []string{"\n", "\r", "\u0085", "\u2028", "\u2029"}

// checkSize refuses a text that would take seconds or gigabytes to parse, judging by its
// punctuation. From a text that passes, the parser makes at most about twice MaxValues.
func checkSize(text []byte) error {
	// The parser would take some of these for UTF-16, whose punctuation is not counted here.
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("is not UTF-8 text at line %d; save it as UTF-8", firstLineNotText(text))
	}
	count := func(marks ...string) (sum int) {
		for _, mark := range marks {
			sum += bytes.Count(text, []byte(mark))
		}
		return sum
	}
	// These characters have a meaning only before a blank or the end of a line.
	countIndicator := func(indicator string) int {
		sum := count(indicator+" ", indicator+"\t")
		for _, end := range lineEnds {
			sum += count(indicator + end)
		}
		return sum
	}
	lines := count(lineEnds...) - count("\r\n")
	entries := countIndicator(":") + count("?")
	elements := countIndicator("-") + count(",", "[", "{")
	// An entry is two values, a key and what it has.
	values := max(lines, 2*entries, elements+entries+count(`":`, "':")) + valuesPerComment*count("#")
	switch {
	case values > MaxValues:
		return fmt.Errorf("is over the limit of %d values, going by its lines and punctuation; split it", MaxValues)
	// Each document has a key, and so has each list within one.
	case elements > manyElements && elements/maxEntries > count(":"):
		return fmt.Errorf("has about %d values and hardly a key; a document must be an object of KEY: VALUE", elements)
	// The parser copies a prefix into each value that uses it, and compares each directive with all others.
	case bytes.HasPrefix(text, []byte("%TAG")) || slices.ContainsFunc(lineEnds, func(end string) bool { return count(end+"%TAG") > 0 }):
		return errors.New("has a %TAG directive, which portd has no use for; take it out")
	default:
		return nil
	}
}

func firstLineNotText(text []byte) (number int) {
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			break
		}
	}
	return number
}

// expansion measures a file with its aliases expanded.
type expansion struct{ values, bytes int }

// add refuses a document that would never finish decoding. A policy may hold
// policies, so an alias can lead back to itself, or multiply at each level.
func (e *expansion) add(node *yaml.Node, depth int) error {
	node = resolve(node)
	e.values++
	e.bytes += len(node.Value)
	switch {
	case depth > MaxDepth:
		return fmt.Errorf("the document is nested too deeply, past %d levels, or has an alias within its own anchor", MaxDepth)
	case e.values > MaxValues:
		return fmt.Errorf("the file is over the limit of %d values, with its aliases expanded", MaxValues)
	case e.bytes > MaxBytes:
		return fmt.Errorf("the file is over the limit of %d MiB, with its aliases expanded", MaxBytes>>20)
	}
	for _, child := range node.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// problems collects an error for each invalid document, up to maxProblems.
type problems []error

// add takes a nil error as none.
func (p *problems) add(err error) {
	if err != nil {
		*p = append(*p, err)
	}
}

// full reports whether the caller should look no further.
func (p *problems) full() bool { return len(*p) >= maxProblems }

func (p *problems) err() error {
	if p.full() {
		return fmt.Errorf("%w\nOnly the first %d mistakes are shown", errors.Join(*p...), maxProblems)
	}
	return errors.Join(*p...)
}

// shorten cuts the middle out of a long message, which leaves the field and the advice.
func shorten(message string) string {
	if len(message) <= maxMessageBytes {
		return message
	}
	const half = maxMessageBytes / 2
	return strings.ToValidUTF8(message[:half]+"..."+message[len(message)-half:], "")
}
