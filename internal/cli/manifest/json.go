package manifest

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	// onlyJSON matches a text made of JSON's tokens. A backslash in it is always an escape within a string.
	onlyJSON = regexp.MustCompile(`^\s*[\[{](?:[\s\[\]{},:\d.eE+-]|true|false|null|"(?:[^"\\\n]|\\.)*")*$`)
	// An escaped backslash gets another spelling, so that what follows it cannot pass for an escape.
	yamlSpellings = strings.NewReplacer(`\\`, `\x5c`, `\/`, "/", "\t", " ", "\u0085", `\N`, "\u2028", `\L`, "\u2029", `\P`)
	surrogatePair = regexp.MustCompile(`\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)
	nextDocument  = regexp.MustCompile(`([}\]]\s*\n) *([{\[])`)
)

// normalizeJSON rewrites the JSON of common tools that the YAML library would refuse or
// misread: the \/ of PHP, the surrogate pairs of Python, jq's objects with no list round them,
// leading tabs, and Unicode's line ends. Lines keep their numbers. A text that is not JSON
// stays as it is.
func normalizeJSON(text []byte) []byte {
	if !onlyJSON.Match(text) {
		return text
	}
	text = []byte(yamlSpellings.Replace(string(text)))
	text = surrogatePair.ReplaceAllFunc(text, func(pair []byte) []byte {
		high, _ := strconv.ParseInt(string(pair[2:6]), 16, 32) // the pattern admits only hex digits
		low, _ := strconv.ParseInt(string(pair[8:]), 16, 32)
		return utf8.AppendRune(nil, utf16.DecodeRune(rune(high), rune(low)))
	})
	return nextDocument.ReplaceAll(text, []byte("$1--- $2"))
}
