package manifest

import (
	"cmp"
	"fmt"
	"io"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/textfile"
)

// visitor takes one object of a file: its header, and the rest of its fields.
type visitor func(header, fields, origin) error

// readObjects visits the objects of a file, those within lists too.
func readObjects(file string, content io.Reader, visit visitor) error {
	return readDocuments(file, content, func(tree *yaml.Node, at origin, found *problems) { visit.walk(tree, at, header{}, found) })
}

// readDocuments parses a file, and calls read for each document that is within the limits.
func readDocuments(file string, content io.Reader, read func(*yaml.Node, origin, *problems)) error {
	text, err := textfile.Read(file, content, MaxBytes)
	if err != nil {
		return err
	}
	if err := checkSize(text); err != nil {
		return fmt.Errorf("%s %w", file, err)
	}
	trees, err := parse(normalizeJSON(text))
	if err != nil {
		return fmt.Errorf("%s: document %d: %s%s", file, len(trees)+1, shorten(err.Error()), excerpt(text, err))
	}
	var size expansion
	var found problems
	for i := 0; i < len(trees) && !found.full(); i++ {
		at := origin{file: file, number: i + 1, line: trees[i].Line}
		if err := size.add(trees[i], 0); err != nil {
			found.add(at.wrap(err))
			break
		}
		read(trees[i], at, &found)
	}
	return found.err()
}

// header says what a document is.
type header struct{ apiVersion, kind string }

// readHeader takes the header out of the fields of a document.
func readHeader(tree *yaml.Node) (h header, rest fields, err error) {
	if rest, err = fieldsOf(tree, "the document"); err != nil {
		return h, nil, err
	}
	take := func(name string, into *string) error {
		node, given := rest[name]
		if !given {
			return nil
		}
		delete(rest, name)
		// The items of a list share its header, so a long one would be read again for each.
		if len(node.Value) > maxKeyBytes {
			return api.Invalidf(name, "has more than %d bytes", maxKeyBytes)
		}
		return new(decoder).decode(node, reflect.ValueOf(into).Elem(), name)
	}
	err = cmp.Or(take("apiVersion", &h.apiVersion), take("kind", &h.kind))
	return h, rest, err
}

// walk visits an object, or the items of a list. implied is for an item without a header.
func (visit visitor) walk(tree *yaml.Node, at origin, implied header, found *problems) {
	h, rest, err := readHeader(tree)
	if err != nil {
		found.add(at.wrap(err))
		return
	}
	if h.kind == "" && implied.kind != "" {
		h = implied
	}
	itemKind, isList := strings.CutSuffix(strings.ToLower(h.kind), "list")
	items := rest["items"]
	// What portd get prints is a list without a kind.
	isList = isList || h.kind == "" && items != nil
	switch {
	case !isList || items == nil && itemKind != "":
		found.add(visit(h, rest, at))
	case items != nil && isNull(items):
	case items == nil || items.Kind != yaml.SequenceNode:
		found.add(at.wrap(api.Invalidf("items", "must be a list")))
	default:
		for i := 0; i < len(items.Content) && !found.full(); i++ {
			item := items.Content[i]
			visit.walk(item, at.ofItem(i, item.Line), header{h.apiVersion, strings.TrimSuffix(h.kind, "List")}, found)
		}
	}
}
