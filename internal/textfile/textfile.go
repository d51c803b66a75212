// Package textfile reads text as editors and shells save it: UTF-8 or UTF-16, with or without a
// byte order mark. It runs in commands and members, wherever a user supplies text.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns text as UTF-8, without byte order marks. A mark at its start
// says whether it is UTF-8 or UTF-16. Text without one is taken as it is.
// The result may share its memory with raw.
func Decode(raw []byte) []byte {
	text := raw
	// No mark starts with ASCII, so most text, and every ordinary request, needs no copy.
	if len(raw) > 0 && raw[0] >= utf8.RuneSelf {
		// It cannot fail: bad UTF-16 becomes U+FFFD.
		text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	}
	// Files that were joined with cat each bring a mark of their own.
	if joint := []byte("\n\uFEFF"); bytes.Contains(text, joint) {
		return bytes.ReplaceAll(text, joint, []byte("\n"))
	}
	return text
}

// Read returns the decoded text of a stream of at most limit bytes, which is a
// whole number of MiB. The name is for the error.
func Read(name string, content io.Reader, limit int) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(content, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", name, limit>>20)
	}
	return Decode(raw), nil
}

// ReadFile is [Read] of the file at path.
func ReadFile(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(path, file, limit)
}
