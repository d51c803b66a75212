// Package manifest reads the YAML and JSON files of portd apply, and applies them through the
// client. It runs in that command.
//
// One of portd's own documents has a kind, a name, and then the fields of that kind of object.
// A document of Agones or Kubernetes is converted: see foreign.go. Reading is strict and makes
// no request, so a mistake anywhere means that nothing is applied.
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

// Manifest is the documents of one or more files. The zero value is empty.
type Manifest struct {
	// SkipUnknown passes over the kinds of other projects that portd does not
	// read, such as a Deployment. Otherwise they are invalid.
	SkipUnknown bool

	documents []document
	// places says which document has each KIND/NAME.
	places  map[string]int
	skipped []string
}

type document struct {
	object
	kind   int // an index of kinds
	origin origin
	source
	// change is what [Manifest.Check] found.
	change Change
}

func (d document) ref() string { return strings.ToLower(kinds[d.kind].name) + "/" + d.name() }

// origin is where a document stands. Documents count from 1, empty ones aside.
type origin struct {
	file         string
	number, line int
	// item is its place within a list, such as ", items[2]".
	item string
}

func (o origin) String() string {
	return fmt.Sprintf("%s: document %d%s (line %d)", o.file, o.number, o.item, o.line)
}

func (o origin) wrap(err error) error {
	return fmt.Errorf("%v: %s", o, shorten(api.AsError(err).Message))
}

// object returns the one that has a KIND/NAME, or nil.
func (m *Manifest) object(ref string) object {
	if place, found := m.places[ref]; found {
		return m.documents[place].object
	}
	return nil
}

// Len returns the number of objects.
func (m *Manifest) Len() int { return len(m.documents) }

// Read adds the documents of a file. Its error has a line for each of the first that are invalid.
func (m *Manifest) Read(file string, content io.Reader) error {
	return readObjects(file, content, m.addObject)
}

// visitor takes one object of a file: its header, and the rest of its fields.
type visitor func(header, fields, origin) error

// readObjects visits the objects of a file, those within lists too.
func readObjects(file string, content io.Reader, visit visitor) error {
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
		visit.walk(trees[i], at, header{}, &found)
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
	switch {
	case !isList || items == nil && itemKind != "":
		found.add(visit(h, rest, at))
	case items != nil && isNull(items):
	case items == nil || items.Kind != yaml.SequenceNode:
		found.add(at.wrap(api.Invalidf("items", "must be a list")))
	default:
		for i := 0; i < len(items.Content) && !found.full(); i++ {
			item := items.Content[i]
			itemAt := origin{at.file, at.number, item.Line, fmt.Sprintf("%s, items[%d]", at.item, i)}
			visit.walk(item, itemAt, header{h.apiVersion, strings.TrimSuffix(h.kind, "List")}, found)
		}
	}
}

func (m *Manifest) addObject(h header, rest fields, at origin) (err error) {
	d := document{origin: at}
	_, hasMetadata := rest["metadata"]
	foreign, own := foreignKindOf(h), kindNamed(h.kind)
	switch {
	case foreign != nil:
		if skipped := foreign.describeSkipped(rest); skipped != "" {
			m.skipped = append(m.skipped, fmt.Sprintf("%v: %s", at, skipped))
			return nil
		}
		d.kind = kindNamed(foreign.becomes)
		d.object, d.source, err = foreign.read(rest)
	case h.isAllocation() && m.SkipUnknown:
		m.skipped = append(m.skipped, fmt.Sprintf("%v: the whole %s, which is for portd claim -f", at, allocationKind))
		return nil
	case h.isAllocation():
		err = api.Invalidf("kind", "%s asks for a server, and is nothing to store; give the file to portd claim -f, or pass over it with --skip-unknown", allocationKind)
	case h.apiVersion != "" && h.kind != "" && m.SkipUnknown:
		m.skipped = append(m.skipped, fmt.Sprintf("%v: the whole %.64s", at, h.kind))
		return nil
	case h.apiVersion != "" && own >= 0:
		err = api.Invalidf("apiVersion", "%.64q is not one that portd reads; its own %s has none", h.apiVersion, kinds[own])
	case h.apiVersion != "" && h.kind != "":
		err = api.Invalidf("kind", "%.64q of %.64q is none of %v; take it out, or give --skip-unknown", h.kind, h.apiVersion, foreignKinds)
	case own < 0:
		err = api.Invalidf("kind", "must be one of %v, or with an apiVersion %v, and is %.64q", kinds, foreignKinds, h.kind)
	case hasMetadata && own == kindNamed("Service"):
		err = api.Invalidf("apiVersion", "must be v1 for a Service of Kubernetes; portd's own has no metadata")
	case own == kindNamed("Node"):
		d.kind = own
		d.object, err = readNode(rest)
	default:
		d.kind, d.object = own, kinds[own].blank()
		err = new(decoder).decodeStruct(rest, reflect.ValueOf(d.object).Elem(), "")
	}
	if err == nil {
		err = d.asWritten(m.admit(d))
	}
	if err != nil {
		return at.wrap(err)
	}
	return nil
}

func (m *Manifest) admit(d document) error {
	if err := d.Normalize(); err != nil {
		return err
	}
	if place, repeated := m.places[d.ref()]; repeated {
		first, cause := m.documents[place], ""
		if namespaceOf(first.object) != namespaceOf(d.object) {
			cause = "; namespaces scope nothing in portd, so the names clash: rename one"
		}
		return api.Invalidf("name", "repeats %s, of %v%s", d.ref(), first.origin, cause)
	}
	if m.places == nil {
		m.places = map[string]int{}
	}
	m.places[d.ref()], m.documents = len(m.documents), append(m.documents, d)
	return nil
}
